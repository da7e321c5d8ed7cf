"""Judging a staged catalog feed against the live catalog, by the exact counts of both."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.comparing import Totals
from dpa_core.catalog.loading import Staged
from dpa_core.catalog.products import can_be_served
from dpa_core.catalog.updating import Unconfirmed
from dpa_core.chain.checks import Limit
from dpa_tasks.validation.data_docs import Row, write_data_docs
from dpa_tasks.validation.suite import Findings, run_suite

MIN_PRODUCTS = 20
"""A smaller shop may well change or sell out its whole range in a day."""

_NEARLY_ALL = 0.9
_WATCHED = ("description", "brand", "category", "product_category", "item_group_id")


@dataclass
class CatalogValidation:
    """The `check` of one load."""

    catalogs: Catalogs
    confirm: bool
    _judged: tuple[str, list[Row], Findings] | None = None

    def __call__(self, feed: Staged) -> None:
        live, totals = self.catalogs.live(), feed.totals
        limits = [
            tuple(_limits(each, self.catalogs.products(live[each.advertiser]), feed.partial))
            if each.before >= MIN_PRODUCTS
            else _for_any_feed(each)
            for each in totals
        ]
        findings = run_suite("catalog", limits)
        rows = list(map(Row, (each.advertiser for each in totals), limits, findings.faults))
        self._judged = feed.source, rows, findings
        if (
            faults := [f"{row.name} has {fault}" for row in rows for fault in row.faults]
        ) and not self.confirm:
            raise Unconfirmed(f"{feed.source} is refused: {'; '.join(faults)}. Nothing was changed.")

    def publish(self, outcome: str) -> str:
        """Writes the Data Docs, if the load got as far as validation, and names them after the outcome."""
        if self._judged is None:
            return outcome
        files, (source, rows, findings) = self.catalogs.files, self._judged
        page = write_data_docs(files, "catalog", "catalog.j2", rows, findings, source=source, outcome=outcome)
        return f"{outcome} The Data Docs are in {files.locate(page)}."


def _for_any_feed(feed: Totals) -> tuple[Limit, ...]:
    return (Limit("products", "min", feed.after, 1, "is the export empty?"),)


def _limits(feed: Totals, live: pl.LazyFrame, partial: bool) -> Iterator[Limit]:
    """Each is a way in which an export breaks and still loads, with about the usual number of rows."""
    yield from _for_any_feed(feed)
    most = int(_NEARLY_ALL * feed.before)
    yield Limit("products removed", "max", feed.removed, most, "have the ids changed?")
    currencies = live.select(pl.col("currency").drop_nulls().unique()).collect(engine="streaming").to_series()
    if len(currencies):
        foreign = sum(count for name, count in feed.currencies.items() if name not in currencies)
        yield Limit("prices in a new currency", "max", foreign, feed.before // 2, "another country's feed?")
    if partial:
        return  # its counts are of the changed rows alone
    counts = live.select(can_be_served().sum().alias("servable"), pl.col(_WATCHED).count())
    usual = counts.collect(engine="streaming").row(0, named=True)
    if usual["servable"] >= MIN_PRODUCTS:
        fewest = usual["servable"] // 10
        yield Limit("products to serve", "min", feed.servable, fewest, "is the stock export broken?")
    for column in _WATCHED:
        if usual[column] > most:
            allowed = int(_NEARLY_ALL * feed.accepted)
            yield Limit(f"products without {column}", "max", feed.missing[column], allowed, "was it renamed?")
