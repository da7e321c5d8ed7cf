"""Rows that repeat within one file: an id, or the whole of a row without one."""

import polars as pl

from dpa_core.feeds.duplicates import Distinct, without_their_items
from dpa_core.feeds.keys import keys_of_repeats
from dpa_core.feeds.staging import Piece, Staging, identities
from dpa_core.hashing import Hashes, among, in_both


def find_repeats(staging: Staging) -> dict[int, pl.DataFrame]:
    """By the number of their piece.

    Of the copies of an id, the earliest is no repeat; its key breaks a tie, never its place in the file.
    """
    hashes = staging.identities
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    copies = [
        _rows_with(piece, shared).with_columns(piece=number)
        for number, piece in enumerate(staging.pieces)
        if len(shared := in_both(piece.identities, repeated))
    ]
    if not copies:
        return {}
    same = ["identity", "event_id"]
    repeats = (
        pl.concat(copies)
        .sort("timestamp", "_key", maintain_order=True)
        .with_columns(
            occurrence=pl.int_range(pl.len(), dtype=pl.UInt64).over(same),
            differs=pl.col("_key") != pl.col("_key").first().over(same),
        )
        .filter(pl.col("occurrence") > 0)
    )
    return {own["piece"][0]: own for own in repeats.partition_by("piece")}


def without_repeats(events: pl.DataFrame, repeats: pl.DataFrame | None) -> Distinct:
    """Takes a whole piece. Equal rows get keys of their own, and copies of an id go."""
    if repeats is None:
        return Distinct(events, pl.Series(dtype=pl.String))
    equal, copies = repeats.filter(pl.col("event_id").is_null()), repeats.drop_nulls("event_id")
    if len(equal):
        keys = keys_of_repeats(equal["_key"].to_numpy(), equal["occurrence"].to_numpy())
        events = events.with_columns(events["_key"].clone().scatter(equal["_row"], pl.Series(keys)))
    differing = copies.filter("differs")
    if len(copies):
        row = pl.col("_row")
        events = without_their_items(events.with_row_index("_row"), row.is_in(differing["_row"].implode()))
        events = events.filter(~row.is_in(copies["_row"].implode())).drop("_row")
    return Distinct(events, differing["event_id"])


def _rows_with(piece: Piece, wanted: Hashes) -> pl.DataFrame:
    rows = piece.read(["timestamp", "_key"]).select("event_id", "timestamp", "_key").with_row_index("_row")
    hashes = identities(rows)
    return rows.with_columns(identity=hashes).filter(among(hashes, wanted))
