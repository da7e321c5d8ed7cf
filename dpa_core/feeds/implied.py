"""Events that other events stand for: an impression's click, and a click's conversion."""

from collections.abc import Iterator

import polars as pl

from dpa_core.feeds.keys import keys_of_implied

_ISO = "%Y-%m-%dT%H:%M:%S%.fZ"


def with_implied(kind: str, events: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Stored events, and then those that they imply, if any, each with its kind."""
    own_id = pl.col("event_id") if "event_id" in events else pl.lit(None, pl.String)
    yield kind, events
    if kind == "impressions" and "clicked" in events and events["clicked"].any():
        yield "clicks", _implied(events.filter("clicked").with_columns(impression_id=own_id))
    if kind == "clicks" and "converted_at" in events and events["converted_at"].count():
        conversions = events.drop_nulls("converted_at").with_columns(
            timestamp=pl.col("converted_at").str.to_datetime(_ISO, time_unit="us").dt.epoch("us"),
            _clicked_at="timestamp",
            click_id=own_id,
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
    return pl.col(column).cast(pl.Datetime("us")).dt.strftime(_ISO)


def _implied(events: pl.DataFrame) -> pl.DataFrame:
    return events.with_columns(_key=keys_of_implied(events["_key"].to_numpy()), _implied=True)
