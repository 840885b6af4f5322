"""What the PodGroups made for Jobs and for plain workloads have in common."""

from msgspec.structs import replace

from controllers.patches import difference
from pyroclast.api import names
from pyroclast.api.meta import Json, ObjectMeta, to_json
from pyroclast.api.podgroup import GroupPhase, PodGroup, PodGroupSpec
from pyroclast.api.quantity import QuantityError, amounts, resource_list

_PASSED = (names.PREEMPTABLE, names.COOLDOWN_TIME)
_BUDGETS = ("volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable")


def passed_labels(source: ObjectMeta) -> dict[str, str]:
    """The labels that a Job hands to its pods, and a plain pod to its group."""
    return {name: source.labels[name] for name in _PASSED if name in source.labels}


def passed_annotations(source: ObjectMeta) -> dict[str, str]:
    """The annotations that are handed on likewise. Of two disruption budgets, the first wins."""
    given = source.annotations
    budget = [name for name in _BUDGETS if name in given][:1]
    return {
        name: given[name] for name in (*_PASSED, names.REVOCABLE_ZONE, *budget) if name in given
    }


def new_group(metadata: Json, spec: PodGroupSpec) -> Json:
    """The body that creates a group. `minMember` is spelt out even when it is 0."""
    return {
        "metadata": metadata,
        "spec": {"minMember": spec.min_member} | to_json(spec),
        "status": {"phase": GroupPhase.PENDING},
    }


def group_patch(
    group: PodGroup, spec: PodGroupSpec, annotations: dict[str, str], labels: dict[str, str]
) -> Json:
    """The merge patch that gives `group` these contents; empty if it has them."""
    meta = group.metadata
    if (group.spec, meta.annotations, meta.labels) == (spec, annotations, labels):
        return {}
    return difference(
        _contents(_respelt(group.spec), meta.annotations, meta.labels),
        _contents(_respelt(spec), annotations, labels),
    )


def _contents(spec: PodGroupSpec, annotations: dict[str, str], labels: dict[str, str]) -> Json:
    return {
        "metadata": {"annotations": annotations, "labels": labels},
        "spec": {"minMember": spec.min_member} | to_json(spec),
    }


def _respelt(spec: PodGroupSpec) -> PodGroupSpec:
    """`spec` with its quantities in canonical form, so that `1000m` and `1` compare as equal."""
    try:
        return replace(spec, min_resources=resource_list(amounts(spec.min_resources)))
    except QuantityError:
        return spec
