"""The hidden state of the market. It is a function of the seed and the time, whatever ads are shown."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from dpa_core.clock import DAY, HOUR
from dpa_core.simulation.draws import Draws, Flags, Floats, Integers
from dpa_core.simulation.population import make_people, make_products

ID_PREFIX = "sim-"
"""Starts every simulated event's id."""

_HOUR_SHIFT = 32  # a serial number is the hour in its high bits and the place in that hour in its low bits
_WISH_LASTS, _CONSIDERED = 4 * DAY, 6
_TREND_CYCLE, _TREND_WIDTH, _TRENDY, _TREND_PEAK = 28 * DAY, 2.5 * DAY, 0.25, 6
_STOCK_DAYS, _SOLD_OUT = 3, 0.06


class World:
    """`products` counts all advertisers' products. Nothing happens before `opens_at` (microseconds).

    The last advertisers are newcomers, with no ad history: one for each of `newcomers_at`, when its pixel
    starts. A lone advertiser is never one.
    """

    def __init__(
        self,
        seed: int = 0,
        advertisers: int = 6,
        products: int = 120,
        users: int = 20_000,
        opens_at: int = 0,
        newcomers_at: Sequence[int] = (0,),
    ) -> None:
        self.seed, self.opens_at, self.advertisers = seed, opens_at, advertisers
        newcomers_at = newcomers_at[: advertisers - 1]
        established = advertisers - len(newcomers_at)
        self.people = make_people(seed, users)
        self.products = make_products(seed, advertisers, products).with_columns(
            advertised=pl.col("shop") < established,
            pixel_from=pl.lit(pl.Series([0] * established + [*newcomers_at])).gather("shop"),
        )
        self.person, self.product = _traits(self.people), _traits(self.products)
        """The numeric columns, as arrays."""

        draws = Draws(seed, np.arange(products))
        self._trend_peaks = _TREND_PEAK * draws.chance("trendy", _TRENDY)
        self._trend_times = draws.below("trend", _TREND_CYCLE)
        self._stock_days = draws.below("delivery day", _STOCK_DAYS)
        self._by_kind = np.argsort(self.product["kind"], kind="stable")
        self._demand = np.append(0, np.cumsum(self.product["popularity"][self._by_kind]))

    def taste(self, person: Integers, product: Integers) -> Floats:
        """How well a product suits a person, from near 0 to near 2."""
        years_off = self.person["years"][person] - self.product["ideal_age"][product]
        by_gender = 1 + self.person["side"][person] * self.product["female_lean"][product]
        return np.asarray((0.2 + 0.8 * np.exp(-((years_off / 14) ** 2))) * by_gender)

    def vogue(self, product: Integers, time: Integers) -> Floats:
        """1, but for the products that rise and fade over a week or so."""
        from_peak = (time - self._trend_times[product]) % _TREND_CYCLE - _TREND_CYCLE / 2
        return np.asarray(1 + self._trend_peaks[product] * np.exp(-((from_peak / _TREND_WIDTH) ** 2)))

    def in_stock(self, product: Integers, time: Integers | int) -> Flags:
        """Stock changes at midnight."""
        spell = (time // DAY + self._stock_days[product]) // _STOCK_DAYS
        return ~Draws(self.seed, product).about(spell).chance("sold out", _SOLD_OUT)

    def wish(self, person: Integers, time: Integers) -> Integers:
        """The product that each has in mind for a few days: of a few popular ones, by taste and vogue."""
        draws = Draws(self.seed, person)
        offset = draws.below("wish offset", _WISH_LASTS)
        spell = (time + offset) // _WISH_LASTS
        since, draws = spell * _WISH_LASTS - offset, draws.about(spell)
        wish, soonest = np.zeros_like(person), np.full(len(person), np.inf)
        for turn in range(_CONSIDERED):
            # An exponential race: each comes first with a chance in proportion to its pull.
            product = draws.weighted(f"considered {turn}", self.product["popularity"])
            pull = self.taste(person, product) ** 2 * self.vogue(product, since)
            finish = -np.log(draws.uniform(f"race {turn}")) / pull
            wish, soonest = np.where(finish < soonest, product, wish), np.minimum(finish, soonest)
        return wish

    def of_kind(self, kind: Integers, luck: Floats) -> Integers:
        """A product of each kind, by popularity."""
        kinds = self.product["kind"][self._by_kind]
        low, high = (
            self._demand[kinds.searchsorted(np.arange(kinds[-1] + 1) + step)][kind] for step in (0, 1)
        )
        return np.asarray(self._by_kind[self._demand.searchsorted(low + luck * (high - low)) - 1])

    def words(self, product: Integers, draws: Draws) -> pl.Series:
        """What people call products of that kind, which is mostly not what the titles do."""
        words = pl.concat([self.products["product_category"], self.products["everyday_word"]])
        return words.gather(product + self.products.height * draws.chance("everyday word", 0.6))

    def arrivals(self, start: int, end: int, per_hour: float, purpose: str) -> Integers:
        """The serial numbers of the events in [start, end), in time order. Evenings are busiest."""
        start = max(start, self.opens_at)
        hours = np.arange(start // HOUR, -(-end // HOUR))
        expected = per_hour * (1 + 0.25 * np.cos((hours % 24 - 19) * np.pi / 12))
        counts = (expected + Draws(self.seed, hours).uniform(f"{purpose} count")).astype(np.int64)
        place = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        serials = np.repeat(hours, counts) << _HOUR_SHIFT | place
        times = self.times(serials, purpose)
        inside = (start <= times) & (times < end)
        return np.asarray(serials[inside][np.argsort(times[inside], kind="stable")])

    def times(self, serials: Integers, purpose: str) -> Integers:
        return (serials >> _HOUR_SHIFT) * HOUR + Draws(self.seed, serials).below(f"{purpose} time", HOUR)


def _traits(frame: pl.DataFrame) -> dict[str, np.ndarray]:
    return {column.name: column.to_numpy() for column in frame if column.dtype != pl.String}
