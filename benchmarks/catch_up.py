"""Six weeks of small windows in one `dpa run click`, beside the same simulated events in one window."""

import polars as pl
import typer

from benchmarks.measuring import Cost, dpa, scratch_workspace
from benchmarks.paper_shape import START
from dpa_core.clock import MINUTE
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.simulation.traffic import Market, Traffic

_WINDOW = 15 * MINUTE


def main(windows: int = 4032, per_window: int = 250) -> None:
    traffic = Market(opens_at=START).traffic(START, START + windows * _WINDOW, 4 * per_window)
    spread, single = _run(traffic, 1), _run(traffic, windows)
    allowed = 3 * single.seconds + 0.02 * windows
    print(
        f"\n{traffic.impressions.height:,} simulated impressions, with separate clicks and derived history\n"
        f"In one window: {single.seconds:.1f} s, peak {single.gibibytes:.2f} GiB\n"
        f"In {windows:,} windows: {spread.seconds:.1f} s, peak {spread.gibibytes:.2f} GiB, "
        f"{spread.seconds / single.seconds:.1f} times as long\n"
        f"3 times one window, plus 20 ms a window: {allowed:.1f} s"
    )


def _run(traffic: Traffic, squeeze: int) -> Cost:
    time = START + (pl.col("timestamp").dt.epoch("us") - START) // squeeze
    with scratch_workspace() as workspace:
        for kind, events in traffic.by_kind().items():
            ingest_frame(workspace.events, kind, events.with_columns(timestamp=time))
        cost = dpa(workspace, "run", "click")
        head = workspace.ledger("click").head()
        assert head is not None and head.events == traffic.impressions.height
    return cost


if __name__ == "__main__":
    typer.run(main)
