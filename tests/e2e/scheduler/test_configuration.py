"""The configuration file is followed live, and no file keeps the scheduler from starting."""

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS, EVENTS
from tests.e2e.harness.builders import job, task
from tests.e2e.scheduler.looking import running
from tests.scheduler.config.files import COPIED
from tests.scheduler.world import conf


def warned(cluster, reason):
    events = cluster.client.list(EVENTS, names.SYSTEM_NAMESPACE, fieldSelector=f"reason={reason}")
    return " ".join(event.message for event in events)


def test_a_refused_file_leaves_the_last_good_one_in_force_even_after_a_restart(cluster):
    cluster.use_scheduler_conf(conf("rescheduling", without=["gang"]))
    assert 'config_skipped{name="rescheduling"} 1' in cluster.metrics("scheduler")
    cluster.eventually(
        lambda: "rescheduling knows no node" in warned(cluster, "ConfigurationSkipped")
    )

    cluster.use_scheduler_conf("actions: enqueue, alocate", wait=False)
    cause = "The last good one stays in force: line 1: there is no action alocate"
    cluster.eventually(lambda: cause in warned(cluster, "ConfigurationRefused"))
    cluster.restart("scheduler")
    cluster.eventually(lambda: "config_refused 1" in cluster.metrics("scheduler"))

    cluster.add_node(cpu=1)
    cluster.create(job("no-gang", task("main", 2, cpu=1)))
    cluster.eventually(lambda: running(cluster), {"no-gang": 1})


def test_a_file_that_powershell_saved_in_utf_16_comes_into_force(cluster):
    cluster.use_scheduler_conf(conf("rescheduling"), encoding="utf-16")
    assert 'config_skipped{name="rescheduling"} 1' in cluster.metrics("scheduler")


def start_afresh(cluster, text):
    """As after a takeover: no earlier configuration is stored."""
    cluster.stop("scheduler")
    if state := cluster.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, "volcano-scheduler-state"):
        cluster.client.delete(CONFIG_MAPS, state)
    cluster.use_scheduler_conf(text)
    cluster.restart("scheduler")
    cluster.add_node(cpu=2)
    cluster.create(job("gang", task("main", 2, cpu=1)))
    cluster.eventually(lambda: running(cluster), {"gang": 2})


def test_each_thing_that_is_ignored_gets_a_warning_an_event_and_a_metric(cluster):
    text, ignored = COPIED
    start_afresh(cluster, text)

    served, log = cluster.metrics("scheduler"), cluster.sandbox.process("scheduler").log_tail()
    assert "config_refused 0" in served
    assert served.count("config_skipped{") == len(ignored)
    for name in ignored:
        word = name.rpartition("/")[2]
        assert f'config_skipped{{name="{name}"}} 1' in served
        assert word in log
        cluster.eventually(lambda word=word: word in warned(cluster, "ConfigurationSkipped"))

    cluster.use_scheduler_conf(conf())
    assert "config_skipped{" not in cluster.metrics("scheduler")


def test_a_first_start_on_a_refused_file_uses_the_default_as_volcano_does(cluster):
    start_afresh(cluster, "actions: allocate, gangPreempt")

    assert "config_refused 1" in cluster.metrics("scheduler")
    cause = "The default configuration is in force: line 1: there is no action gangPreempt"
    cluster.eventually(lambda: cause in warned(cluster, "ConfigurationRefused"))
