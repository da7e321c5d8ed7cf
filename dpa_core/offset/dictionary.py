"""Gives each distinct value its entry: a hash table over Arrow's bytes that compares whole keys."""

from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from dpa_core.offset.cells import WORD, Spans
from dpa_core.offset.kernel import Ints, Numbers
from dpa_core.offset.lanes import load_word, prefetch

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

_NEVER = np.iinfo(np.int32).min
_SLOTS_PER_ENTRY = 4
_LOOK_AHEAD = 8


class _Table(NamedTuple):
    slots: Ints
    """Open addressing: an entry's number is in the first free slot at or after its hash."""
    entries: Entries
    text: NDArray[np.uint8]


class Dictionary:
    def __init__(self, entries: Entries, text: NDArray[np.uint8]) -> None:
        """`text` holds the entries' texts end to end, in their order."""
        self._entries, self._text, self._size = entries, text, len(entries)
        self._reserve(0)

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
        hashes = _hashes(feature, scopes, spans)
        found = np.empty(len(hashes), np.int32)
        done = 0
        while True:
            table = _Table(self._slots, self._entries, self._text)
            done, self._size = _look_up(table, self._size, feature, scopes, spans, hashes, add, found, done)
            if done == len(found):
                return found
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
        self._slots = _index(self.entries, self._text, _SLOTS_PER_ENTRY * capacity)


@njit(cache=True, nogil=True)
def _hashes(feature: int, scopes: Ints, spans: Spans) -> Numbers:
    text, begins, ends = spans
    hashes = np.empty(len(begins), np.int64)
    for value, begin in enumerate(begins):
        scope = scopes[value] if len(scopes) else NONE
        hashes[value] = _hash(feature, scope, text, begin, ends[value] - begin)
    return hashes


@njit(cache=True, nogil=True)
def _look_up(
    table: _Table,
    size: int,
    feature: int,
    scopes: Ints,
    spans: Spans,
    hashes: Numbers,
    add: bool,
    found: Ints,
    first: int,
) -> tuple[int, int]:
    """Stops early when there is no room for a new value. Returns the values done and the new size."""
    slots, entries, text = table
    source, begins, ends = spans
    mask = len(slots) - 1
    for value in range(first, len(found)):
        if value + 2 * _LOOK_AHEAD < len(found):
            prefetch(slots, hashes[value + 2 * _LOOK_AHEAD] & mask)
            prefetch(entries, slots[hashes[value + _LOOK_AHEAD] & mask])
        begin, length = begins[value], ends[value] - begins[value]
        scope = scopes[value] if len(scopes) else NONE
        slot = hashes[value] & mask
        while slots[slot] != NONE:
            entry = entries[slots[slot]]
            same_kind = (
                entry.feature == feature and entry.scope == scope and entry.end - entry.begin == length
            )
            if same_kind and _equal(text, entry.begin, source, begin, length):
                break
            slot = (slot + 1) & mask
        if add and slots[slot] == NONE:
            used = entries[size - 1].end if size else 0
            if size == len(entries) or used + length + WORD > len(text):
                return value, size
            for at in range(length):
                text[used + at] = source[begin + at]
            entry = entries[size]
            entry.feature, entry.scope, entry.begin, entry.end = feature, scope, used, used + length
            entry.row, entry.last_seen = NONE, _NEVER
            slots[slot] = size
            size += 1
        found[value] = slots[slot]
    return len(found), size


@njit(cache=True, nogil=True)
def _index(entries: Entries, text: NDArray[np.uint8], count: int) -> Ints:
    slots = np.full(count, NONE, np.int32)
    for number, entry in enumerate(entries):
        slot = _hash(entry.feature, entry.scope, text, entry.begin, entry.end - entry.begin) & (count - 1)
        while slots[slot] != NONE:
            slot = (slot + 1) & (count - 1)
        slots[slot] = number
    return slots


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
def _hash(feature: int, scope: int, text: NDArray[np.uint8], begin: int, length: int) -> int:
    """Picks a slot and nothing else: it is never stored, and no result depends on it."""
    state = _scramble(np.uint64((np.int64(scope) << 24) + feature))
    for at in range(0, length, WORD):
        state = _scramble(state ^ _word(text, begin + at, length - at))
    return int(np.int64(_scramble(state)))


@njit(inline="always")
def _scramble(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(29))
