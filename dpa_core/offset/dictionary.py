"""Gives each distinct value its entry: hash tables over Arrow's bytes, which compare whole keys."""

from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from dpa_core.offset.kernel import Ints, Numbers
from dpa_core.offset.lanes import item, keep_loops_rolled, prefetch
from dpa_core.offset.spans import GOLDEN, LONG, WORD, Spans, are_equal, byte_of, scramble, spans_in
from dpa_core.views import Words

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

Most values are short, and are found by their tag without a look at their entry.
"""

_NEVER = np.iinfo(np.int32).min
_LOOK_AHEAD = 32
_SMALL = 2**16


class _Table(NamedTuple):
    slots: NDArray[Any]
    entries: Entries
    text: NDArray[np.uint8]
    limit: int
    """The dictionary's size at which the entries are full, or the slots."""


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
        found, doubts = _guess(self._slots[feature], scopes, spans.tags)
        while len(doubts):
            slots, size = self._slots[feature], self._size
            limit = min(len(self._entries), size + _capacity(len(slots)) - self._counts[feature])
            table = _Table(slots, self._entries, self._text, limit)
            done, self._size, room = _search(
                table, size, feature, scopes, spans.tags, spans.bounds, add, doubts, found
            )
            self._counts[feature] += self._size - size
            doubts = doubts[done:]
            if len(doubts) and self._counts[feature] == _capacity(len(slots)):
                self._slots[feature] = self._index(feature)
            elif len(doubts):
                self._reserve(room)
        return found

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
        """The feature's slots, with room for as many values again."""
        numbers = np.flatnonzero(self.entries["feature"] == feature)
        begins, ends, scopes = (self.entries[name][numbers] for name in ("begin", "end", "scope"))
        size = 1024
        while _capacity(size) < 2 * len(numbers):
            size *= 2
        slots = np.zeros(size, _SLOT)
        slots["tag"], slots["entry"] = LONG, NONE  # no guess trusts a long tag
        _fill(slots, numbers, spans_in(self._text, begins, ends).tags, scopes)
        return slots


def _capacity(slots: int) -> int:
    """The values that a table may hold. Where memory is no concern, nearly all are at their own place."""
    return slots // (2 if slots > _SMALL else 16)


@njit(cache=True, nogil=True)
def _guess(slots: NDArray[Any], scopes: Ints, tags: Words) -> tuple[Ints, Numbers]:
    """The entry at each value's place, and the values for which it may be wrong.

    With no branch to mispredict, memory fetches many slots at once.
    """
    keep_loops_rolled()
    places = np.empty(len(tags) + _LOOK_AHEAD, np.uint32)  # a prefetch of nowhere does no harm
    for value in range(len(tags)):
        places[value] = _place(slots, tags[value], _scope(scopes, value))
    found, doubts, count = np.empty(len(tags), np.int32), np.empty(len(tags), np.int64), np.uint64(0)
    for value in range(len(tags)):
        prefetch(slots, item(places, value + _LOOK_AHEAD))
        slot, tag = slots[places[value]], tags[value]
        found[value], doubts[count] = slot.entry, value
        count += np.uint64((slot.tag != tag) | (slot.scope != _scope(scopes, value)) | (tag & LONG == LONG))
    return found, doubts[:count]


@njit(cache=True, nogil=True)
def _search(
    table: _Table,
    size: int,
    feature: int,
    scopes: Ints,
    tags: Words,
    bounds: Numbers,
    add: bool,
    values: Numbers,
    found: Ints,
) -> tuple[int, int, int]:
    """Returns the values done, the new size, and the length of the new value for which there was no room."""
    keep_loops_rolled()
    slots, entries, text, limit = table
    for done in range(len(values)):
        if done + _LOOK_AHEAD < len(values):  # most guesses at long values are right, and need only a check
            prefetch(entries, item(found, item(values, done + _LOOK_AHEAD)))
            prefetch(text, entries[item(found, item(values, done + _LOOK_AHEAD // 2))].begin)
        value = np.uint64(values[done])
        tag, scope = tags[value], _scope(scopes, value)
        address, length = 0, int(np.int64(tag & LONG))
        if length == LONG:
            address, length = bounds[value, 0], bounds[value, 1] - bounds[value, 0]
        place = _place(slots, tag, scope)
        while slots[place].entry != NONE:
            slot = slots[place]
            if slot.tag == tag and slot.scope == scope:
                if length < WORD:
                    break
                entry = entries[slot.entry]
                stored = np.int64(text.ctypes.data) + entry.begin
                if entry.end - entry.begin == length and are_equal(stored, address, length):
                    break
            place = _after(slots, place)
        slot = slots[place]
        if slot.entry == NONE and add:
            used = entries[size - 1].end if size else 0
            if size == limit or used + length + WORD > len(text):
                return done, size, length
            for at in range(length):
                text[used + at] = byte_of(tag, address, length, at)
            entry = entries[size]
            entry.feature, entry.scope, entry.begin, entry.end = feature, scope, used, used + length
            entry.row, entry.last_seen = NONE, _NEVER
            slot.tag, slot.scope, slot.entry = tag, scope, size
            size += 1
        found[value] = slot.entry
    return len(values), size, 0


@njit(cache=True, nogil=True)
def _fill(slots: NDArray[Any], numbers: Numbers, tags: Words, scopes: Ints) -> None:
    for at, number in enumerate(numbers):
        place = _place(slots, tags[at], scopes[at])
        while slots[place].entry != NONE:
            place = _after(slots, place)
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
def _scope(scopes: Ints, value: int | np.uint64) -> int:
    return item(scopes, value) if len(scopes) else NONE


@njit(inline="always")
def _place(slots: NDArray[Any], tag: np.uint64, scope: int) -> np.uint64:
    return scramble(tag + np.uint64(scope) * GOLDEN) & np.uint64(len(slots) - 1)


@njit(inline="always")
def _after(slots: NDArray[Any], place: np.uint64) -> np.uint64:
    return (place + np.uint64(1)) & np.uint64(len(slots) - 1)
