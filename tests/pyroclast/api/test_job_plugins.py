import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyroclast.api.job_plugins import PLUGIN_NAMES, ArgumentError, parse_arguments


@pytest.mark.parametrize(
    "args", [["--port=80"], ["-port", "80"], ["", "--port=0x50"], ["-port=1", "--port=0120"]]
)
def test_go_flag_syntax(args):
    assert parse_arguments("mpi", args).port == 80


def test_an_ssh_port_out_of_range_falls_back():
    assert parse_arguments("ssh", ["--ssh-port=70000"]).port == 22


def test_the_retired_no_root_switch_is_accepted_and_moves_no_keys():
    settings = parse_arguments("ssh", ["--no-root", "--ssh-port=2222"])
    assert (settings.ssh_key_file_path, settings.port) == ("/root/.ssh", 2222)


@pytest.mark.parametrize(
    ("name", "args", "index", "complaint"),
    [
        ("mpi", ["--port", "22", "--wroker=a"], 2, "did you mean --worker"),
        ("mpi", ["--port=http"], 0, "whole number"),
        ("mpi", ["--port=65536"], 0, "from 1 to 65535"),
        ("mpi", ["--master"], 0, "needs a value"),
        ("svc", ["--disable-network-policy", "true"], 1, "must be a flag"),
        ("svc", ["--inject-hosts-env=no"], 0, "true or false"),
        ("env", ["--a"], 0, "takes no arguments"),
    ],
)
def test_a_bad_argument_is_pointed_out(name, args, index, complaint):
    with pytest.raises(ArgumentError, match=complaint) as caught:
        parse_arguments(name, args)
    assert caught.value.index == index


@pytest.mark.parametrize("item", ["-----BEGIN hush", "--ssh-privat-key=hush", "--ssh-port=hush"])
def test_no_value_is_repeated(item):
    with pytest.raises(ArgumentError) as caught:
        parse_arguments("ssh", [item])
    assert "hush" not in str(caught.value)


@given(st.sampled_from(PLUGIN_NAMES), st.lists(st.just("--port") | st.text("-=port0x_8 ")))
@settings(deadline=None, derandomize=True, database=None)
def test_what_comes_before_a_bad_argument_is_good(name, args):
    try:
        parse_arguments(name, args)
    except ArgumentError as error:
        args = args[: error.index]
    assert type(parse_arguments(name, args)) is type(parse_arguments(name, []))
