"""Labelled examples on their way to the learner, in order."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.chain.steps import Integers, Mask, Position
from dpa_core.chain.stretches import Stretch
from dpa_core.offset.model import OffsetModel

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Rows:
    """One row of feature values per example."""

    frame: pl.DataFrame

    def teach(self, model: OffsetModel, labels: Floats, weights: Floats, day: int) -> Floats:
        return model.learn(self.frame, labels, weights, day)

    def take(self, rows: Integers) -> pl.DataFrame:
        return self.frame[rows] if self.frame.width else pl.DataFrame(height=len(rows))


@dataclass(frozen=True)
class Pairs:
    """Each example is two row numbers, so that millions of them hold no text. All weigh 1."""

    users: pl.DataFrame
    products: pl.DataFrame
    user_index: NDArray[np.int32]
    product_index: NDArray[np.int32]

    def teach(self, model: OffsetModel, labels: Floats, weights: Floats, day: int) -> Floats:
        return model.learn_pairs(self.users, self.products, self.user_index, self.product_index, labels, day)

    def take(self, rows: Integers) -> pl.DataFrame:
        products = self.products[self.product_index[rows]]
        return products.hstack(self.users[self.user_index[rows]]) if self.users.width else products


@dataclass(frozen=True)
class Examples:
    features: Rows | Pairs
    steps: Integers
    """Each one's index into the stretch's steps; never decreasing."""
    labels: Floats
    weights: Floats
    counts: Floats
    """What each adds to the events learned: 1, or -1 for an undone negative and 0 for a rehearsed one."""

    @classmethod
    def of(cls, features: pl.DataFrame, events: pl.DataFrame) -> "Examples":
        labels, weights, counts = (
            events[name].cast(pl.Float32).to_numpy(writable=True) for name in ("_label", "_weight", "_count")
        )
        return cls(Rows(features), events["_step"].to_numpy(), labels, weights, counts)


def due_in(stretch: Stretch, events: pl.DataFrame) -> pl.DataFrame:
    """The events that the stretch learns, by `_time`, `_batch` and `_window`, each with its `_step`."""
    steps = stretch.step_of(*_coordinates(events))
    return events.with_columns(_step=pl.Series(steps)).filter(pl.col("_step") >= 0)


def learned_by(position: Position, events: pl.DataFrame) -> Mask:
    return position.has_learned(*_coordinates(events))


def _coordinates(events: pl.DataFrame) -> tuple[Integers, Integers, Integers]:
    return events["_time"].to_numpy(), events["_batch"].to_numpy(), events["_window"].to_numpy()
