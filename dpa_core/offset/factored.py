"""A scorer for one user against many products, whose vectors are worked out ahead.

A logit is the forward pass over the user's cells alone, plus the user vector times what the forward pass
makes of the product's cells alone. So the scores are `Scorer.score`'s, but for rounding.
"""

from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from dpa_core.hashing import Hashes, mix
from dpa_core.offset import kernel
from dpa_core.offset.cells import stack
from dpa_core.offset.dictionary import NONE
from dpa_core.offset.encoding import blocks
from dpa_core.offset.events import Events, by_event
from dpa_core.offset.kernel import BIAS_ROW, Doubles, Floats, Ints, Numbers
from dpa_core.offset.layout import Side
from dpa_core.offset.parameters import new_table
from dpa_core.offset.scorer import Scorer
from dpa_core.text import SEPARATOR

_REMEMBERED = 2**14
_EMPTY_CELL = np.int32(NONE).tobytes()
"""A packed cell is the bytes of its row numbers, and then these."""


class Users(NamedTuple):
    vectors: Floats
    logits: Doubles
    """All of a logit that does not depend on the product."""


class Factored:
    def __init__(self, scorer: Scorer, products: pl.DataFrame) -> None:
        """`products` holds the values of the product and similarity features that go with the product."""
        self._scorer = scorer
        names = [*scorer.features.user, *scorer.features.product, *scorer.features.similarity]
        self._of_product = [
            feature.side is not Side.USER and (feature.name in products or feature.name not in names)
            for feature in scorer.encoding.features  # the one that is not named holds the default vectors
        ]
        self._asked = [None if self._of_product[at] else name for at, name in enumerate(names)]
        self.asked = list(dict.fromkeys(filter(None, self._asked)))
        """The features that go with the user."""
        self._pack = lru_cache(_REMEMBERED)(partial(_pack, scorer, lru_cache(_REMEMBERED)(scorer.row_of)))

        # Most of a large catalog has no vector of its own, so few of the sums differ.
        parts = [_signatures(self._events(products[block])) for block in blocks(products.height)]
        signatures = np.concatenate([np.empty(0, np.uint64), *parts])
        _, first, places = np.unique(signatures, return_index=True, return_inverse=True)
        self.places = places.astype(np.int32)
        """Each product's row of `vectors`."""
        tables = scorer.archive.parameters.tables
        logits, _, vectors = kernel.factor(scorer.layout, tables, self._events(products[first]))
        self.vectors = new_table(len(first), 1, vectors.shape[1]).reshape(vectors.shape)  # on huge pages
        self.vectors[:] = vectors
        self.vectors[:, 0] = logits - tables.similarity[BIAS_ROW, 0, 0]  # takes in their similarity weights

    def users(self, values: Sequence[Sequence[str | None]], count: int) -> Users:
        """`values` has, for each of `asked`, one cell for each user or one for them all."""
        packed, by_name = [], dict(zip(self.asked, values, strict=True))
        for feature, name in enumerate(self._asked):
            if name is None:
                packed.append(_EMPTY_CELL * count)
            elif len(cells := by_name[name]) == 1:
                packed.append(self._pack(feature, cells[0]) * count)
            else:
                packed += [self._pack(feature, cell) for cell in cells]
        archive, layout = self._scorer.archive, self._scorer.layout
        starts, rows = _unpack(np.frombuffer(b"".join(packed), np.int32), len(self._asked), count)
        events = by_event(starts, rows, layout.user_features, layout.product_features)
        logits, vectors, _ = kernel.factor(layout, archive.parameters.tables, events)
        return Users(vectors, logits + archive.base[0])

    def weight(self, name: str, cell: str | None) -> float:
        """What a similarity feature's cell adds to a logit."""
        features = self._scorer.features
        feature = len(features.user) + len(features.product) + features.similarity.index(name)
        rows = np.frombuffer(self._pack(feature, cell), np.int32)[:-1]
        return float(self._scorer.archive.parameters.tables.similarity[rows, 0, 0].sum() / len(rows) ** 0.5)

    def _events(self, products: pl.DataFrame) -> Events:
        """The user's features have empty cells."""
        columns = self._scorer.encode([products if own else products.clear() for own in self._of_product])
        empty = np.zeros(products.height + 1, np.int64)
        return stack(
            [cells._replace(starts=empty) if self._asked[at] else cells for at, cells in enumerate(columns)],
            products.height,
            self._scorer.layout,
        )


def _pack(scorer: Scorer, row_of: Callable[[int, str], int], feature: int, cell: str | None) -> bytes:
    """`Scorer.encode` for one cell."""
    values = [cell or ""]
    if cell and scorer.encoding.features[feature].multi_value:
        values = [value for value in cell.split(SEPARATOR) if value] or [""]
    rows = [row for value in values if (row := row_of(feature, value)) != NONE]
    if not rows and scorer.rows_of_unseen[feature] != NONE:
        rows = [scorer.rows_of_unseen[feature]]
    return array("i", rows).tobytes() + _EMPTY_CELL


@njit(cache=True, nogil=True)
def _unpack(packed: Ints, features: int, count: int) -> tuple[Numbers, Ints]:
    starts, rows = np.empty((features, count + 1), np.int64), np.empty(len(packed), np.int32)
    read = filled = 0
    for feature in range(features):
        starts[feature, 0] = filled
        for event in range(count):
            while packed[read] != NONE:
                rows[filled] = packed[read]
                read, filled = read + 1, filled + 1
            read += 1
            starts[feature, event + 1] = filled
    return starts, rows[:filled]


@njit(cache=True, nogil=True)
def _signatures(events: Events) -> Hashes:
    """Equal for events with the same rows."""
    starts, uses = events
    signatures = np.zeros(len(starts) - 1, np.uint64)
    for event in range(len(signatures)):
        for side in range(starts.shape[1]):
            for use in uses[starts[event, side] : starts[event + 1, side]]:
                signatures[event] = mix(signatures[event] ^ np.uint64(use.feature << 32 | use.row))
    return signatures
