"""From columns of text to dictionary entries, the same way for training and for scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from dpa_core.offset.cells import Cells
from dpa_core.offset.dictionary import NONE, Dictionary
from dpa_core.offset.layout import Side
from dpa_core.offset.settings import FeatureSet
from dpa_core.offset.spans import split
from dpa_core.text import as_text

ADVERTISER, PRODUCT = "advertiser_id", "product_id"
HIERARCHY = (ADVERTISER, "product_set_id", "product_group_id", PRODUCT)

UNSCOPED = np.empty(0, np.int32)

_BLOCK = 45_000
_UNSEEN_ADVERTISER = -2


@dataclass(frozen=True)
class Feature:
    name: str
    side: Side
    column: str | None
    """None for a feature that has one value in each scope."""
    multi_value: bool
    scoped: bool
    """Whether its ids are unique only within an advertiser."""


class Encoding:
    """A model's features, numbered in side order.

    Default vectors are the values of one more feature, the last, which reads the column of the
    product's nearest parent. An event uses either that feature's row or its product's.
    """

    def __init__(self, names: FeatureSet, default_vectors: bool) -> None:
        scoped = HIERARCHY[1:] if ADVERTISER in names.product else ()
        self.features = [
            Feature(name, side, name, name not in HIERARCHY, side is Side.PRODUCT and name in scoped)
            for side, side_names in zip(Side, (names.user, names.product, names.similarity), strict=True)
            for name in side_names
        ]
        numbers = {name: len(names.user) + at for at, name in enumerate(names.product)}
        self.advertiser = numbers.get(ADVERTISER)
        self.product = numbers.get(PRODUCT)
        self.has_defaults = default_vectors and self.product is not None
        if self.has_defaults:
            parent = next((name for name in HIERARCHY[2:0:-1] if name in names.product), None)
            self.features.append(Feature("default product", Side.PRODUCT, parent, False, bool(scoped)))
        self.sides = np.array([feature.side for feature in self.features], np.int8)

    def look_up(self, dictionary: Dictionary, frames: Sequence[pl.DataFrame], add: bool) -> list[Cells]:
        """Each feature's cells of entries, read from that feature's frame."""
        found: dict[int, Cells] = {}
        scopes = UNSCOPED
        for number in self.scopes_first():
            feature = self.features[number]
            starts, spans = split(_read(frames[number], feature.column), feature.multi_value)
            entries = dictionary.look_up(number, scopes if feature.scoped else UNSCOPED, spans, add)
            found[number] = Cells(starts, entries)
            if number == self.advertiser:
                scopes = np.where(entries == NONE, np.int32(_UNSEEN_ADVERTISER), entries)
        return [found[number] for number in range(len(self.features))]

    def scopes_first(self) -> list[int]:
        """The features' numbers, with the advertiser's before those whose ids are its own."""
        return sorted(range(len(self.features)), key=lambda number: number != self.advertiser)

    def from_users(self, users: pl.DataFrame) -> list[bool]:
        """Which features of a pair come from its user. A similarity feature does if it is there."""
        return [
            feature.side is Side.USER or (feature.side is Side.SIMILARITY and feature.name in users)
            for feature in self.features
        ]


def blocks(height: int) -> Iterator[slice]:
    """Runs of events short enough for their encoding to stay in the cache."""
    return (slice(start, min(start + _BLOCK, height)) for start in range(0, height, _BLOCK))


def _read(frame: pl.DataFrame, name: str | None) -> pl.Series:
    column: pl.Series | None = None if name is None else frame.get_column(name, default=None)
    if column is None:
        return pl.Series([""]).new_from_index(0, frame.height)
    if column.dtype == pl.String:
        return column
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else as_text(column)
