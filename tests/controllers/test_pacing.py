from controllers.pacing import Coalescer
from controllers.patches import difference
from pyroclast.kube.deferral import Deferral


def test_changes_share_the_first_ones_deadline():
    writes = Coalescer(1, Deferral(lambda: False, print))
    assert [writes.wait("a", now) for now in (10, 10.75, 11)] == [1, 0.25, 0]
    writes.settle("a")
    assert writes.wait("a", 11) == 1
    assert writes.wait("a", 11, prompt=True) == 0


def test_a_patch_names_only_what_changed():
    old = {"same": 1, "gone": 1, "map": {"a": 1, "b": 2}, "list": [1, 2]}
    new = {"same": 1, "map": {"a": 1, "c": 3}, "list": [1]}
    assert difference(old, new) == {"gone": None, "map": {"b": None, "c": 3}, "list": [1]}
