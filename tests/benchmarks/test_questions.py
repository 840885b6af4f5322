"""The benchmark of questions, on a cluster that is small enough to be quick."""

import json

from benchmarks.main import main


def test_every_waiting_job_gets_a_start_and_most_come_roughly_true(capsys):
    options = "--nodes 10 --waiting 25 --queues 1 --warm-up 3 --json"
    assert main(["questions", *options.split()]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["with_a_start"], report["never_started"]) == (1, 0)
    assert report["within_a_factor_of_two"] > 0.5
