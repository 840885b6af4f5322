"""Names for the NumPy arrays that hold one entry, or one row of entries, for each node."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Scores = NDArray[np.float64]
Rows = slice | NDArray[np.intp]
"""Some of the nodes: an index into any such array. A slice is `EVERY_ROW` or a `one_row`."""

EVERY_ROW = slice(None)
Array = TypeVar("Array", bound=NDArray[Any])


def one_row(row: int) -> slice:
    return slice(row, row + 1)


def sole(rows: Rows) -> int | None:
    """The row, if this is a `one_row`. Plain numbers are ten times quicker than arrays of one."""
    return rows.start if isinstance(rows, slice) else None


def rows_of(table: Array, rows: Rows) -> Array:
    """`table[rows]`, several times quicker for an array with more than one axis."""
    result: Any = table[rows] if isinstance(rows, slice) else table.take(rows, axis=0)
    return result  # type: ignore[no-any-return]


def enlarged(array: Array, shape: tuple[int, ...], fill: int = 0) -> Array:
    result: Any = np.full(shape, fill, dtype=array.dtype)
    result[tuple(slice(size) for size in array.shape)] = array
    return result  # type: ignore[no-any-return]
