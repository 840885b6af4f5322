"""The chart's values. In `values.yaml`, a comment describes the keys that directly follow it."""

import re
from collections.abc import Iterator

import yaml

from docgen.markdown import described, paragraph, value
from manifests import FOLDER

_SECTION = re.compile(r"^(\w+):\n((?:  .*\n|\n)+)", re.MULTILINE)
_GROUP = re.compile(r"((?:  # .*\n)*)((?:  \w+:.*\n)+)")


def page() -> Iterator[str]:
    text = (FOLDER / "chart/values.yaml").read_text(encoding="utf-8")
    yield "# Chart values"
    yield paragraph(
        """The Helm chart uses Volcano's names. It ignores Volcano's other values, such as image
        names, rate limits, worker counts and the schedule period. Each value is followed by its
        default, if it has one."""
    )
    for section, body in _SECTION.findall(text):
        yield f"## {section}"
        yield "\n".join(_entry(comment, keys) for comment, keys in _GROUP.findall(body))


def _entry(comment: str, keys: str) -> str:
    defaults = {name: value(default) for name, default in yaml.safe_load(keys).items()}
    names = ", ".join(f"`{name}`" + (each and f" ({each})") for name, each in defaults.items())
    return paragraph(f"{names}: {described(names, comment.replace('  # ', ' '))}", "- ")
