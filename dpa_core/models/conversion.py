"""The conversion model: each click is a negative, each conversion a positive with its click's features.

A conversion trains at its own time, but its home is its click's window, whose verdict it shares.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import polars as pl
from pydantic import Field

from dpa_core.chain.checks import Counted, ValidationSettings
from dpa_core.chain.steps import Marks, Position
from dpa_core.chain.stretches import MAX_EXAMPLES, Stretch
from dpa_core.clock import DAY, HOUR
from dpa_core.features.stored import StoredFeatures
from dpa_core.hashing import stable_hash
from dpa_core.models.advertisers import AdvertiserSettings
from dpa_core.models.attribution import Attribution
from dpa_core.models.borrowing import borrow_context
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.models.examples import Examples, due_in, learned_by
from dpa_core.models.exposure import Exposure
from dpa_core.models.lags import Lags, rows_of
from dpa_core.models.recipe import ModelSettings, Recipe
from dpa_core.models.snapshot import PRODUCT, Snapshot
from dpa_core.models.target_cpa import TargetCpaSettings, target_cpas, with_campaign_targets
from dpa_core.offset.settings import OffsetSettings, Rates
from dpa_core.store.events import Selection
from dpa_core.store.links import MAX_DELAY, MAX_SKEW, click_columns, scan_clicks

_WIDTH = 6 * HOUR
LONGEST_LAG = (MAX_DELAY + MAX_SKEW) // _WIDTH
_GOLDEN_TURN = pl.lit(0x9E3779B97F4A7C15, pl.UInt64)


class ConversionValidationSettings(ValidationSettings):
    baseline_days: int = Field(7, ge=1)
    rate_tolerance: float = Field(3, gt=1)


class ConversionOffsetSettings(OffsetSettings):
    max_step_size: float = Field(0.1, gt=0, le=3)
    """Tuning raises no step above this. Conversions come in lumps, and a larger step would chase them."""

    @property
    def highest_rates(self) -> Rates:
        steps = (min(max(self.max_step_size, start), 3) for start in (self.step_size, self.scalar_step_size))
        return Rates(next(steps), next(steps), super().highest_rates.l2)


class ConversionSettings(ModelSettings):
    user_features: tuple[str, ...] = ("ctr_campaign_top", "dpa_type_experiment_id", "page_section")
    evict_after_days: int = Field(60, ge=1)
    top_k: int = Field(1000, ge=1)
    """K: the snapshot holds this many products, those with most conversions."""
    min_conversions: int = Field(10, ge=1)
    """A product needs this many conversions to be in the snapshot."""
    look_back_days: int = Field(30, ge=1)
    """Conversions and spend are counted over this many days of data."""
    correct_delays: bool = True
    """Allow for conversions that have not come yet, in pCONV and in measured CPAs."""
    target_cpa: TargetCpaSettings = TargetCpaSettings()
    """For advertisers that give no target CPA."""
    offset: ConversionOffsetSettings = ConversionOffsetSettings()
    validation: ConversionValidationSettings = ConversionValidationSettings()


class Conversion(Recipe[ConversionSettings]):
    name = "conversion"
    width = _WIDTH
    kinds = ("clicks", "conversions")
    also_reads = ("impressions",)
    dpa_type = "conversion"

    @property
    def counted(self) -> Counted:
        linked = {"click_id", "_clicked_at"} & self.store.columns("conversions", self.batch)
        return Counted("clicks", "conversions", unlinked=not linked)

    @cached_property
    def columns(self) -> Collection[str]:
        """Not the conversions' own: a column that only they have would give the label away."""
        return click_columns(self.store, self.batch)

    @cached_property
    def attribution(self) -> Attribution:
        return Attribution(self.store, self.batch)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        purchases = ("pixel",) if self.attribution.knows_users else ()
        return tuple(dict.fromkeys([*super().inputs, *purchases]))

    @property
    def lead(self) -> int:
        """A report of an order hides the others, earlier ones too."""
        return self.attribution.reach

    @property
    def look_back(self) -> int:
        return max(super().look_back, MAX_DELAY + MAX_SKEW + self.settings.look_back_days * DAY)

    def arrivals(self, head: Marks, end: int) -> Iterator[pl.DataFrame]:
        before, start = Position(head.end, head), self._since(head)
        for clicks in self._clicks(self.logged_columns, start, end):
            clicks = clicks.filter(~learned_by(before, clicks) & ~clicks["_repeat"].to_numpy())
            yield clicks.with_columns(_trial=True, _positive=False)
        conversions = self._conversions([], start, end)
        yield conversions.filter(~learned_by(before, conversions)).with_columns(_trial=False, _positive=True)

    def lessons(self, stretches: Sequence[Stretch], state: Checkpoint) -> Iterator[Iterator[Examples]]:
        """Small days share one attribution, which reads a month of clicks."""
        columns = list(dict.fromkeys([*self._features(pl.DataFrame()).columns, *PRODUCT, "user_id"]))
        sizes = np.cumsum([stretch.lesson.trials for stretch in stretches]) // MAX_EXAMPLES
        for _, pairs in groupby(zip(sizes, stretches, strict=True), key=itemgetter(0)):
            together = [stretch for _, stretch in pairs]
            conversions = self._conversions(
                columns, min(map(self._start, together)), together[-1].after.marks.end
            )
            yield from (
                self._lesson(stretch, state, due_in(stretch, conversions), columns) for stretch in together
            )

    def snapshot(
        self, state: Checkpoint, position: Position, advertisers: Mapping[str, AdvertiserSettings]
    ) -> Snapshot:
        settings, results = self.settings, self._results(state, position)
        proven = results.group_by(PRODUCT).agg(pl.col("conversions").sum())
        proven = proven.filter(pl.col("conversions") >= settings.min_conversions)
        products = proven.join(self.offers().of(proven), on=PRODUCT)
        products = products.sort("conversions", *PRODUCT, descending=[True, False, False]).head(
            settings.top_k
        )
        given = {name: own.target_cpa for name, own in advertisers.items() if own.target_cpa}
        products = with_campaign_targets(products, target_cpas(results, given, settings.target_cpa))
        terms = ["campaign_id", "product_group_id", "bid_micros", "advertiser_target_cpa_micros"]
        table = products.select(*PRODUCT, "conversions", "target_cpa_micros", "target_cpa_basis", *terms)
        return Snapshot(self.name, state.model.scorer(), table)

    def _results(self, state: Checkpoint, position: Position) -> pl.DataFrame:
        """Products' `conversions` and advertisers' `spend_micros`, in parts, by `dpa_type`."""
        start = (position.newest_window or 0) + self.width - self.settings.look_back_days * DAY
        by = [*PRODUCT, "dpa_type"]
        conversions = self._conversions([*by, "user_id"], start, position.marks.end)
        conversions = conversions.filter(learned_by(position, conversions))
        conversions = borrow_context(self.store, self.batch, conversions, [*by, "user_id"])
        counts = conversions.group_by(by).agg(
            conversions=pl.len().cast(pl.Int64), spend_micros=pl.lit(0, pl.Int64)
        )
        return pl.concat([counts, self._spend(state, position, start)], how="diagonal")

    def _spend(self, state: Checkpoint, position: Position, start: int) -> pl.DataFrame:
        """What the conversions since `start` have cost, by advertiser and `dpa_type`.

        A click's cost counts by the share of its conversions that fall in that time. So yesterday's spend
        is not charged in full to the few that it has had yet, and earlier spend pays for its stragglers.
        """
        now, by = state.delays.last_step, ["advertiser_id", "dpa_type"]
        lags = state.lags or Lags(now + 1)
        advertisers, arrived = lags.advertisers(), state.delays.arrived_by(now, LONGEST_LAG, lags)
        if not self.settings.correct_delays:
            arrived = np.ones_like(arrived)
        slowest = int((arrived[0] < 1).sum())
        cost = pl.col("cost_micros").sum()
        parts = [
            clicks.filter(learned_by(position, clicks)).group_by(*by, "_window").agg(cost)
            for clicks in self._clicks(by, start - slowest * self.width, position.marks.end)
        ]
        if not parts:
            return pl.DataFrame()
        spend = pl.concat(parts).group_by(*by, "_window").agg(cost)  # whole, so that rounding ignores files
        rows, windows = rows_of(spend["advertiser_id"], advertisers), spend["_window"].to_numpy()
        by_now, before = (
            np.where(ages < 0, 0, arrived[rows, ages.clip(0, LONGEST_LAG)])
            for ages in (now - windows // self.width, (start - windows) // self.width - 1)
        )
        due = pl.col("cost_micros") * (by_now - before)
        return spend.select(*by, spend_micros=due.round().cast(pl.Int64))

    def _lesson(
        self, stretch: Stretch, state: Checkpoint, positives: pl.DataFrame, columns: list[str]
    ) -> Iterator[Examples]:
        """A huge step is read once per share of its examples' hashes."""
        self.evict(state, stretch)
        positives = borrow_context(self.store, self.batch, positives, columns)
        exposure = self._follow_delays(stretch, state, positives)
        earlier = self._clicks(columns, *exposure.span)
        rehearsed = exposure.rehearsals(
            chunk.filter(learned_by(stretch.after, chunk) & ~chunk["_repeat"].to_numpy()) for chunk in earlier
        )
        extra = [
            positives.with_columns(_label=True, _weight=pl.lit(1, pl.Float32), _count=1),
            *(chunk.with_columns(_label=False, _count=0) for chunk in rehearsed),
        ]
        shares = -(-stretch.lesson.trials // MAX_EXAMPLES) or 1
        for share in range(shares):
            parts = chain(extra, self._negatives(stretch, exposure, columns))
            events = _interleave(pl.concat(_share_of(part, columns, share, shares) for part in parts))
            yield Examples.of(self._features(events).of(events), events)

    def _follow_delays(self, stretch: Stretch, state: Checkpoint, positives: pl.DataFrame) -> Exposure:
        """They are measured even while the correction is off, so that it can be turned on at any time."""
        last_windows = pl.Series([step.marks.end // self.width - 1 for step in stretch.steps])
        positives = positives.select(
            "advertiser_id",
            "_step",
            window=pl.col("_clicked_at") // self.width,
            _lag=(pl.col("_time") - self.window_of("_clicked_at")) // self.width,
            learned=last_windows.gather(positives["_step"]),
        )
        lags = state.lags = state.lags or Lags(since=state.delays.last_step + 1)
        lags.add(positives.rename({"_lag": "lag"}))
        exposure = state.delays.follow(stretch, self.width, positives, LONGEST_LAG, once=False, own_lags=lags)
        lags.forget(state.delays.last_step, LONGEST_LAG)
        return exposure if self.settings.correct_delays else exposure.at_once()

    def _negatives(self, stretch: Stretch, exposure: Exposure, columns: list[str]) -> Iterator[pl.DataFrame]:
        for clicks in self._clicks(columns, self._start(stretch), stretch.after.marks.end):
            clicks = due_in(stretch, clicks.filter(~pl.col("_repeat")))
            yield clicks.with_columns(_label=False, _weight=exposure.weights(clicks), _count=1)

    def _features(self, events: pl.DataFrame) -> StoredFeatures:
        return StoredFeatures(self.store, self.batch, self.feature_names, lambda _: [events])

    def _start(self, stretch: Stretch) -> int:
        return min([self._since(stretch.before.marks), *stretch.released])

    def _since(self, head: Marks) -> int:
        """No example before this is new, even one that a newer batch has completed."""
        newer = Selection(self.batch, after_batch=head.batch)
        spans = [self.store.span(kind, newer) for kind in self.inputs]
        return min([head.end, *(span[0] - 2 * MAX_SKEW for span in spans if span)])

    def _clicks(self, columns: Collection[str], start: int, end: int) -> Iterator[pl.DataFrame]:
        for clicks in scan_clicks(self.store, columns, Selection(self.batch, start, end)):
            yield clicks.with_columns(_time="timestamp", _window=self.window_of("timestamp"))

    def _conversions(self, columns: Collection[str], start: int, end: int) -> pl.DataFrame:
        conversions = self.attribution.conversions(columns, start, end)
        return conversions.with_columns(_window=self.window_of("_home"))


def _share_of(events: pl.DataFrame, columns: list[str], share: int, shares: int) -> pl.DataFrame:
    """With a hash for their `_order`, and stamped with the time that their features are as of."""
    # Salted by the label, or a conversion that a click's row implies could sit beside that click.
    order = stable_hash(events["_label"], events["_key"].to_numpy())
    events = events.select(
        "_step", "_label", "_weight", "_count", *columns, timestamp="_seen_at", _order=pl.Series(order)
    )
    return events.filter(order % np.uint64(shares) == share)


def _interleave(events: pl.DataFrame) -> pl.DataFrame:
    """Spreads each product's and each advertiser's positives and negatives evenly over their step.

    A plain shuffle leaves runs of luck, and the published model would carry the last of them. Places a golden
    turn apart round a circle are evenly spread, and so is any run of them.
    """
    kind = ["_step", "_label", "_count"]
    place = pl.col("_order").sum() + pl.int_range(pl.len(), dtype=pl.UInt64) * _GOLDEN_TURN
    events = events.sort(*kind, *PRODUCT, "_order")
    return events.with_columns(_order=place.over(kind)).sort("_step", "_order", "_label", "_count")
