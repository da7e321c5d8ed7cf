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
from dpa_core.offset.lanes import byte_at, item, keep_loops_rolled, matches, trailing_zeros, word_at
from dpa_core.text import SEPARATOR
from dpa_core.views import SHORT_BYTES, VIEW_BYTES, Views, Words

WORD = 8
"""Text is read this many bytes at a time."""
LONG = np.uint64(0xFF)
GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_ONES = np.uint64(0x0101010101010101)
_SEPARATOR = np.uint8(ord(SEPARATOR))
_CHUNK = 2 * WORD


class Spans(NamedTuple):
    """The empty text is the missing value."""

    tags: Words
    bounds: Numbers
    """`[value]`: the addresses at which a long one begins and ends."""
    memory: object
    """What they point into."""


def split(column: pl.Series, multi_value: bool) -> tuple[Numbers, Spans]:
    """Where each cell's values start, and their text. A cell with no value holds the missing one."""
    views, height = Views.of(column), len(column)
    addresses = np.array([views.words.ctypes.data, *views.buffers.tolist()])
    tags, size, are_plain = _plain_tags(addresses[0], height)
    if are_plain:
        return np.arange(height + 1), Spans(tags, np.empty((0, 2), np.int64), None)
    most = height + multi_value * (size // 2 + 1)
    tags, bounds = np.empty(most, np.uint64), np.empty((most, 2), np.int64)
    starts = _split(addresses, height, multi_value, tags, bounds)
    return starts, Spans(tags[: starts[-1]], bounds, views)


def spans_in(text: NDArray[np.uint8], begins: Numbers, ends: Numbers) -> Spans:
    """Of a text that ends in `WORD` spare bytes."""
    return Spans(*_spans_in(text, begins, ends), text)


def span_of(value: str) -> Spans:
    text = bytearray(value.encode(errors="replace"))
    return spans_in(np.frombuffer(text + bytes(WORD), np.uint8), np.array([0]), np.array([len(text)]))


@njit(cache=True, nogil=True)
def _plain_tags(views: int, height: int) -> tuple[Words, int, bool]:
    """Each cell's tag, the bytes in all, and whether the tags are right: they are if each is one short value.

    Many columns are like that, and this loop is vectorised.
    """
    tags, size, are_plain = np.empty(height, np.uint64), 0, True
    for cell in range(height):
        head, tail = word_at(views + VIEW_BYTES * cell), word_at(views + VIEW_BYTES * cell + WORD)
        length = int(np.int64(np.uint32(head)))
        tags[cell] = tag = _short_tag(head >> np.uint64(32) | tail << np.uint64(32), length & (WORD - 1))
        are_plain &= (length < WORD) & _lacks_separator(tag)
        size += length
    return tags, size, are_plain


@njit(cache=True, nogil=True)
def _split(addresses: Numbers, height: int, multi_value: bool, tags: Words, bounds: Numbers) -> Numbers:
    """Fills `tags` and `bounds`. `addresses` are those of the views, and then of each buffer."""
    keep_loops_rolled()
    starts = np.empty(height + 1, np.int64)
    starts[0] = count = np.uint64(0)
    for cell in range(height):
        view = item(addresses, 0) + VIEW_BYTES * cell
        size, begin = int(np.int64(np.uint32(word_at(view)))), view + VIEW_BYTES - SHORT_BYTES
        if size > SHORT_BYTES:
            place = np.int64(word_at(view + WORD))
            begin = item(addresses, 1 + np.uint32(place)) + (place >> 32)
        end, last_word = begin + size, begin + max(size, SHORT_BYTES) - WORD
        first, at = count, begin
        while at <= end:
            stops = _stops(at, end, last_word, multi_value)
            while stops:
                length = at + trailing_zeros(stops) - begin
                if length < WORD:
                    tags[count] = _short_tag(_word(begin, last_word), length)
                else:
                    tags[count] = _long_tag(begin, length)
                    bounds[count, 0], bounds[count, 1] = begin, begin + length
                count += np.uint64(length > 0)
                begin += length + 1
                stops &= stops - 1
            at += _CHUNK
        starts[cell + 1] = count = count + np.uint64(count == first)
    return starts


@njit(cache=True, nogil=True)
def _spans_in(text: NDArray[np.uint8], begins: Numbers, ends: Numbers) -> tuple[Words, Numbers]:
    tags, bounds = np.empty(len(begins), np.uint64), np.empty((len(begins), 2), np.int64)
    for value in range(len(tags)):
        begin, length = np.int64(text.ctypes.data) + begins[value], ends[value] - begins[value]
        tags[value] = _short_tag(word_at(begin), length) if length < WORD else _long_tag(begin, length)
        bounds[value, 0], bounds[value, 1] = begin, begin + length
    return tags, bounds


@njit(inline="always")
def _word(address: int, last_word: int) -> np.uint64:
    """The bytes from `address` on, with zeros for those after the last word."""
    start = min(address, last_word)
    word: np.uint64 = word_at(start) >> np.uint64(8 * (address - start) & 63)
    return word


@njit(inline="always")
def _stops(at: int, end: int, last_word: int, multi_value: bool) -> int:
    """A bit for each of the `_CHUNK` bytes from `at` on, set where a value ends: at a separator or `end`."""
    separators = 0
    if multi_value:
        low, high = min(at, last_word), min(at + WORD, last_word)
        separators = matches(word_at(low), _SEPARATOR) | matches(word_at(high), _SEPARATOR) << (high - low)
        separators >>= at - low
    last = 1 << min(end - at, _CHUNK)
    return (separators & (last - 1) | last) & ((1 << _CHUNK) - 1)


@njit(inline="always")
def _lacks_separator(word: np.uint64) -> bool:
    """In arithmetic that LLVM can vectorise: only a byte that is zero borrows from its highest bit."""
    others = word ^ _SEPARATOR * _ONES
    return bool((others - _ONES) & ~others & np.uint64(0x80) * _ONES == 0)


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
def byte_of(tag: np.uint64, address: int, length: int, at: int) -> np.uint8:
    """Of a value's text. Only a long one has an address."""
    return np.uint8(tag >> np.uint64(8 * (WORD - length + at)) if length < WORD else byte_at(address + at))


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
