"""The one reader of CSV, as programs write it and as spreadsheets save it.

The header is the first row that names the needed columns, under whichever separator makes it
one. Whatever could be read in two ways is refused, with its row and the cause.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice

import chardet

USUAL_ENCODINGS = ("utf-8", "cp1252", "gb18030", "cp932")
"""The last two include GBK and Shift-JIS. Each added encoding makes a wrong guess likelier."""
_UNMISTAKABLE = ("ascii", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))
_PLACEHOLDER = re.compile(
    r"[-\u2013\u2014?]+|n[./]?a\.?|nan|null|none|\\n|#(n/a|(div/0|null|num|ref|value)!|name\?)",
    re.IGNORECASE,
)
_SUMS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_DIGITS = re.compile(r"[-+]?[0-9.,]{1,40}([eE][-+]?[0-9]{1,2})?")
_SPACED = re.compile(r"[-+]?[0-9]{1,3}([ '\u2019][0-9]{3})+([.,][0-9]+)?")
_NUMBER = {
    point: re.compile(
        rf"[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{point}][0-9]*)?|[{point}][0-9]+)"
        r"([eE][-+]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}

_Record = tuple[int, list[str]]


class TableError(ValueError):
    """A table that cannot be read. The message says where, and is fit to show a user."""


@dataclass(frozen=True)
class Row:
    position: int
    """Counted from 1 and from the top of the file, as a spreadsheet does."""
    cells: dict[str, str]
    point: str = "."
    """The file's decimal mark; empty if nothing in the file tells."""

    def text(self, column: str, default: str = "") -> str:
        return self.cells.get(column) or default

    def has(self, column: str) -> bool:
        return bool(self.text(column))

    def has_placeholder(self, column: str) -> bool:
        """Whether the cell holds what people and programs write for a missing value, as `n/a`."""
        return _PLACEHOLDER.fullmatch(self.text(column)) is not None

    def exact(self, column: str, default: int | None = None, *, signed: bool = False) -> Fraction:
        """Not negative unless `signed`. An empty cell is `default`, or an error without one."""
        if not self.has(column):
            if default is None:
                raise self.error(column, "needs a number")
            return Fraction(default)
        readings = _readings(self.cells[column])
        if not readings:
            raise self.error(column, "is not a number")
        if len(set(readings.values())) > 1 and not self.point:
            both = " or ".join(f"{float(value):g}" for value in readings.values())
            raise self.error(column, f"could be {both}; write it without a thousands separator")
        value = readings.get(self.point, next(iter(readings.values())))
        if value < 0 and not signed:
            raise self.error(column, "must not be negative")
        return value

    def number(self, column: str, default: int | None = None) -> float:
        return float(self.exact(column, default))

    def integer(self, column: str, default: int | None = None) -> int:
        value = self.exact(column, default)
        if value.denominator != 1:
            raise self.error(column, "must be a whole number")
        return int(value)

    def error(self, column: str, cause: str) -> TableError:
        shown = repr(self.text(column)[:40]) if self.text(column) else "the empty cell"
        return TableError(f"row {self.position}, column {column}: {shown} {cause}")


@dataclass(frozen=True)
class Table:
    layout: int
    """The index, among the layouts given to `read_table`, of the one that its header matches."""
    columns: list[str]
    """In lower case, with `_` between words."""
    rows: list[Row]
    encoding: str


def read_table(
    data: bytes, *layouts: Collection[str], encodings: Sequence[str] = USUAL_ENCODINGS
) -> Table:
    """A layout is the columns that a kind of table needs. The first that the header has wins."""
    text, encoding = _decode(data, encodings)
    separator, layout, position, header = _find_header(text, layouts)
    columns = [_column(cell) for cell in header]
    name, uses = Counter(filter(None, columns)).most_common(1)[0]
    if uses > 1:
        raise TableError(f"row {position}: there are {uses} columns named {name}")
    records = [
        (at, _cells(at, cells, columns))
        for at, cells in _records(text, separator, strict=True)
        if at > position and _is_data(cells, columns)
    ]
    point = _decimal_mark({cell for _, cells in records for cell in cells.values()}, separator)
    rows = [Row(at, cells, point) for at, cells in records]
    return Table(layout, list(filter(None, columns)), rows, encoding)


def _decode(data: bytes, encodings: Sequence[str]) -> tuple[str, str]:
    if data.startswith(_WORKBOOKS):
        raise TableError("this is a workbook or an archive; save the sheet as CSV")
    # Rows of plain ASCII say nothing of the encoding, and would drown out the few that do.
    # UTF-16, which is full of zero bytes, cannot be cut into rows before it is decoded.
    telling = (row for row in data.splitlines(keepends=True) if not row.isascii())
    encoding = chardet.detect(
        data if b"\0" in data else b"".join(telling),
        max_bytes=len(data) + 1,
        include_encodings=(*_UNMISTAKABLE, *encodings),
        no_match_encoding=encodings[0],
        empty_input_encoding="ascii",
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise TableError("this is not text; save the sheet as CSV")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        advice = "save it as UTF-8, or name its encoding with --encoding"
        raise TableError(f"byte {error.start + 1} is not {encoding} text; {advice}") from None
    return re.sub(r"\r*\n|\r", "\n", text).translate(_INVISIBLE).rstrip("\x1a\0"), encoding


def _records(text: str, separator: str, *, strict: bool) -> Iterator[_Record]:
    lines = io.StringIO(re.sub(rf'" +(?=[{separator}\n])', '"', text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    position = 0
    try:
        for position, cells in enumerate(reader, 1):
            yield position, [_clean(cell) for cell in cells]
    except csv.Error:
        if strict:
            message = "a quote is not closed, or text follows a closing one"
            raise TableError(f"row {position + 1}: {message}") from None


def _clean(cell: str) -> str:
    """Without padding, and without the wrappers that keep a spreadsheet from reformatting it."""
    cell = " ".join(unicodedata.normalize("NFC", cell).split())
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell.removeprefix("'").removesuffix("'") if cell.startswith("'") else cell


def _column(cell: str) -> str:
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", cell).casefold()
    return "_".join(re.findall(r"[^\W_]+", words))


def _find_header(text: str, layouts: Sequence[Collection[str]]) -> tuple[str, int, int, list[str]]:
    nearest, lacking, most = 0, "", 0
    for separator in _SEPARATORS:
        for position, cells in islice(_records(text, separator, strict=False), _HEADER_WITHIN):
            named = set(map(_column, cells))
            missing = [[column for column in layout if column not in named] for layout in layouts]
            if [] in missing:
                return separator, missing.index([]), position, cells
            if (known := sum(any(name in each for each in layouts) for name in named)) > most:
                fewest = min(map(len, missing))
                lacking = " or ".join(", ".join(each) for each in missing if len(each) == fewest)
                nearest, most = position, known
    if nearest:
        raise TableError(f"row {nearest}: the header has no column {lacking}")
    wanted = "; or ".join(", ".join(layout) for layout in layouts)
    raise TableError(f"no row is a header that names the columns {wanted}")


def _is_data(cells: list[str], columns: list[str]) -> bool:
    """Not an empty row, a comment, or the header again where two files were joined."""
    first = next(filter(None, cells), None)
    if first is None or first.startswith("# "):
        return False
    return _column(first) not in columns or [_column(cell) for cell in cells] != columns


def _cells(position: int, cells: list[str], columns: list[str]) -> dict[str, str]:
    width = max(at for at, name in enumerate(columns, 1) if name)
    if len(cells) < width or any(cells[len(columns) :]):
        hint = "quote a value that holds the separator" if len(cells) > width else "is it cut off?"
        raise TableError(
            f"row {position}: it has {len(cells)} cells, but the header has {width}; {hint}"
        )
    if _SUMS.fullmatch(first := next(filter(None, cells))):
        raise TableError(f"row {position}: {first!r} looks like a row of sums; remove or rename it")
    return {name: cell for name, cell in zip(columns, cells, strict=False) if name}


def _readings(cell: str) -> dict[str, Fraction]:
    """The cell's value under each decimal mark that makes it a number."""
    if cell.isascii() and cell.isdigit() and len(cell) <= 40:
        return dict.fromkeys(".,", Fraction(int(cell)))
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if _SPACED.fullmatch(cell):
        cell = re.sub(r"[ '\u2019]", "", cell)
    if not _DIGITS.fullmatch(cell):
        return {}
    return {
        point: Fraction(cell.replace(group, "").replace(point, "."))
        for point, group in (".,", ",.")
        if _NUMBER[point].fullmatch(cell)
    }


def _decimal_mark(cells: set[str], separator: str) -> str:
    """A cell such as `0,5` or `1.234.567` tells how to read `1,234` in the same file."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    readings = {cell: found for cell in marked if (found := _readings(cell))}
    told = {next(iter(found)) for found in readings.values() if len(found) == 1}
    if len(told) == 1:
        return told.pop()
    return "." if separator == "," and not any("," in cell for cell in readings) else ""
