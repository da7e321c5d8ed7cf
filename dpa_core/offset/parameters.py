"""What a model knows: its dictionary, and the rows of numbers that the entries point to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.hashing import Hashes, mix, stable_hash
from dpa_core.offset.allocation import Reallocation
from dpa_core.offset.dictionary import NONE, Dictionary, Entries
from dpa_core.offset.encoding import Encoding
from dpa_core.offset.kernel import BIAS_ROW, Floats, Ints, Numbers, Tables
from dpa_core.offset.lanes import LINE, item
from dpa_core.offset.layout import NEW, Layout, Side
from dpa_core.offset.settings import OffsetSettings

_GENEROUS_BYTES = 256 * 2**20


@dataclass
class Parameters:
    layout: Layout
    dictionary: Dictionary
    tables: Tables
    used: list[int]
    """Rows in use in each table. The rest is room to grow, and all zero."""

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        used = [0, 0, BIAS_ROW + 1]
        tables = Tables(*(new_table(used[side], 2, layout.width(side)) for side in Side))
        return cls(layout, Dictionary.empty(), tables, used)

    def rows(self, side: Side) -> Floats:
        return self.tables[side][: self.used[side]]

    def assign_rows(self, side: Side, entries: Numbers | Ints) -> None:
        """Gives these distinct entries the next row numbers. The kernel may be running, so no table moves."""
        first = self.used[side]
        self.used[side] += len(entries)
        self.dictionary.entries["row"][entries] = np.arange(first, self.used[side])

    def make_room(self) -> None:
        """For the rows that were assigned, which are all zero."""
        for side in Side:
            self.tables = with_room(self.tables, side, self.used[side])

    def draw_rows(self, entries: Entries, encoding: Encoding, settings: OffsetSettings) -> None:
        """Gives those that have a row their first vectors."""
        nothing = np.full(self.layout.salts.shape, NEW)
        self.rearrange(entries, encoding, settings, Reallocation(self.layout, nothing))

    def rearrange(
        self, entries: Entries, encoding: Encoding, settings: OffsetSettings, move: Reallocation
    ) -> None:
        """A row that has learned nothing becomes what it would have been if first seen now."""
        self.layout = layout = move.layout
        rows, sides = entries["row"].copy(), encoding.sides[entries["feature"]]
        for side in (Side.USER, Side.PRODUCT):
            owners = entries[(sides == side) & (rows != NONE) & (rows < len(self.tables[side]))]
            _arrange(self.tables[side], owners, move.sources, layout.salts, layout.spreads(settings))

    def seed_entries(self, first: int, feature_seeds: Hashes) -> None:
        """Works out the seeds of the entries from `first` on, from their keys alone."""
        entries = self.dictionary.entries
        new, texts = entries[first:], self.dictionary.texts(first)
        new["seed"] = stable_hash(texts, feature_seeds[new["feature"]])
        scoped = new["scope"] != NONE
        new["seed"][scoped] = mix(new["seed"][scoped]) ^ entries["seed"][new["scope"][scoped]]

    def select(self, keep: NDArray[np.bool_], encoding: Encoding, accumulators: bool = True) -> Self:
        """A compact copy of some entries, in an order that does not depend on how they arrived."""
        dictionary = self.dictionary.take(self.in_order(keep))
        rows, sides = dictionary.entries["row"], encoding.sides[dictionary.entries["feature"]]
        tables, used = [], []
        for side, sources in zip(Side, _rows_by_side(dictionary.entries, encoding), strict=True):
            owners = np.flatnonzero((sides == side) & (rows != NONE))
            room = len(sources) // 4  # so that a few more rows, such as the missing ones, move nothing
            table = new_table(len(sources) + room, 1 + accumulators, self.tables[side].shape[2])
            copy_rows(self.tables[side], sources, table)
            rows[owners] = np.arange(len(sources) - len(owners), len(sources))
            tables.append(table)
            used.append(len(sources))
        return type(self)(self.layout, dictionary, Tables(*tables), used)

    def selected_rows(self, keep: NDArray[np.bool_], encoding: Encoding) -> list[Ints]:
        """For each side, the rows that `select` copies, in its order."""
        return _rows_by_side(self.dictionary.entries[self.in_order(keep)], encoding)

    def in_order(self, keep: NDArray[np.bool_]) -> Numbers:
        """The entries that `select` copies, in its order."""
        kept = np.flatnonzero(keep)
        return kept[np.argsort(self.dictionary.entries["seed"][kept])]


def _rows_by_side(entries: Entries, encoding: Encoding) -> list[Ints]:
    rows, sides = entries["row"], encoding.sides[entries["feature"]]
    user, product, similarity = (rows[(sides == side) & (rows != NONE)] for side in Side)
    return [user, product, np.append(np.int32(BIAS_ROW), similarity)]


def feature_seeds(encoding: Encoding, seed: int) -> Hashes:
    names = [f"{feature.side.name} {feature.name}" for feature in encoding.features]
    return stable_hash(pl.Series(names, dtype=pl.String), seed)


def new_table(rows: int, planes: int, width: int) -> Floats:
    """Zeros that start on a cache line, so that no register's worth straddles two."""
    size = rows * planes * width
    memory = np.zeros(size + LINE, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LINE
    return memory[start : start + size].reshape(rows, planes, width)


def aligned(rows: Floats) -> Floats:
    table = new_table(*rows.shape)
    table[:] = rows
    return table


def roomy_table(rows: int, planes: int, width: int) -> Floats:
    """With rows to spare. They take no memory until they are written to, where growing copies the table."""
    generous = min(16 * rows, _GENEROUS_BYTES // (4 * planes * width))
    return new_table(max(2 * rows, generous), planes, width)


def with_room(tables: Tables, side: Side, wanted: int) -> Tables:
    if wanted <= len(tables[side]):
        return tables
    grown = roomy_table(wanted, *tables[side].shape[1:])
    grown[: len(tables[side])] = tables[side]
    return Tables(*(grown if each is side else tables[each] for each in Side))


@njit(cache=True, nogil=True)
def _arrange(table: Floats, owners: Entries, sources: Numbers, salts: Numbers, spreads: Floats) -> None:
    """A new number is uniform around zero, with the standard deviation in `spreads`."""
    width = table.shape[2]
    old, first = np.empty((2, width), np.float32), np.empty(width, np.float32)
    for owner in owners:
        row, seed, kind = table[owner["row"]], owner["seed"], min(owner["feature"], len(sources) - 1)
        for at in range(width):  # with no branch, so that it is vectorised
            uniform = np.int32(mix(seed + np.uint64(salts[kind, at])) >> np.uint64(40)) / 2**24
            first[at] = (uniform - 0.5) * 12**0.5 * spreads[kind, at]
            old[0, at], old[1, at] = row[0, at], row[1, at]
        for at in range(width):
            source = sources[kind, at]
            row[0, at] = first[at] if source == NEW else item(old, source)
            row[1, at] = 0 if source == NEW else item(old, width + source)


@njit(cache=True, nogil=True)
def copy_rows(source: Floats, rows: Ints, target: Floats) -> None:
    """Each of the target's planes, to its first rows."""
    for number, row in enumerate(rows):
        for plane in range(target.shape[1]):
            for at in range(target.shape[2]):
                target[number, plane, at] = source[row, plane, at]
