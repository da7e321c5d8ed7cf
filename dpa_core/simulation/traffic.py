"""The market's log of the days before dpa served, under a simple policy. It is quick to make in bulk."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dpa_core.campaigns.advertisers import DPA_TYPES
from dpa_core.clock import DAY
from dpa_core.simulation.draws import Draws, Floats, Integers
from dpa_core.simulation.rates import (
    LONGEST_CLICK_DELAY,
    LONGEST_CONVERSION_DELAY,
    click_rate,
    conversion_rate,
    fates,
)
from dpa_core.simulation.shopping import orders, sessions
from dpa_core.simulation.shops import PROSPECTING_BID
from dpa_core.simulation.visits import NO_TOPIC, Visits
from dpa_core.simulation.world import ID_PREFIX, World

SLOTS = 3
"""Impressions in each request of the log."""

_TYPES = {
    "retargeting": 0.35,
    "cross_sell": 0.05,
    "out_of_stock": 0.05,
    "search": 0.15,
    "location": 0.05,
    "conversion": 0.15,
    "trending": 0.2,
}
_RETARGETS_FOR = 10 * DAY
_PRODUCT = ("advertiser_id", "product_id")


@dataclass(frozen=True)
class Traffic:
    """Raw events as a user's log would give them, each frame in time order."""

    impressions: pl.DataFrame
    clicks: pl.DataFrame
    conversions: pl.DataFrame
    pixel: pl.DataFrame
    searches: pl.DataFrame

    def by_kind(self) -> dict[str, pl.DataFrame]:
        """An event's kind comes before the kinds that point to it."""
        return dict(vars(self))


class Market(World):
    """The world, with an earlier ad network in it. That wins every request, and tires nobody."""

    def traffic(
        self, start: int, end: int, impressions_per_hour: int, ads_until: int | None = None
    ) -> Traffic:
        """The events stamped in [start, end), in microseconds. They are the same however time is cut.

        From `ads_until` the network shows no more ads. Shopping goes on, as do late clicks and conversions.
        """
        per_hour, earliest = (
            impressions_per_hour / SLOTS,
            start - LONGEST_CLICK_DELAY - LONGEST_CONVERSION_DELAY,
        )
        visits = Visits.between(self, earliest, end if ads_until is None else min(end, ads_until), per_hour)
        slot = np.tile(np.arange(1, SLOTS + 1), len(visits))
        visits = visits[np.repeat(np.arange(len(visits)), SLOTS)]
        dpa_type, product = self._choose(visits, slot)
        ctr, cvr = click_rate(self, visits, product, slot), conversion_rate(self, visits, product)
        fate = fates(self, visits, product, ctr, cvr)

        retargets = pl.col("dpa_type").is_in(DPA_TYPES["retargeting"])
        goal = pl.when(retargets).then(pl.lit("retargeting")).otherwise(pl.lit("prospecting"))
        shown = pl.DataFrame({"serial": visits.serial, "slot": slot, "dpa_type": dpa_type}).with_columns(
            event_id=pl.format(f"{ID_PREFIX}{{}}-{{}}", "serial", "slot"),
            cost=(
                pl.Series(self.product["usual_bid"][product])
                * pl.when(retargets).then(1).otherwise(PROSPECTING_BID)
            ).round(2),
        )
        new, won = visits.time >= start, fate.converted
        impressions = pl.DataFrame(
            [
                pl.Series("time", visits.time[new]),
                *self.products[*_PRODUCT, "product_set_id", "category", "product_category"][product[new]],
                *visits[new].context(self),
                *shown.filter(new).drop("serial"),
            ]
        ).with_columns(
            campaign_id=pl.format("{}-{}", "advertiser_id", goal),
            product_group_id=pl.format("{}-{}", "product_set_id", goal),
        )
        clicks = shown.select("event_id", "cost", impression_id="event_id", time=pl.Series(fate.clicked_at))
        conversions, purchases = orders(
            self, shown["event_id"].filter(won), fate.converted_at[won], visits.person[won], product[won]
        )
        pixel, searches = sessions(self, start, end, per_hour)
        pixel = pl.concat([pixel, purchases], how="diagonal")
        kinds = impressions, clicks.filter(fate.clicked), conversions, pixel, searches
        return Traffic(*(_stamped(events, start, end) for events in kinds))

    def true_ctr(self, frame: pl.DataFrame) -> Floats:
        """The chance of a click before any fatigue, for rows with an impression's raw columns."""
        return click_rate(self, *self._pairs(frame), frame["slot"].cast(pl.Int64).to_numpy())

    def true_conversion_rate(self, frame: pl.DataFrame) -> Floats:
        """The chance that a click converts, for rows with its impression's raw columns."""
        return conversion_rate(self, *self._pairs(frame))

    def _pairs(self, frame: pl.DataFrame) -> tuple[Visits, Integers]:
        rows = frame.select(_PRODUCT).join(
            self.products.with_row_index(), _PRODUCT, "left", maintain_order="left"
        )
        return Visits.named(self, frame["request_id"]), rows["index"].cast(pl.Int64).to_numpy()

    def _choose(self, visits: Visits, slot: Integers) -> tuple[pl.Series, Integers]:
        """A type by lot, and a product: like what the person lately wanted, or on the topic, or popular."""
        draws, traits = Draws(self.seed, visits.serial).about(slot), self.product
        dpa_type, luck = draws.choice("dpa_type", _TYPES), draws.uniform("of the kind")
        wanted = self.wish(visits.person, visits.time - draws.below("wanted", _RETARGETS_FOR))
        searched = np.where(visits.topic == NO_TOPIC, wanted, visits.topic)
        product = draws.weighted("popular", traits["popularity"] * traits["advertised"])
        for name, choice in {
            "retargeting": wanted,
            "cross_sell": self.of_kind(traits["complement"][wanted], luck),
            "out_of_stock": self.of_kind(traits["kind"][wanted], luck),
            "search": self.of_kind(traits["kind"][searched], luck),
        }.items():
            product = np.where((dpa_type == name).to_numpy() & traits["advertised"][choice], choice, product)
        return dpa_type, product


def _stamped(events: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    time = pl.col("time")
    inside = events.filter(time.is_between(start, end, closed="left")).sort(time, "event_id")
    stamp = time.cast(pl.Datetime("us", "UTC")).alias("timestamp")
    return inside.select("event_id", stamp, pl.exclude("event_id", "time"))
