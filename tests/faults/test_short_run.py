"""One fault of every kind, on a sandbox of its own. `make soak` runs hundreds."""

from tests.faults.rig import Rig
from tests.faults.run import Run


def test_the_work_comes_right_after_every_kind_of_fault(tmp_path):
    with Rig(tmp_path) as rig:
        run = Run(rig, seed=1, at_once=7, hold=0.3)
        # What the API server writes once it has been up for five minutes.
        rig.recorder.etcdctl("put", "compact_rev_key", "0")
        run.round(run.kinds, gap=0.5)
        violations, seen = run.verdict()

    assert violations == []
    assert set(run.struck) == set(run.kinds)
    assert {"binds", "cards given", "preemptions", "retries", "flows ended"} <= set(+seen)
    assert seen["time limits reached"]
    assert {"arrays ended", "trials retried"} <= set(+seen)
    assert {"claims allocated", "configurations reloaded"} <= set(+seen)
