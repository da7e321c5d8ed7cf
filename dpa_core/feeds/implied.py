"""Events that other events stand for: an impression's click, and a click's conversion."""

from collections.abc import Iterator

import polars as pl

from dpa_core.feeds.keys import keys_of_implied


def with_implied(kind: str, events: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """The events as they are stored, and then those that they imply, each with its kind."""
    own_id = pl.col("event_id") if "event_id" in events else pl.lit(None, pl.String)
    yield kind, with_times_as_text(kind, events)
    if kind == "impressions" and "clicked" in events:
        yield "clicks", _implied(events.filter("clicked").with_columns(impression_id=own_id))
    if kind == "clicks" and "converted_at" in events:
        conversions = events.drop_nulls("converted_at").with_columns(
            timestamp="converted_at", _clicked_at="timestamp", click_id=own_id
        )
        yield (
            "conversions",
            _implied(conversions.drop("event_id", "converted_at", "cost_micros", strict=False)),
        )


def with_times_as_text(kind: str, events: pl.DataFrame) -> pl.DataFrame:
    if kind != "clicks" or "converted_at" not in events:
        return events
    return events.with_columns(iso_text("converted_at"))


def iso_text(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Datetime("us")).dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")


def _implied(events: pl.DataFrame) -> pl.DataFrame:
    return events.with_columns(_key=keys_of_implied(events["_key"].to_numpy()), _implied=True)
