"""Names for the NumPy arrays that hold one entry, or one row of entries, for each node."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Scores = NDArray[np.float64]
Rows = slice | NDArray[np.intp]
"""Some of the nodes: an index into any such array."""

EVERY_ROW = slice(None)
Array = TypeVar("Array", bound=NDArray[Any])


def one_row(row: int) -> slice:
    return slice(row, row + 1)


def enlarged(array: Array, shape: tuple[int, ...], fill: int = 0) -> Array:
    result: Any = np.full(shape, fill, dtype=array.dtype)
    result[tuple(slice(size) for size in array.shape)] = array
    return result  # type: ignore[no-any-return]
