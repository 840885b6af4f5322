"""Reads what a pod asks for from its claims, or from their templates."""

from collections.abc import Iterator
from typing import NamedTuple

from pyroclast.api.meta import object_key
from pyroclast.api.pod import Pod, PodClaim
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.resource_claims import (
    CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    ResourceClaim,
    ResourceClaimTemplate,
)
from pyroclast.api.resource_slices import DEVICE_CLASSES
from scheduler.devices.dra import extended
from scheduler.devices.dra.allocator.errors import AllocationError, MissingClassError
from scheduler.devices.dra.allocator.requests import Wanted, resolve
from scheduler.devices.dra.extended import Extended
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.ledger import Ledger
from scheduler.devices.kind import Parsed, PodRecord


class Entry(NamedTuple):
    """One of a pod's claims."""

    wanted: Wanted | None
    """None only for a claim that is allocated already, and whose class is gone."""
    shared: str = ""
    """The claim's key, if other pods may have it or it is allocated. Otherwise the request does
    not name it, so that pods with equal claims have one shape."""


class Needs(NamedTuple):
    """What must be found on one node."""

    claims: tuple[Wanted, ...]
    extended: tuple[Extended, ...] = ()


class Request(NamedTuple):
    entries: tuple[Entry, ...]
    own: Needs
    """All but the shared claims. Only this is sure to need devices on the pod's node."""
    shares: bool = False


_NOTHING = Request((), Needs(()))
_NOT_SERVED = (
    "it has resourceClaims, and the API server does not serve resource.k8s.io/v1, which came with "
    "Kubernetes 1.34 (the beta versions are not read)"
)


class _UnusableError(Exception):
    def __init__(self, problem: str, action: Action, about: Ref) -> None:
        self.problem, self.remedies = problem, (Remedy(action, (about,)),)


def claims_of(pod: Pod) -> Iterator[tuple[PodClaim, str]]:
    """Each claim that the pod needs, once, with its key; that is empty until it has been made."""
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    seen = set()
    for each in pod.spec.resource_claims:
        name = each.resource_claim_name or made.get(each.name)
        if name is None:
            yield each, ""
        elif name and name not in seen:
            seen.add(name)
            yield each, object_key(pod.metadata.namespace, name)


def keys_in_use(pod: Pod) -> list[str]:
    """The claims that the pod names, in its spec or in its status."""
    keys = [key for _, key in claims_of(pod) if key]
    if status := pod.status.extended_resource_claim_status:
        keys.append(object_key(pod.metadata.namespace, status.resource_claim_name))
    return list(dict.fromkeys(keys))


def template_key(pod: Pod, claim: PodClaim) -> str:
    return object_key(pod.metadata.namespace, claim.resource_claim_template_name)


class Requests:
    def __init__(self, host: Host, ledger: Ledger) -> None:
        self.served: dict[str, str] = {}
        """By extended resource, the class that serves it."""
        self.pods_of_claim: dict[str, dict[str, PodRecord]] = {}
        self.pods_of_template: dict[str, dict[str, PodRecord]] = {}
        self.placed: dict[str, Parsed] = {}
        """By UID, the request with which a pod was placed. It stays while its objects change."""
        self.read_for_templates: set[str] = set()
        """The claims and templates that were read for pods which do not exist yet."""
        self._host = host
        self._ledger = ledger
        self._claims = host.objects(RESOURCE_CLAIMS)
        self._templates = host.objects(CLAIM_TEMPLATES)
        self._classes = host.objects(DEVICE_CLASSES)

    def of(self, pod: Pod) -> Parsed | None:
        if not (pod.spec.resource_claims or self.served):
            return None
        if parsed := self.placed.get(pod.metadata.uid):
            return parsed
        if not self._classes and DEVICE_CLASSES in self._host.unserved:
            return Parsed(_NOTHING, _NOT_SERVED)
        asked = extended.asked_by(pod, self.served)
        if not (pod.spec.resource_claims or asked):
            return None
        try:
            entries = tuple([self._entry(pod, each, key) for each, key in claims_of(pod)])
            self._check_extended(asked)
        except _UnusableError as error:
            return Parsed(_NOTHING, error.problem, implicit_names(asked), error.remedies)
        own = tuple([each.wanted for each in entries if each.wanted and not each.shared])
        request = Request(entries, Needs(own, asked), len(own) < len(entries))
        return Parsed(request, "", implicit_names(asked))

    def _entry(self, pod: Pod, named: PodClaim, key: str) -> Entry:
        source = self._source(pod, named, key)
        is_held = key in self._ledger.uses and self._ledger.holding(key) is not None
        if named.resource_claim_name:
            others = (uid for uid in self.pods_of_claim.get(key, ()) if uid != pod.metadata.uid)
            shared = is_held or not pod.metadata.creation_timestamp or any(others)
        else:
            shared = is_held and not pod.spec.node_name
        claim = isinstance(source, ResourceClaim)
        spec = source.spec if isinstance(source, ResourceClaim) else source.spec.spec
        try:
            return Entry(resolve(spec, self._classes), key if shared else "")
        except AllocationError as error:
            if is_held:
                return Entry(None, key)
            about = Ref("ResourceClaim", source.metadata.name)
            if not (claim and named.resource_claim_name):
                about = Ref("ResourceClaimTemplate", named.resource_claim_template_name)
            problem = f"in its {about.kind} {about.name}, {error}"
            if isinstance(error, MissingClassError):
                about = Ref("DeviceClass", error.name)
                raise _UnusableError(problem, Action.CREATE, about) from None
            raise _UnusableError(problem, Action.CORRECT, about) from None

    def _source(self, pod: Pod, named: PodClaim, key: str) -> ResourceClaim | ResourceClaimTemplate:
        """The claim, or its template until kube-controller-manager has made the claim."""
        claim = self._claims.get(key)
        if not pod.metadata.creation_timestamp:
            self.read_for_templates.add(key or template_key(pod, named))
        if claim is None and not named.resource_claim_name:
            if template := self._templates.get(template_key(pod, named)):
                return template
            about = Ref("ResourceClaimTemplate", named.resource_claim_template_name)
            problem = f"its {about.kind} {about.name} does not exist"
            raise _UnusableError(problem, Action.CREATE, about)
        about = Ref("ResourceClaim", key.partition("/")[2])
        its = f"its ResourceClaim {about.name}"
        if claim is None:
            raise _UnusableError(f"{its} does not exist", Action.CREATE, about)
        if claim.metadata.deletion_timestamp and not pod.spec.node_name:
            raise _UnusableError(f"{its} is being deleted", Action.CORRECT, about)
        owner = claim.metadata.controller
        if not named.resource_claim_name and (owner is None or owner.uid != pod.metadata.uid):
            raise _UnusableError(f"{its} was not made for it", Action.CORRECT, about)
        return claim

    def _check_extended(self, asked: tuple[Extended, ...]) -> None:
        """The other resources may still be served by some node's device plugin."""
        implicit = [each for each in asked if each.resource.startswith(extended.IMPLICIT)]
        try:
            if implicit:
                resolve(extended.claim_spec(implicit), self._classes)
        except AllocationError as error:
            problem = f"for its resource {implicit[0].resource}, {error}"
            about = Ref("DeviceClass", implicit[0].device_class)
            raise _UnusableError(problem, Action.CORRECT, about) from None


def implicit_names(asked: tuple[Extended, ...]) -> tuple[str, ...]:
    return tuple([each.resource for each in asked if each.resource.startswith(extended.IMPLICIT)])
