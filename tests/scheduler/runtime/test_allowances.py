"""The share of the scheduler's time that questions get."""

import pytest

from scheduler.runtime.allowances import Allowances


def flood(allowances, namespaces, cost=0.05, seconds=2000):
    """Each namespace asks whenever it may. Returns the share of the time that they got."""
    spent = 0
    for tick in range(seconds * 10):
        for namespace in namespaces:
            if not allowances.delay(namespace, tick / 10):
                allowances.charge(namespace, cost, tick / 10)
                spent += cost
    return spent / seconds


def test_many_namespaces_together_get_a_tenth():
    assert flood(Allowances(), "abcdef") == pytest.approx(0.1, rel=0.05)


def test_one_namespace_gets_a_twentieth_and_keeps_no_other_waiting():
    allowances = Allowances()
    assert flood(allowances, ["greedy"]) == pytest.approx(0.05, rel=0.05)
    assert allowances.delay("modest", 2000) == 0


def test_a_slow_answer_is_paid_for_by_its_own_namespace():
    allowances = Allowances()
    allowances.charge("large", 3, now=100)
    assert (allowances.delay("large", 100), allowances.delay("other", 100)) == (20, 0)


def test_work_for_everyone_counts_against_the_whole_but_locks_no_namespace_out():
    allowances = Allowances()
    allowances.charge(None, 3, now=100)
    assert allowances.delay("first", 100) == 0
    allowances.charge(None, 3, now=100)
    assert allowances.delay("first", 100) == 10
