"""The pending reasons, from the docstrings of the members of `Cause`."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise

from docgen.markdown import described, paragraph
from pyroclast.api.waits import Cause


def page() -> Iterator[str]:
    texts = _docstrings()
    yield "# Pending reasons"
    yield paragraph(
        """[`pyroclast why`](../researchers/waiting-jobs.md) gives one of these reasons. Scripts
        should match the code, since the wording of a message may change."""
    )
    for needs_nodes, heading, note in (
        (True, "More nodes could help", "`Unschedulable`, so that an autoscaler sees it"),
        (False, "Other reasons", "the code itself"),
    ):
        yield f"## {heading}"
        yield f"The reason in a pod's `PodScheduled` condition is normally {note}."
        yield "\n".join(
            paragraph(f"`{cause}`: {described(cause, texts.get(cause.name))}", "- ")
            for cause in Cause
            if cause.needs_nodes is needs_nodes
        )


def _docstrings() -> dict[str, str]:
    """Python discards the string that follows a member, so it is read from the source."""
    found = {}
    (enum,) = ast.parse(inspect.getsource(Cause)).body
    for statements in pairwise(ast.iter_child_nodes(enum)):
        match statements:
            case ast.Assign([ast.Name(name)]), ast.Expr(ast.Constant(str(text))):
                found[name] = text
    return found
