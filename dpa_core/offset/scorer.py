"""A trained model, frozen for scoring."""

from collections.abc import Sequence
from typing import BinaryIO, Self

import numpy as np
import polars as pl

from dpa_core.offset import kernel
from dpa_core.offset.archive import Archive, read_archive, write_archive
from dpa_core.offset.cells import Cells, drop_unseen, stack, take
from dpa_core.offset.dictionary import NONE
from dpa_core.offset.encoding import UNSCOPED, Encoding, blocks
from dpa_core.offset.kernel import Doubles, Ints
from dpa_core.offset.layout import Side, parts
from dpa_core.offset.missing import missing_entries
from dpa_core.offset.settings import FeatureSet
from dpa_core.offset.spans import span_of


class Scorer:
    """Comes from `OffsetModel.scorer` or `load`. It never changes, so threads may share it."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        structure, self._dictionary = archive.structure, archive.parameters.dictionary
        self.layout = archive.parameters.layout
        self.encoding = Encoding(archive.features, structure["own_vector_after"] > 0)
        self._rows = np.append(self._dictionary.entries["row"], np.int32(NONE))  # NONE has the row NONE
        self.rows_of_unseen = [
            NONE
            if feature.side is Side.PRODUCT
            else int(self._rows[missing_entries(self._dictionary, number, UNSCOPED, add=False)[0]])
            for number, feature in enumerate(self.encoding.features)
        ]

    @property
    def features(self) -> FeatureSet:
        return self.archive.features

    def sizes(self) -> pl.DataFrame:
        """The `entries` of the user vector that each `feature` has alone, and with each `partner`."""
        names = self.features.user
        rows = [
            (names[part.first], None if part.first == part.second else names[part.second], part.size)
            for part in parts(self.layout.sizes)
        ]
        return pl.DataFrame(
            rows, {"feature": pl.String, "partner": pl.String, "entries": pl.Int64}, orient="row"
        )

    def score(self, frame: pl.DataFrame) -> Doubles:
        """One probability a row, strictly inside (0, 1). An absent column is missing."""
        scores = np.empty(frame.height)
        for block in blocks(frame.height):
            part = frame.slice(block.start, block.stop - block.start)
            scores[block] = self._score(self.encode([part] * len(self.encoding.features)), part.height)
        return scores

    def score_grid(self, users: pl.DataFrame, products: pl.DataFrame) -> Doubles:
        """`[user, product]`: exactly what `score` gives for the two rows side by side."""
        scores = np.empty(users.height * products.height)
        from_users = self.encoding.from_users(users)
        columns = self.encode([users if is_user else products for is_user in from_users])
        for block in blocks(len(scores)):
            user, product = np.divmod(np.arange(block.start, block.stop), products.height)
            pairs = [take(cells, user if from_users[at] else product) for at, cells in enumerate(columns)]
            scores[block] = self._score(pairs, len(user))
        return scores.reshape(users.height, products.height)

    def save(self, file: BinaryIO) -> None:
        write_archive(file, "scorer", self.archive)

    @classmethod
    def load(cls, file: BinaryIO) -> Self:
        return cls(read_archive(file, "scorer"))

    def encode(self, frames: Sequence[pl.DataFrame]) -> list[Cells]:
        """Each feature's cells of row numbers."""
        columns = self.encoding.look_up(self._dictionary, frames, add=False)
        rows: list[Ints] = [self._rows[cells.values] for cells in columns]
        if self.encoding.has_defaults and (product := self.encoding.product) is not None:
            defaults = rows.pop()
            rows[product] = np.where(rows[product] == NONE, defaults, rows[product])
        return [
            drop_unseen(Cells(columns[at].starts, values), self.rows_of_unseen[at])
            for at, values in enumerate(rows)
        ]

    def row_of(self, feature: int, value: str) -> int:
        """The row of one value of a feature that has no scope, or NONE."""
        return int(self._rows[self._dictionary.look_up(feature, UNSCOPED, span_of(value), add=False)[0]])

    def _score(self, columns: Sequence[Cells], height: int) -> Doubles:
        tables, (base,) = self.archive.parameters.tables, self.archive.base
        return kernel.score(self.layout, tables, base, stack(columns, height, self.layout))
