"""Doing a job once for each distinct row, where most rows repeat another."""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.hashing import Hashes, hash_columns

Rows = NDArray[np.uint32]


def distinct_rows(texts: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The distinct rows, and each original row's place among them."""
    hashes = hash_columns(texts, texts.columns)
    for number, column in enumerate(texts):
        if column.has_nulls():  # which hash as the empty text
            hashes += column.is_null().to_numpy() * np.uint64(1 << number)
    firsts, places = first_of_each(hashes)
    return texts[firsts], places


def first_of_each(hashes: Hashes) -> tuple[pl.Series, pl.Series]:
    """The row where each distinct hash first comes, and each row's place among those."""
    slots = np.zeros(2 << len(hashes).bit_length(), np.uint32)
    firsts, places = np.empty((2, len(hashes)), np.uint32)
    count = _number(hashes, slots, firsts, places)
    return pl.Series(firsts[:count]), pl.Series(places)


@njit(cache=True, nogil=True)
def _number(hashes: Hashes, slots: Rows, firsts: Rows, places: Rows) -> int:
    """A slot holds a place plus 1, or 0 while it is free."""
    count, mask = 0, np.uint64(len(slots) - 1)
    for row, hashed in enumerate(hashes):
        slot = hashed & mask
        while slots[slot] and hashes[firsts[slots[slot] - 1]] != hashed:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        places[row] = slots[slot] - 1
    return count
