"""The order of rows by whole numbers, several times as fast as a library's `argsort`."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Order = NDArray[np.int64]


def sort_order(first: NDArray[np.integer], *others: NDArray[np.integer]) -> Order:
    """By the first column, and then by the others.

    Sorting plain numbers is the quickest there is. So each row's number goes below as much of its first
    column as fits, and only the rows which that leaves tied are compared in full.
    """
    row_bits, lowest = len(first).bit_length(), first.min()
    lost_bits = max(0, (int(first.max()) - int(lowest)).bit_length() + row_bits - 64)
    packed = (first - lowest).view(np.uint64) >> lost_bits << row_bits
    packed |= np.arange(len(first), dtype=np.uint64)
    packed.sort()
    order: Order = (packed & ((1 << row_bits) - 1)).view(np.int64)
    packed >>= row_bits
    as_next = packed[:-1] == packed[1:]
    if as_next.any():
        tied = np.append(as_next, False) | np.append(False, as_next)
        rows = order[tied]
        columns = pl.DataFrame([pl.Series(str(n), each[rows]) for n, each in enumerate([first, *others])])
        order[tied] = rows[columns.select(pl.arg_sort_by(columns.columns)).to_series().to_numpy()]
    return order
