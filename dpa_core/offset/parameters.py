"""What a model knows: its dictionary, and the rows of numbers that the entries point to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.hashing import Hashes, mix, stable_hash
from dpa_core.offset.dictionary import NONE, Dictionary
from dpa_core.offset.encoding import Encoding
from dpa_core.offset.kernel import BIAS_ROW, Floats, Ints, Numbers, Tables
from dpa_core.offset.lanes import LINE
from dpa_core.offset.layout import Layout, Side


@dataclass
class Parameters:
    dictionary: Dictionary
    tables: Tables
    used: list[int]
    """Rows in use in each table. The rest is room to grow, and all zero."""

    @classmethod
    def empty(cls, layout: Layout) -> Self:
        used = [0, 0, BIAS_ROW + 1]
        tables = Tables(*(new_table(used[side], 2, layout.width(side)) for side in Side))
        return cls(Dictionary.empty(), tables, used)

    def rows(self, side: Side) -> Floats:
        return self.tables[side][: self.used[side]]

    def add_rows(self, side: Side, entries: Numbers | Ints) -> Ints:
        """Gives each of these distinct entries a row of zeros."""
        first, last = self.used[side], self.used[side] + len(entries)
        if last > len(self.tables[side]):
            grown = new_table(2 * last, *self.tables[side].shape[1:])
            grown[:first] = self.rows(side)
            self.tables = Tables(*(grown if each is side else self.tables[each] for each in Side))
        self.used[side] = last
        rows = np.arange(first, last, dtype=np.int32)
        self.dictionary.entries["row"][entries] = rows
        return rows

    def add_random_rows(self, side: Side, entries: Numbers, spreads: Floats) -> None:
        rows = self.add_rows(side, entries)
        _draw(self.tables[side], rows, self.dictionary.entries["seed"][entries], spreads)

    def seed_entries(self, first: int, feature_seeds: Hashes) -> None:
        """Works out the seeds of the entries from `first` on, from their keys alone."""
        entries = self.dictionary.entries
        new, texts = entries[first:], self.dictionary.texts(first)
        new["seed"] = stable_hash(texts, feature_seeds[new["feature"]])
        scoped = new["scope"] != NONE
        new["seed"][scoped] = mix(new["seed"][scoped]) ^ entries["seed"][new["scope"][scoped]]

    def select(self, keep: NDArray[np.bool_], encoding: Encoding, accumulators: bool = True) -> Self:
        """A compact copy of some entries, in an order that does not depend on how they arrived."""
        kept = np.flatnonzero(keep)
        dictionary = self.dictionary.take(kept[np.argsort(self.dictionary.entries["seed"][kept])])
        rows, sides = dictionary.entries["row"], encoding.sides[dictionary.entries["feature"]]
        tables = []
        for side in Side:
            owners = np.flatnonzero((sides == side) & (rows != NONE))
            sources = np.append(BIAS_ROW, rows[owners]) if side is Side.SIMILARITY else rows[owners]
            table = new_table(len(sources), 1 + accumulators, self.tables[side].shape[2])
            _copy_rows(self.tables[side], sources.astype(np.int32), table)
            rows[owners] = np.arange(len(table) - len(owners), len(table))
            tables.append(table)
        return type(self)(dictionary, Tables(*tables), [len(table) for table in tables])


def feature_seeds(encoding: Encoding, seed: int) -> Hashes:
    names = [f"{feature.side.name} {feature.name}" for feature in encoding.features]
    return stable_hash(pl.Series(names, dtype=pl.String), seed)


def new_table(rows: int, planes: int, width: int) -> Floats:
    """Zeros that start on a cache line, so that no register's worth straddles two."""
    size = rows * planes * width
    memory = np.zeros(size + LINE, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LINE
    return memory[start : start + size].reshape(rows, planes, width)


@njit(cache=True, nogil=True)
def _draw(table: Floats, rows: Ints, seeds: Hashes, spreads: Floats) -> None:
    """Uniform around zero, with the standard deviations `spreads`."""
    for number, row in enumerate(rows):
        for at, spread in enumerate(spreads):
            uniform = np.float32(mix(seeds[number] + np.uint64(at)) >> np.uint64(40)) / 2**24
            table[row, 0, at] = (uniform - 0.5) * 12**0.5 * spread


@njit(cache=True, nogil=True)
def _copy_rows(source: Floats, rows: Ints, target: Floats) -> None:
    for number, row in enumerate(rows):
        for plane in range(target.shape[1]):
            for at in range(target.shape[2]):
                target[number, plane, at] = source[row, plane, at]
