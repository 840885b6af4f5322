import pytest

from controllers.selection import DEFAULT, HYPER_NODES, SHARDING, select
from pyroclast.process.options import words_in

NEEDED = "job-controller,queue-controller,gc-controller,jobflow-controller,jobtemplate-controller"


@pytest.mark.parametrize(
    ("flag", "running"),
    [
        ("", DEFAULT),
        ("*,-sharding-controller", DEFAULT),
        ("*", DEFAULT | {SHARDING}),
        ("+sharding-controller", DEFAULT | {SHARDING}),
        ("*, -hyperNode-controller,-newer-controller", DEFAULT - {HYPER_NODES} | {SHARDING}),
        (NEEDED, set(NEEDED.split(","))),
    ],
)
def test_which_controllers_run(flag, running):
    assert select(words_in([flag])) == running


@pytest.mark.parametrize(
    ("flag", "error"),
    [
        ("*,-gc-controller", "^gc-controller cannot be turned off"),
        ("sharding-controller", "^job-controller, .* cannot be turned off"),
        ("+pg-controller,-pg-controller", "both on and off"),
    ],
)
def test_what_is_refused(flag, error):
    with pytest.raises(ValueError, match=error):
        select(words_in([flag]))
