from pyroclast.client.trials import retried_pods, trial_has_ended
from tests.controllers.array.sweep import Sweep


def test_a_retry_replaces_the_pods_of_the_failed_trials_and_no_others():
    sweep = Sweep("0-2").settle()
    pods = list(sweep.pods.values())
    sweep.end("Completed", 0).end("Failed", 1)
    assert retried_pods(sweep.array, pods) == set()
    failed = {pods[1].metadata.uid}
    assert retried_pods(sweep.retry().array, pods) == failed
    assert [trial_has_ended(sweep.array, index) for index in range(3)] == [True, False, False]
    sweep.store(sweep.plan())
    assert retried_pods(sweep.array, pods) == failed
    assert retried_pods(sweep.settle().array, sweep.pods.values()) == set()
