"""Past a stated limit the refusal is clear, and comes within a cap on memory and CPU time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def answers():
    command = [sys.executable, "-m", "tests.fuzz.oversized"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return {name: answer for name, answer, _ in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("size", "413"),
        ("nesting", "nested more than 64 levels"),
        ("tasks", "150000 tasks; the limit is 256"),
        ("replicas", "2000000000 pods; the limit is 100000"),
        ("steps", "50000 steps; the limit is 500"),
        ("depth", "spec.parent"),
        ("patterns", "5000 patterns; the limit is 100"),
        ("pattern length", "1024 characters"),
        ("pattern memory", "too large"),
    ],
)
def test_past_a_limit(answers, case, words):
    assert words in answers[case]
    assert len(answers[case]) < 500


@pytest.mark.parametrize("case", ["the most tasks", "the most steps"])
def test_at_a_limit(answers, case):
    assert answers[case] == ""
