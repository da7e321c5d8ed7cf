"""The conversion model: each click is a negative, each conversion a positive with its click's features."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain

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
from dpa_core.models.attribution import borrow_context
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.models.examples import Examples, due_in, learned_by
from dpa_core.models.recipe import ModelSettings, Recipe
from dpa_core.models.snapshot import PRODUCT, Snapshot
from dpa_core.models.target_cpa import TargetCpaSettings, target_cpas
from dpa_core.store.events import Selection
from dpa_core.store.links import MAX_SKEW, click_columns, scan_clicks, scan_conversions


class ConversionValidationSettings(ValidationSettings):
    baseline_days: int = Field(7, ge=1)
    rate_tolerance: float = Field(3, gt=1)


class ConversionSettings(ModelSettings):
    user_features: tuple[str, ...] = ("ctr_campaign_top", "dpa_type_experiment_id", "page_section")
    evict_after_days: int = Field(60, ge=1)
    top_k: int = Field(1000, ge=1)
    """K: the snapshot holds this many products, those with most conversions."""
    min_conversions: int = Field(10, ge=1)
    """A product needs this many conversions to be in the snapshot."""
    look_back_days: int = Field(30, ge=1)
    """Conversions and spend are counted over this many days of data."""
    target_cpa: TargetCpaSettings = TargetCpaSettings()
    """For advertisers that give no target CPA."""
    validation: ConversionValidationSettings = ConversionValidationSettings()


class Conversion(Recipe[ConversionSettings]):
    name = "conversion"
    width = 6 * HOUR
    kinds = ("clicks", "conversions")
    also_reads = ("impressions",)
    counted = Counted("clicks", "conversions", delayed=True)

    @cached_property
    def columns(self) -> Collection[str]:
        """Not the conversions' own: a column that only they have would give the label away."""
        return click_columns(self.store, self.batch)

    def arrivals(self, head: Marks, end: int) -> Iterator[pl.DataFrame]:
        before = Position(head.end, head)
        for chunk in self._events(self.logged_columns, self._since(head), end):
            chunk = chunk.filter(~learned_by(before, chunk) & ~chunk["repeat"].to_numpy())
            yield chunk.with_columns(_trial=~pl.col("_label"), _positive="_label")

    def lessons(self, stretches: Sequence[Stretch], state: Checkpoint) -> Iterator[Iterator[Examples]]:
        return (self._lesson(stretch, state) for stretch in stretches)

    def wishes(self, advertisers: Mapping[str, AdvertiserSettings]) -> Mapping[str, Decimal]:
        return {name: own.target_cpa for name, own in advertisers.items() if own.target_cpa}

    def snapshot(
        self, state: Checkpoint, position: Position, advertisers: Mapping[str, AdvertiserSettings]
    ) -> Snapshot:
        end = (position.newest_window or 0) + self.width
        by = [*PRODUCT, "dpa_type"]
        sums = {
            "conversions": pl.col("_label").sum().cast(pl.Int64),
            "spend_micros": pl.col("cost_micros").sum(),
        }
        results = pl.concat(
            chunk.filter(learned_by(position, chunk)).group_by(by).agg(**sums)
            for chunk in self._events(by, end - self.settings.look_back_days * DAY, end)
        )
        products = (
            results.group_by(PRODUCT)
            .agg(pl.col("conversions").sum())
            .filter(pl.col("conversions") >= self.settings.min_conversions)
            .sort("conversions", *PRODUCT, descending=[True, False, False])
            .head(self.settings.top_k)
        )
        targets = target_cpas(results, self.wishes(advertisers), self.settings.target_cpa)
        products = products.join(targets, on="advertiser_id", maintain_order="left")
        return Snapshot(self.name, state.model.scorer(), products)

    def _lesson(self, stretch: Stretch, state: Checkpoint) -> Iterator[Examples]:
        """A step's examples are shuffled by their hash. A huge step is read once per share of the hashes."""
        self.evict(state, stretch)
        start = min([self._since(stretch.before.marks), *stretch.released])
        shares = -(-stretch.lesson.trials // MAX_EXAMPLES) or 1
        for share in range(shares):
            yield self._examples(stretch, start, share, shares)

    def _examples(self, stretch: Stretch, start: int, share: int, shares: int) -> Examples:
        features = StoredFeatures(self.store, self.batch, self.feature_names, lambda: [events])
        columns = list(dict.fromkeys([*features.columns, *PRODUCT, "user_id"]))
        parts = []
        for chunk in self._events(columns, start, stretch.after.marks.end):
            chunk = due_in(stretch, chunk.filter(~pl.col("repeat")))
            # Salted by the label, or a conversion that a click's row implies could sit beside that click.
            order = stable_hash(chunk["_label"], chunk["_key"].to_numpy())
            parts.append(
                chunk.with_columns(_order=pl.Series(order)).filter(order % np.uint64(shares) == share)
            )
        events = borrow_context(self.store, self.batch, pl.concat(parts), columns)
        events = events.sort("_step", "_order").with_columns(timestamp="seen_at", _weight=1)
        return Examples.of(features.of(events), events)

    def _since(self, head: Marks) -> int:
        """No example before this is new, even one that a newer batch has completed."""
        newer = Selection(self.batch, after_batch=head.batch)
        spans = [self.store.span(kind, newer) for kind in ("impressions", *self.kinds)]
        return min([head.end, *(span[0] - 2 * MAX_SKEW for span in spans if span)])

    def _events(self, columns: Collection[str], start: int, end: int) -> Iterator[pl.DataFrame]:
        """At least one chunk, so that a range whose events were all erased is no special case."""
        selection = Selection(self.batch, start, end)
        nothing = self.store.read("clicks", [*columns, "cost_micros"], Selection(0))
        shared = ["timestamp", "_key", "_batch", "seen_at", *columns]
        place = {"_time": pl.col("timestamp"), "_window": self.window_of("timestamp")}
        for clicks in chain(
            [nothing.with_columns(seen_at="timestamp", repeat=False)],
            scan_clicks(self.store, columns, selection),
        ):
            yield clicks.select(*shared, "cost_micros", "repeat", _label=False, **place)
        for conversions in scan_conversions(self.store, columns, selection):
            yield conversions.select(
                *shared, cost_micros=pl.lit(None, pl.Int64), repeat=False, _label=True, **place
            )
