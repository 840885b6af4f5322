"""The agent's flags are checked before it touches anything."""

import pytest

from cli.main import main


@pytest.mark.parametrize(
    ("flag", "error"),
    [
        ("--supported-features=Evictoin", "did you mean Eviction?"),
        ("--sample-period=0s", "--sample-period"),
        ("--oversubscription-ratio=-1", "--oversubscription-ratio"),
        ("--extend-resource-cpu-name=cpu", "have a prefix"),
        ("--cgroup-driver=other", "--cgroup-driver"),
    ],
)
def test_a_bad_flag_is_named(flag, error, tmp_path, capsys):
    nowhere = [f"--kubeconfig={tmp_path / 'absent'}", f"--sys-fs-path={tmp_path}"]

    assert main("pyroclast", ["agent", "--kube-node-name=n", *nowhere, flag]) == 255
    assert error in capsys.readouterr().err
