"""A file's good rows, parked on disk until the whole file has been judged."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from dpa_core.feeds.duplicates import Distinct
from dpa_core.feeds.keys import content_keys, fingerprint_part, keys_of_repeats
from dpa_core.hashing import Hashes, stable_hash


class Staging:
    """Keeps 8 bytes a row in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: list[Path] = []
        self._identities: list[Hashes] = []
        self._sums = np.zeros(2, np.uint64)
        self.rows = 0

    @property
    def fingerprint(self) -> str:
        return f"{self.rows}-{self._sums[0]:016x}{self._sums[1]:016x}"

    def add(self, events: pl.DataFrame) -> None:
        if events.is_empty():
            return
        identities = keys = content_keys(events.drop("_row"))
        if "event_id" in events:
            identities = np.where(events["event_id"].is_null(), keys, stable_hash(events["event_id"]))
        else:
            events = events.with_columns(event_id=pl.lit(None, pl.String))
        path = self._folder / f"{len(self._paths)}.parquet"
        events.with_columns(_key=keys, _identity=identities).write_parquet(
            path, compression="lz4", statistics=False
        )
        self._paths.append(path)
        self._identities.append(identities)
        self._sums += fingerprint_part(keys)
        self.rows += events.height

    def distinct(self) -> Iterator[tuple[Distinct, float]]:
        """The rows with their final keys, in chunks, each with the share of all rows given so far."""
        repeats = self._repeats()
        for done, path in enumerate(self._paths, 1):
            events = _scan(path).drop("_identity").collect()
            own = repeats.filter(pl.col("_row").is_between(events["_row"][0], events["_row"][-1]))
            equal, copies = own.filter(pl.col("event_id").is_null()), own.drop_nulls("event_id")
            if len(equal):
                keys = keys_of_repeats(equal["_key"].to_numpy(), equal["occurrence"].to_numpy())
                places = events["_row"].search_sorted(equal["_row"])
                events = events.with_columns(events["_key"].clone().scatter(places, pl.Series(keys)))
            if len(copies):
                events = events.filter(~pl.col("_row").is_in(copies["_row"].implode()))
            yield Distinct(events.drop("_row"), copies.filter("differs")["event_id"]), done / len(self._paths)

    def _repeats(self) -> pl.DataFrame:
        """The rows that repeat an id, or the whole of a row without one.

        Of the copies of an id, the earliest is no repeat; its key breaks a tie, never its place in the file.
        """
        identities = np.concatenate(self._identities)
        self._identities = [identities]
        identities.sort()
        repeated = pl.Series(np.unique(identities[1:][identities[1:] == identities[:-1]])).implode()
        paths = self._paths if repeated.list.len().item() else self._paths[:1]
        columns = pl.concat(
            _scan(path).select("_identity", "event_id", "timestamp", "_key", "_row") for path in paths
        )
        same = ["_identity", "event_id"]
        return (
            columns.filter(pl.col("_identity").is_in(repeated))
            .sort("timestamp", "_key")
            .with_columns(
                occurrence=pl.int_range(pl.len(), dtype=pl.UInt64).over(same),
                differs=pl.col("_key") != pl.col("_key").first().over(same),
            )
            .filter(pl.col("occurrence") > 0)
            .collect()
        )


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)
