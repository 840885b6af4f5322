"""The hooks that refuse to delete what holds users' work while Pyroclast is installed.

They stop `kubectl apply --prune` with a file that lacks those objects, and `helm uninstall` of the
release of Volcano that Pyroclast took over from. They fail closed, so they work with no webhook
running, and their names then tell the user what to do.
"""

from manifests.source.common import DEFAULTS, KEEP, hook, match
from pyroclast.api import names
from pyroclast.api.meta import Json


def hooks() -> list[Json]:
    kinds = [
        match("", "v1", "namespaces", "DELETE"),
        match("apiextensions.k8s.io", "v1", "customresourcedefinitions", "DELETE"),
    ]
    ours = {"matchLabels": {"kubernetes.io/metadata.name": names.SYSTEM_NAMESPACE}}
    return [
        _refusing("keep-until-uninstalled", kinds, KEEP),
        # Only until `admission-init` has taken the label off what an earlier installer applied.
        _refusing("keep-configuration", [match("", "v1", "configmaps", "DELETE")], DEFAULTS)
        | {"namespaceSelector": ours},
    ]


def _refusing(name: str, rules: list[Json], label: str) -> Json:
    return hook(
        f"{name}.pyroclast.io",
        "/kept/validate",
        failurePolicy="Fail",
        objectSelector={"matchLabels": {label: "true"}},
        rules=rules,
    )
