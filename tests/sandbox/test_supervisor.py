"""A process that exits unasked is started again, and one that is stopped is not."""

import os
import signal

import psutil
import pytest

from sandbox.process import Process
from sandbox.supervisor import Watch
from tests.e2e.harness.waiting import eventually


@pytest.fixture
def process(tmp_path):
    made = Process("sleeper", tmp_path, tmp_path)
    made.define(["sleep", "600"])
    yield made
    made.stop()


def crash(process):
    os.kill(process.record.pid, signal.SIGKILL)
    eventually(lambda: not process.running)


def seconds_until_restart(watch, start):
    for second in range(100):
        watch.check(start + second)
        if watch.process.running:
            return second
    return None


def test_the_pause_doubles_until_it_stays_up(process):
    process.start()
    watch, pauses = Watch(process), []
    for start in (1000, 1010, 1020, 2000):
        crash(process)
        pauses.append(seconds_until_restart(watch, start))
    assert pauses == [1, 2, 4, 1]
    assert process.log_tail(1).endswith("sleeper exited; restart 4")


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux dates a process from the boot time")
def test_setting_the_clock_does_not_make_it_look_dead(process, monkeypatch):
    process.start()
    later = psutil.boot_time() + 3600
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: later)
    assert process.running


def test_one_that_was_never_started_is_left_alone(process):
    assert seconds_until_restart(Watch(process), 1000) is None


@pytest.mark.parametrize("crashed", [False, True])
def test_one_that_is_stopped_stays_down(process, crashed):
    process.start()
    watch = Watch(process)
    if crashed:
        crash(process)
        watch.check(1000)
    process.stop()
    assert seconds_until_restart(watch, 1000) is None
