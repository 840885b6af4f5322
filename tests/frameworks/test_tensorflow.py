"""TensorFlow's workers find each other from the tensorflow plugin's TF_CONFIG."""

from tests.frameworks.runner import example


def test_the_example_counts_two_workers(runner):
    said = runner.run("tensorflow", example("tensorflow"), "worker-0", "worker-1")

    for lines in said:
        assert "workers: 2.0" in lines
