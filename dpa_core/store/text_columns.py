"""Text in the forms that Parquet's writer takes with the least work: dictionaries, or bytes end to end."""

from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from dpa_core.store.sorting import Order
from dpa_core.views import SHORT_BYTES, Addresses, Bytes, Views, Words, bytes_of, inlined, length_of

_ODD = np.uint64(0x9E3779B97F4A7C15)


def text_column(text: pl.Series, order: Order, group_rows: int) -> pa.ChunkedArray:
    """In that order. Each row group has a dictionary, if half of the first one's cells are repeats."""
    views = Views.of(text)
    words = views.words.reshape(-1, 2).take(order, axis=0).ravel()
    present = None
    if text.has_nulls():
        present = pa.py_buffer(np.packbits(text.is_not_null().to_numpy()[order], bitorder="little"))
    first = words[: 2 * group_rows]
    if 2 * len(_encode(first, views.buffers, group_rows)[1]) > len(first):
        return pa.chunked_array([_plain(words, views.buffers, present)])
    codes, distinct, starts = _encode(words, views.buffers, group_rows)
    indices = pa.Array.from_buffers(pa.int32(), len(codes), [present, pa.py_buffer(codes)])
    values = _plain(distinct, views.buffers, None)
    return pa.chunked_array(
        pa.DictionaryArray.from_arrays(
            indices.slice(n * group_rows, group_rows), values[start:end], safe=False
        )
        for n, (start, end) in enumerate(pairwise(starts.tolist()))
    )


def _plain(words: Words, buffers: Addresses, present: pa.Buffer | None) -> pa.Array:
    parts = [present, *map(pa.py_buffer, _end_to_end(words, buffers))]
    return pa.Array.from_buffers(pa.large_string(), len(words) // 2, parts)


@njit(cache=True, nogil=True)
def _end_to_end(words: Words, buffers: Addresses) -> tuple[NDArray[np.int64], Bytes]:
    """Where each cell starts, and their bytes."""
    rows = len(words) // 2
    starts = np.zeros(rows + 1, np.int64)
    for row in range(rows):
        starts[row + 1] = starts[row] + length_of(words, row)
    data = np.empty(starts[rows] + SHORT_BYTES, np.uint8)
    for row in range(rows):
        start, text = np.uint64(starts[row]), bytes_of(words, buffers, row)
        for place in range(
            SHORT_BYTES
        ):  # a fixed number is quickest, and the next cell overwrites any padding
            data[start + np.uint64(place)] = text[place]
        for place in range(SHORT_BYTES, length_of(words, row)):
            data[start + np.uint64(place)] = text[place]
    return starts, data


@njit(cache=True, nogil=True)
def _encode(
    words: Words, buffers: Addresses, group_rows: int
) -> tuple[NDArray[np.int32], Words, NDArray[np.int64]]:
    """Each cell's place in its group's dictionary, all the dictionaries, and where each of them starts."""
    rows = len(words) // 2
    slot_bits = int(np.log2(min(rows, group_rows))) + 2
    slots = np.empty(1 << slot_bits, np.int32)
    codes, distinct = np.empty(rows, np.int32), np.empty_like(words)
    starts = np.zeros(-(-rows // group_rows) + 1, np.int64)
    for group in range(len(starts) - 1):
        slots[:] = -1
        count = starts[group]
        for row in range(group * group_rows, min(rows, (group + 1) * group_rows)):
            slot = _spread(words, buffers, row) >> np.uint64(64 - slot_bits)
            while slots[slot] >= 0 and not _same(words, row, distinct, slots[slot], buffers):
                slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = count
                distinct[2 * count], distinct[2 * count + 1] = words[2 * row], words[2 * row + 1]
                count += 1
            codes[row] = slots[slot] - starts[group]
        starts[group + 1] = count
    return codes, distinct[: 2 * starts[-1]], starts


@inlined
def _spread(words: Words, buffers: Addresses, row: int) -> np.uint64:
    """A quick hash, on which nothing stored depends."""
    head, tail = words[2 * row], words[2 * row + 1]
    if length_of(words, row) > SHORT_BYTES:
        text, tail = bytes_of(words, buffers, row), np.uint64(0)
        for place in range(length_of(words, row)):
            tail = tail * np.uint64(257) + np.uint64(text[place])
    spread: np.uint64 = (head ^ (head >> np.uint64(29)) ^ (tail * _ODD)) * _ODD
    return spread


@inlined
def _same(words: Words, row: int, others: Words, other: int, buffers: Addresses) -> bool:
    same = (words[2 * row] == others[2 * other]) & (words[2 * row + 1] == others[2 * other + 1])
    if not same and words[2 * row] == others[2 * other] and length_of(words, row) > SHORT_BYTES:
        text, other_text = bytes_of(words, buffers, row), bytes_of(others, buffers, other)
        same = True
        for place in range(length_of(words, row)):
            same &= text[place] == other_text[place]
    return bool(same)
