"""A sandbox that cannot start says why, loses nothing and leaves nothing running."""

import pytest

from cli.main import app
from cli.running import run
from sandbox import programs
from sandbox.folder import Sandbox


@pytest.fixture
def pyroclast(capsys):
    def failing(*arguments):
        assert run(app, "pyroclast", list(map(str, arguments))) != 0
        return capsys.readouterr().err

    return failing


@pytest.fixture
def broken_programs(tmp_path):
    """A real etcd, and an API server that cannot run."""
    folder = tmp_path / "programs"
    folder.mkdir()
    for name in {*programs.REQUIRED} - {"kube-apiserver"}:
        (folder / name).symlink_to(programs.locate() / name)
    (folder / "kube-apiserver").write_text("#!/bin/sh\necho out of cheese\nexit 1\n")
    (folder / "kube-apiserver").chmod(0o755)
    return folder


def test_a_failed_start_shows_the_log_and_stops_the_rest(pyroclast, tmp_path, broken_programs):
    said = pyroclast("sandbox", "up", "--dir", tmp_path / "s", "--programs", broken_programs)

    assert "apiserver exited" in said
    assert "out of cheese" in said
    sandbox = Sandbox(tmp_path / "s")
    assert sandbox.process("etcd").record.pid
    assert sandbox.running() == []


def test_the_demo_points_to_an_existing_cluster(pyroclast, monkeypatch):
    monkeypatch.delenv("PYROCLAST_PROGRAMS", raising=False)
    monkeypatch.setattr("platform.machine", lambda: "riscv64")

    said = pyroclast("demo", "--no-simulate")

    assert "the control plane cannot run here" in said
    assert "pyroclast demo --existing" in said


def test_a_real_node_is_refused_without_root_before_anything_is_made(
    pyroclast, tmp_path, monkeypatch
):
    monkeypatch.setattr("os.geteuid", lambda: 1000)

    assert "needs root" in pyroclast("sandbox", "up", "--real-node", "--dir", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_users_files_are_not_overwritten(pyroclast, tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")

    assert "would be lost" in pyroclast("sandbox", "up", "--dir", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("up --without etcd", "--without takes admission, controllers, scheduler"),
        ("up --nodes -1", "--nodes"),
        ("up --scheduler-conf absent.conf", "--scheduler-conf"),
        ("up --programs .", "lacks etcd, kube-apiserver"),
        ("restart dockerd", "there is no process 'dockerd'"),
        ("restart scheduler", "there is no sandbox"),
        ("down", "there is no sandbox"),
        ("load absent.tar", "absent.tar"),
        ("status", "no sandbox is up"),
    ],
)
def test_bad_input_is_named(pyroclast, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)

    assert message in pyroclast("sandbox", *arguments.split())
    assert list(tmp_path.iterdir()) == []


def test_a_reused_process_id_is_not_taken_for_ours(tmp_path):
    sandbox = Sandbox(tmp_path)
    for folder in (sandbox.state, sandbox.logs):
        folder.mkdir()
    process = sandbox.process("nodes")
    process.define(["sleep", "600"])
    process.start()
    record = process.record
    try:
        process._save(type(record)(record.command, pid=record.pid, born="another time"))
        process.stop()
    finally:
        process._save(record)
        survived = process.running
        process.stop()

    assert survived
    assert not process.running
