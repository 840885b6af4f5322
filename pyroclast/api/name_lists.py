"""Names with commas between them, in an annotation. A name that has a comma is quoted as in CSV."""

import csv
import io
from collections.abc import Iterable


class NameListError(ValueError):
    """Text that is not such a list."""


def read_names(text: str) -> list[str]:
    """A line break separates names too."""
    try:
        rows = list(csv.reader(text.splitlines(), skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise NameListError(f"is not a list of names with commas between them: {error}") from None
    return [name for row in rows for each in row if (name := each.strip())]


def write_names(names: Iterable[str]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(names)
    return text.getvalue()
