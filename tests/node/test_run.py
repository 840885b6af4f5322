"""`pyroclast run` on a real node, as a user who has only the documented Role."""

import signal
import threading

import pytest

from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS
from pyroclast.client import spec
from pyroclast.client.options import RunOptions
from sandbox import launch
from tests.e2e.harness.researcher import Researcher
from tests.frameworks.runner import Runner
from tests.node.steps import real_node

IMAGE = "busybox:1"  # kubelet would try to pull `latest`
SMALL = ("--image", IMAGE, "--cpu", "150m", "--memory", "64M")
WORDS = ["$(HOME)", "$$", "$HOME", "a  b", "", "-x=1", "--preemptible=true", "--", "*", "é'\""]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    options = launch.Options(nodes=0, real_node=True)
    with real_node(tmp_path_factory.mktemp("node"), options) as installation:
        Runner(installation).load_busybox(IMAGE)
        yield installation


@pytest.fixture(scope="module")
def run(node, tmp_path_factory):
    user = Researcher(node.sandbox, "default", tmp_path_factory.mktemp("user"))
    yield lambda *arguments, **how: user.start("run", *SMALL, *arguments, **how)
    user.close()


@pytest.fixture(scope="module", autouse=True)
def lacking(run):
    """Jobs that the node cannot start. They begin first, since a pull takes long to fail."""
    return {
        "no-image": run("--name", "no-image", "--image", "absent.invalid/image:1", "true"),
        "no-secret": run("--name", "no-secret", "--volume", "secret/absent:/keys", "true"),
    }


@pytest.fixture(scope="module", autouse=True)
def endings(run):
    """They too run beside the other tests, as some wait for a timer."""
    one_fails = 'echo "pod $VC_TASK_INDEX"; [ $VC_TASK_INDEX = 1 ] && exit 9; sleep 600'
    return [
        (run("-N", 2, "-J", "pair", "sh", "-c", one_fails), 9, "pair-main-1 exited with code 9"),
        (run("--time", "0:05", "--", "sleep", 600), 124, "time limit"),
        (run("--", "sh", "-c", "echo once; exit 3"), 3, "exited with code 3"),
        (run("--", "sh", "-c", "x=a; while true; do x=$x$x; done"), 137, "--memory"),
        (run("--", "pyhton", "train.py"), 127, '"pyhton": executable file not found'),
    ]


def phase(node, name):
    found = node.client.get(JOBS, "default", name)
    return found and found.phase


def pod(node, name):
    return node.client.get(PODS, "default", f"{name}-main-0")


def test_words_go_in_and_output_comes_out_unchanged(node, run):
    words = run("printf", "<%s>", *WORDS)
    # It waits after its burst, as containerd 1.6 drops what it has not stored when a command ends.
    script = r'seq 20000; printf "%050000d\n" 0; until [ -e /go ]; do sleep 0.1; done'
    script += r'; printf "\033[2J\377\r%s" "$A"'
    output = run("--name", "burst", "--env", "A=$(HOME)", "--", "sh", "-c", script)
    output.expect("0" * 50000)
    node.sandbox.kubectl("exec", "burst-main-0", "--", "sh", "-c", ": >/go")  # may die with it

    assert (words.wait(), words.out.decode()) == (0, "".join(f"<{word}>" for word in WORDS))
    numbers = b"".join(b"%d\n" % number for number in range(1, 20001))
    assert (output.wait(), output.out) == (0, numbers + b"0" * 50000 + b"\n\033[2J\377\r$(HOME)")


def test_an_evicted_job_starts_again_and_only_a_second_ctrl_c_stops_it(node, run):
    started = run("--name", "long", "--", "sh", "-c", "echo begun; sleep 600", terminal=True)
    started.expect("runs on")
    started.expect("begun")

    node.client.delete(PODS, pod(node, "long"))
    started.expect("starts again")
    started.expect("begun", 2)
    started.type("\x03")
    started.expect("Press Ctrl-C again")
    started.type("\x03")

    assert (started.wait(), phase(node, "long"), started.out.count(b"begun")) == (130, None, 2)
    node.eventually(lambda: pod(node, "long"), None, timeout=25)  # sooner than its grace period


def test_a_terminal_has_the_keys_and_size_and_is_given_back(node, run):
    shell = run("-it", "--name", "shell", "--", "sh", terminal=True)
    shell.expect("# ")
    assert shell.mode() != shell.first_mode

    for size in ((31, 97), (40, 120)):
        shell.resize(*size)
        shell.type(f"until [ \"$(stty size)\" = '{size[0]} {size[1]}' ]; do :; done; stty size\r")
        shell.expect("\n{} {}".format(*size))
    shell.type("sh -c 'echo asleep$((1 + 1)); exec sleep 600'\r")
    shell.expect("asleep2")
    shell.type("\x03")
    shell.expect("^C")
    shell.type("exit 7\r")

    assert (shell.wait(), shell.mode(), phase(node, "shell")) == (7, shell.first_mode, None)
    node.eventually(lambda: pod(node, "shell"), None)


def test_a_pipe_goes_through_whole_and_ends(run):
    data = bytes(range(256)) * 4096
    started = run("-i", "--", "sh", "-c", "cat; echo apart >&2; exit 4")
    missing = run("-i", "--", "bash")
    threading.Thread(
        target=lambda: [started.process.stdin.write(data), started.process.stdin.close()]
    ).start()

    assert (started.wait(), started.out == data, b"apart\n" in started.err) == (4, True, True)
    assert missing.wait() == 127, missing


def test_a_session_ends_when_its_client_is_killed_or_never_comes(node, run):
    options = RunOptions(command=["sh"], image=IMAGE, name="alone", cpu="100m", memory="64M")
    alone = spec.job_manifest(options, "default", list, interactive=True)
    command = alone["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["command"]
    command[2] = command[2].replace(f"sleep {spec.SESSION_PATIENCE}", "sleep 1")
    node.client.create(JOBS, alone)
    busy = ("sh", "-c", "trap '' HUP TERM; echo busy; sleep 600")
    killed = run("-it", "--name", "killed", *busy, terminal=True)
    hung_up = run("-it", "--name", "hung-up", *busy, terminal=True)

    for started, number in ((killed, signal.SIGKILL), (hung_up, signal.SIGHUP)):
        started.expect("busy")
        started.process.send_signal(number)

    assert (hung_up.wait(), phase(node, "hung-up")) == (129, None)
    for name in ("killed", "alone"):
        node.eventually(lambda name=name: phase(node, name), "Completed", timeout=40)


def test_each_way_of_ending_has_its_exit_code_and_its_words(endings):
    for started, code, said in endings:
        assert (started.wait(), said in started.err.decode()) == (code, True), started
    assert sorted(endings[0][0].out.splitlines()) == [
        b"[pair-main-0] pod 0",
        b"[pair-main-1] pod 1",
    ]
    assert endings[2][0].out == b"once\n"


def test_what_the_node_lacks_is_said_and_in_the_end_fails_the_job(node, lacking):
    lacking["no-image"].expect("its image absent.invalid/image:1 cannot be pulled")
    lacking["no-secret"].expect('secret "absent" not found')
    for name in lacking:
        node.kubectl("annotate", "--overwrite", "vcjob", name, f"{names.START_ERROR_TIMEOUT}=1s")

    for name, started in lacking.items():
        assert (started.wait(), started.out, phase(node, name)) == (255, b"", "Failed")
        assert b"absent" in started.err.partition(b"could not start on node")[2]
        node.eventually(lambda name=name: pod(node, name), None)
