"""The general public, whom the lookalike model tells a product's buyers from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.clock import DAY
from dpa_core.features.logged import is_logged, prepare, source_columns
from dpa_core.hashing import stable_hash
from dpa_core.store.events import EventStore, Selection


def is_known(features: Sequence[str]) -> pl.Expr:
    """Users of unknown age or gender are left out, on both sides."""
    return pl.all_horizontal(
        True, *(pl.col(name).is_not_null() for name in ("age", "gender") if name in features)
    )


def log_can_supply(store: EventStore, batch: int, features: Sequence[str]) -> bool:
    logged = store.columns("impressions", batch)
    return bool(logged) and all(is_logged(name, logged) for name in features)


@dataclass(frozen=True)
class Population:
    store: EventStore
    kind: str
    selection: Selection
    features: Sequence[str]

    @classmethod
    def find(cls, store: EventStore, batch: int, features: Sequence[str], end: int, days: int) -> Self:
        """The last day's impressions; else those of the last `days`; else all advertisers' pixel users."""
        kinds = ("impressions", "pixel") if log_can_supply(store, batch, features) else ("pixel",)
        choices = [
            cls(store, kind, Selection(batch, end - back * DAY, end), features)
            for kind in kinds
            for back in (1, days)
        ]
        everyone = cls(store, "pixel", Selection(batch), features)
        return next(
            (choice for choice in choices if any(chunk.height for chunk in choice._events())), everyone
        )

    def cells(self, buyers: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.float64], NDArray[np.uint32]]:
        """Distinct users by their features, each one's share of the events, and the row of each buyer."""
        by = [*self.features, "_all"]
        counts = [chunk.group_by(by).len("_count") for chunk in self._events()]
        buyers = buyers.with_columns(_all=True).select(by)
        cells = pl.concat([*counts, buyers.unique().with_columns(_count=pl.lit(0, pl.UInt32))])
        cells = (
            cells.group_by(by).agg(pl.col("_count").cast(pl.Float64).sum()).sort(by).with_row_index("_cell")
        )
        rows = buyers.join(cells, on=by, nulls_equal=True, maintain_order="left")["_cell"].to_numpy()
        return cells.select(by), (cells["_count"] / cells["_count"].sum()).to_numpy(), rows

    def sample_users(self, size: int) -> pl.DataFrame:
        """The `size` users with the lowest hashes. Those alike share a row, with a count of `_users`."""
        sample = pl.DataFrame(
            schema={"_key": pl.UInt64, "_user": pl.UInt64, "_all": pl.Boolean}
            | dict.fromkeys(self.features, pl.String)
        )
        for chunk in self._events():
            sample = (
                pl.concat([sample, chunk])
                .sort("_user", "_key")
                .unique("_user", keep="first", maintain_order=True)
                .head(size)
            )
        by = [*self.features, "_all"]
        return sample.group_by(by).len("_users").sort(by)

    def _events(self) -> Iterator[pl.DataFrame]:
        """`_all` is a constant to group by, since a model may have no user features."""
        columns = list(dict.fromkeys([*source_columns(self.features), "user_id"]))
        for chunk in self.store.scan(self.kind, columns, self.selection, ordered=False):
            user = np.where(chunk["user_id"].is_null(), chunk["_key"], stable_hash(chunk["user_id"]))
            values = chunk.select("_key", _user=pl.Series(user), _all=True).hstack(
                prepare(chunk, self.features).get_columns()
            )
            yield values.filter(is_known(self.features))
