"""The generated pages match the code, and the generator insists on descriptions."""

import subprocess
import sys
from pathlib import Path

import pytest

from docgen.markdown import DescriptionError, paragraph
from docgen.settings import section

ROOT = Path(__file__).parents[2]


def test_the_committed_pages_are_current(tmp_path):
    """It has a process of its own, since other tests register metrics and plugins."""
    subprocess.run([sys.executable, "-m", "docgen", tmp_path], cwd=ROOT, check=True)
    pages = list(tmp_path.iterdir())
    assert pages
    for page in pages:
        committed = ROOT / "docs/reference" / page.name
        assert committed.read_text() == page.read_text(), "run `make docs`"


def read_two(arguments):
    arguments.duration("wait", 5400)
    arguments.number("weight.cpu", 2)
    arguments.ignore("workers")


def test_arguments_are_listed_with_the_defaults_that_the_code_has():
    docstring = """Waits.

    Arguments:
        wait: How long
            it waits.
        weight.<name>: A weight.
    """
    assert section("p", docstring, read_two).splitlines() == [
        "Waits. Accepted without effect: `workers`.",
        "- `wait` (`1h30m`): How long it waits.",
        "- `weight.<name>`: A weight.",
    ]


@pytest.mark.parametrize(
    ("text", "names", "error"),
    [
        ("Waits.", ["wait"], "argument weight.cpu has no description"),
        ("Waits.", ["wait", "weight.cpu", "gone"], "argument gone is described, but never read"),
    ],
)
def test_descriptions_must_match_the_arguments(text, names, error):
    docstring = text + "\n\nArguments:\n" + "".join(f"    {name}: Text.\n" for name in names)
    with pytest.raises(DescriptionError, match=error):
        section("p", docstring, read_two)


def test_a_plugin_needs_a_docstring():
    with pytest.raises(DescriptionError, match="p has no description"):
        section("p", None, lambda arguments: None)


def test_wrapping_starts_no_list():
    assert paragraph("x" * 119 + " - is standard input").splitlines()[1] == "is standard input"
