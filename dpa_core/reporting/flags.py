"""What a reader must know before trusting the figures."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from dpa_core.clock import iso
from dpa_core.reporting.reading import Reading
from dpa_core.reporting.tallies import Sums, Tallies
from dpa_core.store.events import Selection
from dpa_core.training.holds import list_windows
from dpa_core.workspace import Workspace


@dataclass(frozen=True)
class Flag:
    kind: str
    """A fixed name, for scripts."""
    text: str
    warning: bool = False
    """Whether figures may be wrong because of it."""


def gaps_in_the_log(reading: Reading, tallies: Tallies) -> Iterator[Flag]:
    whole = Sums.of(tallies.days)
    impressions, clicks, unpriced = (int(x.sum()) for x in (whole.impressions, whole.clicks, whole.unpriced))
    if anonymous := whole.anonymous.sum():
        yield Flag(
            "no_user_ids",
            f"{anonymous:,} of {impressions + clicks:,} impressions and clicks have no user_id. Each of "
            "their requests counts as a user, so the intervals are too narrow if the same people come back.",
            warning=bool(2 * anonymous > impressions + clicks),
        )
    if unpriced:
        text = f"{unpriced:,} of {clicks:,} clicks have no cost, and add nothing to spend."
        yield Flag("unpriced_clicks", text, warning=unpriced < clicks)
    targets = {"clicks": "an impression", "conversions": "a click"}
    for (kind, target), count in zip(targets.items(), reading.unjoined(), strict=True):
        if count:
            text = f"{count:,} {kind} point to {target} that is not stored or is too old, and are left out."
            yield Flag(f"unjoined_{kind}", text, warning=True)
    for column, table in (("bucket", tallies.days), ("dpa_type", tallies.types)):
        yield from _unplaced(column, table)


def held_windows(workspace: Workspace, period: Selection) -> Iterator[Flag]:
    """Validation keeps a bot's clicks from the models, and nothing keeps them from a report."""
    held = [
        window.start
        for model in ("click", "conversion")
        for window in list_windows(workspace, model)
        if window.state != "accepted"
        and (period.start is None or period.start < window.end)
        and (period.end is None or window.start < period.end)
    ]
    if held:
        text = (
            f"Events that failed validation are counted here, the first of them from {iso(min(held))}. "
            "`dpa held list` shows their windows, and `dpa retract` takes out a bad file."
        )
        yield Flag("held_windows", text, warning=True)


def _unplaced(column: str, table: pl.DataFrame) -> Iterator[Flag]:
    """Clicks or conversions that lack a column, where all that comes before them has it."""
    lacking = table.filter(pl.col(column) == "")
    for kind, earlier, pointer in (
        ("clicks", "impressions", "an impression_id"),
        ("conversions", "clicks", "a click_id or a user_id"),
    ):
        count, has_none = lacking[kind].sum(), not table.filter(pl.col(column) != "")[kind].sum()
        if (
            count
            and table[earlier].sum() > lacking[earlier].sum()
            and (has_none or not lacking[earlier].sum())
        ):
            yield Flag(
                f"{kind}_without_{column}",
                f"{count:,} {kind} have no {column}, and count in none. Give them {pointer}, or that column.",
                warning=True,
            )
