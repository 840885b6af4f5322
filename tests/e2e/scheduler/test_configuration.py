"""The configuration file is followed live, and a bad one changes nothing."""

from pyroclast.api import names
from pyroclast.api.core import EVENTS
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler.looking import running
from tests.scheduler.world import conf


def warned(cluster, reason):
    events = cluster.client.list(EVENTS, names.SYSTEM_NAMESPACE, fieldSelector=f"reason={reason}")
    return " ".join(event.message for event in events)


def test_a_refused_file_leaves_the_last_good_one_in_force_even_after_a_restart(cluster):
    cluster.use_scheduler_conf(conf("rescheduling", without=["gang"]))
    assert 'config_skipped{name="rescheduling"} 1' in cluster.metrics("scheduler")
    cluster.eventually(
        lambda: "rescheduling is not built" in warned(cluster, "ConfigurationSkipped")
    )

    cluster.use_scheduler_conf(
        "actions: allocate\ntiers:\n- plugins:\n  - name: gagn\n", wait=False
    )
    cause = "line 4: there is no plugin gagn"
    cluster.eventually(lambda: cause in warned(cluster, "ConfigurationRefused"))
    cluster.restart("scheduler")
    cluster.eventually(lambda: "config_refused 1" in cluster.metrics("scheduler"))

    cluster.add_node(cpu=1)
    cluster.create(job("no-gang", task("main", 2, cpu=1)))
    cluster.eventually(lambda: running(cluster), {"no-gang": 1})
