import pytest

from pyroclast.api import names
from pyroclast.api.known_keys import stray_node_keys, stray_pod_keys, stray_work_keys
from pyroclast.api.meta import ObjectMeta


@pytest.mark.parametrize(
    ("find", "key", "why"),
    [
        (stray_node_keys, "pyroclast.io/maintainance", "did you mean pyroclast.io/maintenance?"),
        (stray_node_keys, "pyroclast.io/gpu-quota", "it is a setting of a Queue"),
        (stray_node_keys, "pyroclast.io/maintenance", ""),
        (stray_node_keys, "pyroclast.io/failures", ""),
        (stray_node_keys, "pyroclast.io/colocation-features", ""),
        (stray_pod_keys, names.RUNNING_ESTIMATE, "does nothing on a pod"),
        (stray_pod_keys, names.GANG_ATTEMPT, ""),
        (stray_pod_keys, names.MOVABLE, ""),
        (stray_work_keys, names.RUNNING_ESTIMATE, "is not a duration"),
    ],
)
def test_only_an_annotation_that_does_nothing_is_named(find, key, why):
    found = " ".join(each.why for each in find(ObjectMeta(annotations={key: "7d"})))
    assert why in found if why else not found
