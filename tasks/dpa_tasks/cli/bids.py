"""`dpa bids`."""

import sys
from dataclasses import fields
from datetime import datetime
from typing import Annotated

import typer

from dpa_core import clock
from dpa_tasks.cli.options import Home, time_option


def bids(
    advertiser: Annotated[str | None, typer.Option(help="Only this advertiser.")] = None,
    since: Annotated[datetime | None, time_option("Print every change from then on.")] = None,
    adjust: Annotated[
        bool, typer.Option("--adjust", help="First move those that are due, as the dpa_bids DAG does.")
    ] = False,
    home: Home = None,
) -> None:
    """Print the bid modifiers of broad campaigns, with what they rest on, as CSV."""
    import polars as pl

    from dpa_core.broad_audience.adjusting import adjust_bids
    from dpa_core.feeds.export import without_formulas
    from dpa_core.models.snapshot import with_decimal_money
    from dpa_core.store.bids import BidChange, BidLog
    from dpa_core.workspace import Workspace

    workspace = Workspace.open(home)
    if adjust:
        adjust_bids(workspace, clock.now())
    log = BidLog(workspace.database)
    if since:
        changes = log.since(clock.to_micros(since), advertiser_id=advertiser)
    else:
        changes = [
            each for _, each in sorted(log.in_force().items()) if advertiser in (None, each.advertiser_id)
        ]
    rows = [vars(change) | {"time": clock.iso(change.time)} for change in changes]
    table = pl.DataFrame(rows, [field.name for field in fields(BidChange)], infer_schema_length=None)
    table = table.with_columns(
        pl.col("previous", "modifier", "estimate", "pace").cast(pl.Float64).round_sig_figs(4),
        pl.selectors.ends_with("_micros").cast(pl.Int64),
    )
    sys.stdout.write(without_formulas(with_decimal_money(table)).write_csv())
