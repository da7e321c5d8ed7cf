"""Gives each distinct value its entry: hash tables over Arrow's bytes, which compare whole keys."""

from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from dpa_core.hashing import Hashes
from dpa_core.offset.cells import WORD, Spans
from dpa_core.offset.kernel import Ints, Numbers
from dpa_core.offset.lanes import item, load_word, prefetch

NONE = -1
"""No entry, no row or no scope."""

ENTRY = np.dtype(
    [
        # The key: a feature, the advertiser's entry where ids are the advertiser's own, and a text.
        ("feature", np.int32),
        ("scope", np.int32),
        ("begin", np.int64),
        ("end", np.int64),
        ("row", np.int32),  # in the table of the feature's side
        ("last_seen", np.int32),  # a day number
        ("seed", np.uint64),  # a stable hash of the key
        ("events", np.float64),  # the sum of weight / n, over the cells of n values that held it
        ("traffic", np.float64),  # the sum of weight / √n
    ]
)
Entries = NDArray[Any]

_SLOT = np.dtype([("tag", np.uint64), ("scope", np.int32), ("entry", np.int32)])
"""Open addressing, with a table for each feature: a value is in the first free slot at or after its place.

A tag is a short text itself, with its length in the lowest byte, so most values are found without a look
at their entry. A longer text's tag is its hash, with `_LONG` there.
"""
_LONG = np.uint64(0xFF)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NEVER = np.iinfo(np.int32).min
_LOOK_AHEAD = 16


class _Table(NamedTuple):
    slots: NDArray[Any]
    entries: Entries
    text: NDArray[np.uint8]
    limit: int
    """The dictionary's size at which the entries are full, or the slots half full."""


class Dictionary:
    def __init__(self, entries: Entries, text: NDArray[np.uint8]) -> None:
        """`text` holds the entries' texts end to end, in their order."""
        self._entries, self._text, self._size = entries, text, len(entries)
        self._reserve(0)
        self._counts = Counter(dict(enumerate(np.bincount(entries["feature"]).tolist())))
        self._slots = {feature: self._index(feature) for feature in self._counts}

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, ENTRY), np.zeros(0, np.uint8))

    def __len__(self) -> int:
        return self._size

    @property
    def entries(self) -> Entries:
        """A view, good until the next value is added."""
        return self._entries[: self._size]

    @property
    def text(self) -> NDArray[np.uint8]:
        return self._text[: self._entries["end"][self._size - 1] if self._size else 0]

    def look_up(self, feature: int, scopes: Ints, spans: Spans, add: bool) -> Ints:
        """Each value's entry. A new value is added, or else gives NONE. `scopes` is one a value, or empty."""
        if feature not in self._slots:
            self._slots[feature] = self._index(feature)
        tags = _tags(spans)
        found = np.empty(len(tags), np.int32)
        done = 0
        while True:
            slots, size = self._slots[feature], self._size
            limit = min(len(self._entries), size + len(slots) // 2 - self._counts[feature])
            table = _Table(slots, self._entries, self._text, limit)
            done, self._size = _look_up(table, size, feature, scopes, spans, tags, add, found, done)
            self._counts[feature] += self._size - size
            if done == len(found):
                return found
            if self._counts[feature] == len(slots) // 2:
                self._slots[feature] = self._index(feature)
            else:
                self._reserve(int(spans.ends[done] - spans.begins[done]))

    def texts(self, first: int = 0) -> pl.Series:
        """The text of each entry from `first` on."""
        entries = self.entries[first:]
        offsets = np.append(entries["begin"], len(self.text))
        array = pa.LargeStringArray.from_buffers(len(entries), pa.py_buffer(offsets), pa.py_buffer(self.text))
        return pl.Series(array)

    def take(self, chosen: Numbers) -> Self:
        """A dictionary of the chosen entries, in that order. Their scopes must be among them."""
        entries = self.entries[chosen]
        renumbered = np.full(self._size + 1, NONE, np.int32)  # the last place keeps NONE as NONE
        renumbered[chosen] = np.arange(len(chosen))
        entries["scope"] = renumbered[entries["scope"]]
        return type(self)(entries, _pack_text(entries, self._text))

    def _reserve(self, length: int) -> None:
        """Makes room for at least one more entry, with a text of `length` bytes."""
        entries, text = self.entries, self.text
        capacity = 1 << max(len(entries).bit_length(), 6)
        self._entries = np.zeros(capacity, ENTRY)
        self._entries[: len(entries)] = entries
        self._text = np.zeros(2 * (len(text) + length) + WORD * capacity, np.uint8)
        self._text[: len(text)] = text

    def _index(self, feature: int) -> NDArray[Any]:
        """The feature's slots, a quarter full at most."""
        numbers = np.flatnonzero(self.entries["feature"] == feature)
        begins, ends, scopes = (self.entries[name][numbers] for name in ("begin", "end", "scope"))
        slots = np.zeros(4 << max(len(numbers) - 1, 255).bit_length(), _SLOT)
        slots["entry"] = NONE
        _fill(slots, numbers, _tags(Spans(self._text, begins, ends)), scopes)
        return slots


@njit(cache=True, nogil=True)
def _tags(spans: Spans) -> Hashes:
    """They are never stored, and no result depends on them."""
    text, begins, ends = spans
    tags = np.empty(len(begins), np.uint64)
    for value in range(len(begins)):
        begin, length = begins[value], ends[value] - begins[value]
        tag = np.uint64(length)
        if length >= WORD:
            for at in range(0, length, WORD):
                tag = _scramble(tag ^ _word(text, begin + at, length - at))
            tag |= _LONG
        elif length:
            tag |= _word(text, begin, length)
        tags[value] = tag
    return tags


@njit(cache=True, nogil=True)
def _look_up(
    table: _Table,
    size: int,
    feature: int,
    scopes: Ints,
    spans: Spans,
    tags: Hashes,
    add: bool,
    found: Ints,
    first: int,
) -> tuple[int, int]:
    """Stops early when there is no room for a new value. Returns the values done and the new size."""
    slots, entries, text, limit = table
    source, begins, ends = spans
    mask = np.uint64(len(slots) - 1)
    for value in range(first, len(found)):
        ahead = min(value + _LOOK_AHEAD, len(found) - 1)
        prefetch(slots, _place(item(tags, ahead), item(scopes, ahead) if len(scopes) else NONE) & mask)

        tag, scope = item(tags, value), item(scopes, value) if len(scopes) else NONE
        place = _place(tag, scope) & mask
        while slots[place].entry != NONE:
            slot = slots[place]
            if slot.tag == tag and slot.scope == scope:
                if tag & _LONG != _LONG:
                    break
                entry, length = entries[slot.entry], ends[value] - begins[value]
                if entry.end - entry.begin == length and _equal(
                    text, entry.begin, source, begins[value], length
                ):
                    break
            place = (place + np.uint64(1)) & mask
        slot = slots[place]
        if slot.entry == NONE and add:
            begin, length = begins[value], ends[value] - begins[value]
            used = entries[size - 1].end if size else 0
            if size == limit or used + length + WORD > len(text):
                return value, size
            for at in range(length):
                text[used + at] = source[begin + at]
            entry = entries[size]
            entry.feature, entry.scope, entry.begin, entry.end = feature, scope, used, used + length
            entry.row, entry.last_seen = NONE, _NEVER
            slot.tag, slot.scope, slot.entry = tag, scope, size
            size += 1
        found[np.uint64(value)] = slot.entry
    return len(found), size


@njit(cache=True, nogil=True)
def _fill(slots: NDArray[Any], numbers: Numbers, tags: Hashes, scopes: Ints) -> None:
    mask = np.uint64(len(slots) - 1)
    for at, number in enumerate(numbers):
        place = _place(tags[at], scopes[at]) & mask
        while slots[place].entry != NONE:
            place = (place + np.uint64(1)) & mask
        slot = slots[place]
        slot.tag, slot.scope, slot.entry = tags[at], scopes[at], number


@njit(cache=True, nogil=True)
def _pack_text(entries: Entries, text: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Copies out the entries' texts, and points the entries at the copy."""
    packed = np.empty(np.sum(entries["end"] - entries["begin"]), np.uint8)
    used = 0
    for entry in entries:
        length = entry.end - entry.begin
        for at in range(length):
            packed[used + at] = text[entry.begin + at]
        entry.begin, entry.end = used, used + length
        used += length
    return packed


@njit(inline="always")
def _word(text: NDArray[np.uint8], begin: int, remaining: int) -> np.uint64:
    """The next bytes of a value, without those that follow it (on a little-endian processor)."""
    word: np.uint64 = load_word(text, begin) << np.uint64(8 * max(WORD - remaining, 0))
    return word


@njit(inline="always")
def _equal(text: NDArray[np.uint8], begin: int, other: NDArray[np.uint8], start: int, length: int) -> bool:
    difference = np.uint64(0)
    for at in range(0, length, WORD):
        difference |= _word(text, begin + at, length - at) ^ _word(other, start + at, length - at)
    return bool(difference == 0)


@njit(inline="always")
def _place(tag: np.uint64, scope: int) -> np.uint64:
    return _scramble(tag + np.uint64(scope) * _GOLDEN)


@njit(inline="always")
def _scramble(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(32))) * _GOLDEN
    return state ^ (state >> np.uint64(29))
