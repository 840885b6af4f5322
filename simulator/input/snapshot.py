"""A cluster's scheduling state in one file, with nothing in it that could be a secret.

What is kept is chosen by allow-list. An object is read into its typed model, which has only the
fields that Pyroclast reads, and written out again; the models' few free-form parts get the same
treatment here.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import yaml

from pyroclast import __version__
from pyroclast.api.attempts import HISTORY_KEY, History, encode_history, read_history
from pyroclast.api.core import CONFIG_MAPS, SECRETS, Data
from pyroclast.api.job import Job, JobVolume
from pyroclast.api.meta import Json, Model, Resource, object_key, parse, rfc3339, to_json
from pyroclast.api.numatopology import WRITTEN_AT, Numatopology
from pyroclast.api.pod import PodTemplate
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.scheduler_state import (
    CONFIGURATION,
    CONFIGURATION_TEXT,
    TIME_ZONE,
    config_map_name,
    decode_records,
)
from pyroclast.gpus.annotations import HAMI
from scheduler.config.assembly import WAIVER, assemble
from scheduler.config.parsing import default_text
from scheduler.config.review import review
from scheduler.devices.vgpu.settings import (
    CONFIG_KEY,
    HAMI_LABELS,
    DeviceConfigError,
    Sharing,
    hami_config_map,
    read_device_config,
    read_hami_names,
)
from scheduler.plugins import catalogue
from simulator.input.devices import drop_parameters
from simulator.input.scenario import SERVICE_KINDS, known_kinds

KIND = "Snapshot"
FORMAT_VERSION = 1
SCHEDULER_CONFIG_MAP = "volcano-scheduler-configmap"
SCHEDULER_CONFIG_KEY = "volcano-scheduler.conf"

_ANNOTATIONS = (
    "hami-vnpu-core",
    "hami.io/",
    "huawei.com/",
    "kubernetes.io/config.mirror",
    "nvidia.com/",
    "pv.kubernetes.io/",
    "pyroclast.io/",
    "sandbox.pyroclast.io/",
    "scheduling.k8s.io/",
    "scheduling.volcano.sh/",
    "sla-waiting-time",
    "storageclass.kubernetes.io/",
    "volcano.sh/",
    "volume.kubernetes.io/",
)
_UNWANTED = ("message", "podIP", "resourceVersion")
"""Fields that are dropped. A message may quote an environment variable's value."""
_USER_KEYED_MAPS = (
    "labels",
    "matchLabels",
    "nodeSelector",
    "minTaskMember",
    "taskStatusCount",
    "attributes",
    "capacity",
    "consumedCapacity",
    "counters",
)

Lister = Callable[[Resource[Any]], Iterable[bytes]]
Getter = Callable[[str, str], Data | None]
HamiMaps = Callable[[str], Iterable[Data]]
"""The ConfigMaps with HAMi's label in a namespace."""


class Snapshot(Model, omit_defaults=False):
    kind: str = KIND
    format_version: int = FORMAT_VERSION
    pyroclast_version: str = __version__
    taken_at: str = ""
    scheduler_names: list[str] = []
    notes: list[str] = []
    records: dict[str, Json] = {}
    """What the scheduler keeps for its next start, such as the use that fair sharing counts."""
    objects: list[Json] = []


def take(
    items: Lister,
    config_map: Getter,
    hami_maps: HamiMaps,
    now: float,
    namespace: str,
    scheduler_names: list[str],
) -> Snapshot:
    """`namespace` is where the scheduler runs."""
    snapshot = Snapshot(taken_at=rfc3339(now), scheduler_names=scheduler_names)
    # Claims come last. Otherwise a pod that is bound meanwhile would seem to hold no devices.
    for resource in sorted(known_kinds().values(), key=lambda kind: kind is RESOURCE_CLAIMS):
        if resource.kind not in (CONFIG_MAPS.kind, SECRETS.kind) and resource not in SERVICE_KINDS:
            _add_objects(snapshot, resource, items(resource))
    snapshot.records = decode_records(config_map(namespace, config_map_name(scheduler_names[0])))
    stored = config_map(namespace, SCHEDULER_CONFIG_MAP)
    in_force = CONFIGURATION.read(snapshot.records)
    snapshot.records.pop(CONFIGURATION.key, None)
    if zone := in_force.get(TIME_ZONE):
        snapshot.records |= CONFIGURATION.record({TIME_ZONE: zone})
    text = in_force.get(CONFIGURATION_TEXT) or (
        stored.data.get(SCHEDULER_CONFIG_KEY, "") if stored else ""
    )
    sharing = _add_configuration(snapshot, text, namespace)
    _add_device_config(snapshot, sharing, config_map)
    if any(HAMI.register in each["metadata"].get("annotations", ()) for each in snapshot.objects):
        _add_hami_names(snapshot, sharing, hami_maps)
    return snapshot


def redacted(resource: Resource[Any], body: Json) -> Json:
    """Raises `msgspec.ValidationError`."""
    typed = parse(body, resource.model)
    if isinstance(typed, Job):
        _narrow_job(typed)
    drop_parameters(typed)
    kept = _pruned(to_json(typed))
    if isinstance(typed, Numatopology):
        written = typed.metadata.annotations.get(WRITTEN_AT, "")
        kept["metadata"]["annotations"] = {WRITTEN_AT: written} if written.isdecimal() else {}
    return {"apiVersion": resource.api_version, "kind": resource.kind, **kept}


def redacted_configuration(text: str) -> tuple[str, list[str]]:
    """The scheduler's configuration without anything that may hold a password.

    That is comments, metrics sources, and the arguments of the extender and of third-party
    plugins. Also returns the names of the plugins whose arguments were removed.
    """
    top, bare = yaml.safe_load(text), []
    available = catalogue.available()
    for tier in top.get("tiers") or ():
        for entry in tier.get("plugins") or ():
            point, arguments = available.get(entry["name"]), entry.get("arguments") or {}
            ours = point is not None and point.module.startswith("scheduler.plugins.")
            if (not ours or entry["name"] == "extender") and arguments.keys() - {WAIVER}:
                entry["arguments"] = {name: arguments[name] for name in {WAIVER} & set(arguments)}
                bare.append(entry["name"])
    kept = {name: top[name] for name in ("actions", "tiers", "configurations") if name in top}
    return yaml.safe_dump(kept, sort_keys=False), bare


def _add_objects(snapshot: Snapshot, resource: Resource[Any], items: Iterable[bytes]) -> None:
    for item in items:
        body = json.loads(item)
        try:
            snapshot.objects.append(redacted(resource, body))
        except msgspec.ValidationError as error:
            key = object_key(body["metadata"].get("namespace", ""), body["metadata"]["name"])
            snapshot.notes.append(f"{resource.kind} {key} cannot be read, and is left out: {error}")


def _add_configuration(snapshot: Snapshot, text: str, namespace: str) -> Sharing:
    # What the scheduler ignores may hold a password, and so may the reasons, which quote the file.
    if text and not (text := review(text).text):
        snapshot.notes.append("The scheduler's ConfigMap holds a configuration that it refuses.")
    sharing = assemble(text or default_text()).sharing
    if text:
        text, bare = redacted_configuration(text)
        snapshot.notes += [f"The arguments of plugin {name} are left out." for name in bare]
        snapshot.objects.append(_map(namespace, SCHEDULER_CONFIG_MAP, SCHEDULER_CONFIG_KEY, text))
    else:
        snapshot.notes.append("The snapshot has no scheduler configuration; the default stands in.")
    return sharing


def _add_device_config(snapshot: Snapshot, sharing: Sharing, config_map: Getter) -> None:
    for place in sharing.config_namespaces:
        if found := config_map(place, sharing.config_name):
            try:
                devices = to_json(read_device_config(found.data.get(CONFIG_KEY, "")))
            except DeviceConfigError:
                snapshot.notes.append(f"ConfigMap {found.key} cannot be read, and is left out.")
            else:
                text = yaml.safe_dump({"nvidia": devices})
                snapshot.objects.append(_map(place, sharing.config_name, CONFIG_KEY, text))
            return


def _add_hami_names(snapshot: Snapshot, sharing: Sharing, hami_maps: HamiMaps) -> None:
    places = sharing.hami_namespaces
    if found := hami_config_map((each for place in places for each in hami_maps(place)), places):
        try:
            text = yaml.safe_dump({"nvidia": to_json(read_hami_names(found))})
        except DeviceConfigError:
            snapshot.notes.append(f"ConfigMap {found.key} cannot be read, and is left out.")
        else:
            body = _map(found.metadata.namespace, found.metadata.name, CONFIG_KEY, text)
            body["metadata"]["labels"] = dict(HAMI_LABELS)
            snapshot.objects.append(body)


def _map(namespace: str, name: str, key: str, text: str) -> Json:
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: text}}


def _narrow_job(job: Job) -> None:
    """Job plugins add only variables, ports and mounts, none of which bears on placement."""
    if HISTORY_KEY in job.status.controlled_resources:
        job.status.controlled_resources[HISTORY_KEY] = _without_messages(read_history(job.status))
    job.spec.plugins = {}
    job.spec.volumes = [JobVolume(v.mount_path, v.volume_claim_name) for v in job.spec.volumes]
    for task in job.spec.tasks:
        task.template = to_json(parse(task.template, PodTemplate))


def _without_messages(history: History) -> str:
    """Retries need to know where a Job has failed, but not what its containers said."""
    for attempt in history.attempts:
        for outcome in (attempt, *attempt.pods):
            outcome.message, outcome.message_left_out = "", 0
    return encode_history(history).decode()


def _pruned(value: Any) -> Any:
    if isinstance(value, list):
        return [_pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        name: part if name in _USER_KEYED_MAPS else _pruned(part)
        for name, part in value.items()
        if name not in _UNWANTED
    }
    if "annotations" in kept:
        given = kept["annotations"].items()
        kept["annotations"] = {name: text for name, text in given if name.startswith(_ANNOTATIONS)}
    return kept
