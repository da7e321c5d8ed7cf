"""The values in a column of text, read where Polars keeps them, and each boiled down to a tag.

A short text's tag is the text itself, with its length in the lowest byte, so equal tags are equal texts.
From `WORD` bytes on it is a hash, with `LONG` there. Tags are never stored, and no result depends on them.
Words are little-endian, and none is read from outside a buffer.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.offset.kernel import Numbers
from dpa_core.offset.lanes import byte_at, item, keep_loops_rolled, trailing_zeros, word_at
from dpa_core.text import SEPARATOR

Words = NDArray[np.uint64]

WORD = 8
"""Text is read this many bytes at a time."""
LONG = np.uint64(0xFF)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_ONES = np.uint64(0x0101010101010101)
_SEPARATORS, _HIGH_BITS = np.uint64(ord(SEPARATOR)) * _ONES, np.uint64(0x80) * _ONES

_VIEW, _INLINE = 16, 12
"""Arrow's view of a text is four int32: its length, then 12 bytes of it, or a prefix, buffer and offset."""


class Spans(NamedTuple):
    """The empty text is the missing value."""

    tags: Words
    bounds: Numbers
    """`[value]`: the addresses at which a long one begins and ends."""
    memory: object
    """What they point into."""


def split(column: pl.Series, multi_value: bool) -> tuple[Numbers, Spans]:
    """Where each cell's values start, and their text. A cell with no value holds the missing one."""
    array = column.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    validity, view_buffer, *buffers = array.buffers()
    views = np.frombuffer(view_buffer, np.int64, 2 * len(array), _VIEW * array.offset)
    if array.null_count:
        views = _without_nulls(views, np.frombuffer(validity, np.uint8), array.offset)
    addresses = np.array([views.ctypes.data, *(buffer.address for buffer in buffers)])
    starts, tags, bounds = _split(addresses, len(array), multi_value)
    return starts, Spans(tags, bounds, (array, views))


def spans_in(text: NDArray[np.uint8], begins: Numbers, ends: Numbers) -> Spans:
    """Of a text that ends in `WORD` spare bytes."""
    return Spans(*_spans_in(text, begins, ends), text)


def span_of(value: str) -> Spans:
    text = bytearray(value.encode(errors="replace"))
    return spans_in(np.frombuffer(text + bytes(WORD), np.uint8), np.array([0]), np.array([len(text)]))


@njit(cache=True, nogil=True)
def _without_nulls(views: Numbers, validity: NDArray[np.uint8], offset: int) -> Numbers:
    """A null's view may hold anything. In the copy it is that of the empty text."""
    copy = np.empty(len(views), np.int64)
    for cell in range(len(views) // 2):
        is_valid = item(validity, (offset + cell) >> 3) >> ((offset + cell) & 7) & 1
        copy[2 * cell], copy[2 * cell + 1] = is_valid * item(views, 2 * cell), item(views, 2 * cell + 1)
    return copy


@njit(cache=True, nogil=True)
def _split(addresses: Numbers, height: int, multi_value: bool) -> tuple[Numbers, Words, Numbers]:
    """`addresses` are those of the views, and then of each buffer."""
    keep_loops_rolled()
    views, tags, size, is_plain = addresses[0], np.empty(height, np.uint64), 0, True
    for cell in range(height):  # many columns hold one short value a cell, and this loop is vectorised
        head, tail = word_at(views + _VIEW * cell), word_at(views + _VIEW * cell + WORD)
        length = np.int64(np.uint32(head))
        tags[cell] = tag = _short_tag(head >> np.uint64(32) | tail << np.uint64(32), length & (WORD - 1))
        is_plain &= (length < WORD) & (_separators(tag) == 0)
        size += length
    if is_plain:
        return np.arange(height + 1), tags, np.empty((0, 2), np.int64)

    most = height + multi_value * size // 2
    starts, tags, bounds = (
        np.empty(height + 1, np.int64),
        np.empty(most, np.uint64),
        np.empty((most, 2), np.int64),
    )
    starts[0] = count = np.uint64(0)
    for cell in range(height):
        begin, end, last_word = _locate(addresses, views + _VIEW * cell)
        first, tags[count] = count, 0
        while begin < end:
            word = _word(begin, last_word)
            length = min(trailing_zeros(_separators(word)) >> 3 if multi_value else WORD, end - begin)
            if length < WORD:
                tags[count] = _short_tag(word, length)
            else:
                length = (_next_separator(begin + WORD, end, last_word) if multi_value else end) - begin
                tags[count], bounds[count, 0], bounds[count, 1] = (
                    _long_tag(begin, length),
                    begin,
                    begin + length,
                )
            count += np.uint64(length > 0)
            begin += length + 1
        starts[cell + 1] = count = count + np.uint64(count == first)
    return starts, tags[:count], bounds


@njit(cache=True, nogil=True)
def _spans_in(text: NDArray[np.uint8], begins: Numbers, ends: Numbers) -> tuple[Words, Numbers]:
    tags, bounds = np.empty(len(begins), np.uint64), np.empty((len(begins), 2), np.int64)
    for value in range(len(tags)):
        begin, length = np.int64(text.ctypes.data) + begins[value], ends[value] - begins[value]
        tags[value] = _short_tag(word_at(begin), length) if length < WORD else _long_tag(begin, length)
        bounds[value, 0], bounds[value, 1] = begin, begin + length
    return tags, bounds


@njit(inline="always")
def _locate(addresses: Numbers, view: int) -> tuple[int, int, int]:
    """Where a cell begins and ends, and the last word that may be read. A branch would be mispredicted."""
    length = np.int64(np.uint32(word_at(view)))
    outside = np.int64(length > _INLINE)
    place = np.int64(word_at(view + WORD)) * outside
    begin = item(addresses, outside + np.uint32(place)) + (place >> 32) if outside else view + _VIEW - _INLINE
    return begin, begin + length, begin + max(length, _INLINE) - WORD


@njit(inline="always")
def _word(address: int, last_word: int) -> np.uint64:
    """The bytes from `address` on, with zeros for those after the last word."""
    start = min(address, last_word)
    word: np.uint64 = word_at(start) >> np.uint64(8 * (address - start))
    return word


@njit(inline="always")
def _separators(word: np.uint64) -> np.uint64:
    """Zero if it holds none. Otherwise the lowest bit that is set is in the first of them."""
    others = word ^ _SEPARATORS
    return (others - _ONES) & ~others & _HIGH_BITS


@njit(inline="always")
def _next_separator(at: int, end: int, last_word: int) -> int:
    while at < end and not _separators(_word(at, last_word)):
        at += WORD
    return min(at + (trailing_zeros(_separators(_word(at, last_word))) >> 3), end) if at < end else end


@njit(inline="always")
def _short_tag(word: np.uint64, length: int) -> np.uint64:
    return word << np.uint64(8) << np.uint64(8 * (WORD - 1 - length)) | np.uint64(length)


@njit(inline="always")
def _long_tag(begin: int, length: int) -> np.uint64:
    tag = scramble(np.uint64(length) * GOLDEN ^ word_at(begin + length - WORD))
    for at in range(0, length - WORD, WORD):
        tag = scramble(tag ^ word_at(begin + at))
    return tag | LONG


@njit(inline="always")
def length_of(tags: Words, bounds: Numbers, value: int) -> int:
    low = tags[value] & LONG
    return int(bounds[value, 1] - bounds[value, 0] if low == LONG else np.int64(low))


@njit(inline="always")
def copy_text(tags: Words, bounds: Numbers, value: int, text: NDArray[np.uint8], start: int) -> None:
    length = length_of(tags, bounds, value)
    for at in range(length):
        if length < WORD:
            text[start + at] = tags[value] >> np.uint64(8 * (WORD - length + at))
        else:
            text[start + at] = byte_at(bounds[value, 0] + at)


@njit(inline="always")
def are_equal(address: int, other: int, length: int) -> bool:
    """Of two long texts of that length."""
    at = 0
    while at < length - WORD and word_at(address + at) == word_at(other + at):
        at += WORD
    return bool(at >= length - WORD and word_at(address + length - WORD) == word_at(other + length - WORD))


@njit(inline="always")
def scramble(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(32))) * GOLDEN
    return state ^ (state >> np.uint64(29))
