"""Features for conversions that name no click.

Such a conversion seldom has the context that clicks have. Left so, "context missing" would predict a
conversion, and every real context would predict none. So it borrows what it lacks from a click.
"""

from collections.abc import Sequence

import polars as pl

from dpa_core.clock import DAY
from dpa_core.models.snapshot import PRODUCT
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.links import MAX_DELAY, scan_clicks

_LENDERS = (
    (["user_id", *PRODUCT], pl.col("timestamp")),
    # Any click on the product in the day before. Conversions stamped alike must not all pick the same one.
    (PRODUCT, pl.col("timestamp") - (pl.col("_key") % DAY).cast(pl.Int64)),
    (PRODUCT, pl.col("timestamp")),
)
"""Best first: the columns that the click must share, and the time that it is the last click before."""


def borrow_context(
    store: EventStore, batch: int, events: pl.DataFrame, columns: Sequence[str]
) -> pl.DataFrame:
    """Fills in the events that have no `seen_at`. Each takes its lender's user and time, for history."""
    alone = events.filter(pl.col("seen_at").is_null()).with_row_index("_row")
    if alone.is_empty():
        return events
    times = alone["timestamp"].to_numpy()
    selection = Selection(batch, int(times.min()) - MAX_DELAY, int(times.max()) + 1)
    lent = alone.select(
        "_row", "seen_at", *columns, _rank=pl.lit(len(_LENDERS)), _clicked=pl.lit(0, pl.Int64)
    ).clear()
    for clicks in scan_clicks(store, columns, selection):
        clicks = clicks.select("seen_at", *columns, _clicked="timestamp")
        offers = [_offers(alone, clicks, rank).select(lent.columns) for rank in range(len(_LENDERS))]
        lent = pl.concat([*offers, lent]).sort(
            "_rank", "_clicked", descending=[False, True], maintain_order=True
        )
        lent = lent.unique("_row", keep="first")
    filled = alone.join(lent, on="_row", how="left", suffix=":lent").with_columns(
        *(pl.coalesce(name, f"{name}:lent") for name in columns if name != "user_id"),
        user_id=pl.coalesce("user_id:lent", "user_id"),
        seen_at=pl.coalesce("seen_at:lent", "timestamp"),
    )
    return pl.concat([events.filter(pl.col("seen_at").is_not_null()), filled.select(events.columns)])


def _offers(conversions: pl.DataFrame, clicks: pl.DataFrame, rank: int) -> pl.DataFrame:
    by, time = _LENDERS[rank]
    asking = (
        conversions.select("_row", *by, _converted="timestamp", _before=time).drop_nulls().sort("_before")
    )
    offers = asking.join_asof(clicks, left_on="_before", right_on="_clicked", by=by, check_sortedness=False)
    return offers.filter(pl.col("_converted") - pl.col("_clicked") <= MAX_DELAY).with_columns(
        _rank=pl.lit(rank)
    )
