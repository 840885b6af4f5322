"""The file named by `--admission-conf`, in Volcano's format: which pods go to which nodes."""

from pathlib import Path

import msgspec

from pyroclast.api.documents import DocumentError, read_settings
from pyroclast.api.meta import Json, Model, parse

RESOURCE_GROUP = "volcano.sh/resource-group"


class Match(Model):
    key: str = ""
    value: list[str] = []


class ResourceGroup(Model):
    resource_group: str = ""
    object: Match = msgspec.field(default_factory=Match)
    scheduler_name: str = ""
    tolerations: list[Json] = []
    labels: dict[str, str] = {}
    affinity: str = ""
    """A pod's `affinity`, as JSON."""

    def covers(self, namespace: str, annotations: dict[str, str]) -> bool:
        if self.object.key == "namespace":
            return namespace in self.object.value
        for entry in self.object.value:
            key, _, value = (part.strip(" \"'") for part in entry.partition(":"))
            if annotations.get(key) == value:
                return True
        return not self.object.key and annotations.get(RESOURCE_GROUP) == self.resource_group


class _File(Model):
    resource_groups: list[ResourceGroup] = []


def read_resource_groups(path: Path) -> list[ResourceGroup]:
    """Raises `ValueError` naming the file and the field, or `OSError`."""
    try:
        groups = parse(read_settings(path.read_bytes()), _File).resource_groups
    except (DocumentError, msgspec.ValidationError) as error:
        raise ValueError(f"{path}: {error}") from None
    for index, group in enumerate(groups):
        where = f"{path}: resourceGroups[{index}]"
        if group.object.key not in ("", "namespace", "annotation"):
            raise ValueError(f"{where}.object.key must be namespace or annotation")
        try:
            msgspec.json.decode(group.affinity or "{}", type=Json)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"{where}.affinity must be a JSON object: {error}") from None
    return groups
