"""The click model: impressions, labelled by their clicks.

A click's home is its impression's window, and it falls due `click_wait_minutes` before its own time. If
that is in the impression's step, it is the impression's label. Otherwise it trains later, as a positive
together with the undoing of the negative, and `delays` keeps negatives in step with it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl
from pydantic import Field

from dpa_core.chain.checks import Counted
from dpa_core.chain.steps import Marks, Position
from dpa_core.chain.stretches import MAX_EXAMPLES, Stretch
from dpa_core.clock import MINUTE
from dpa_core.features.stored import StoredFeatures
from dpa_core.models.advertisers import AdvertiserSettings
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.models.delays import Delays
from dpa_core.models.examples import Examples, due_in, learned_by
from dpa_core.models.exposure import Exposure
from dpa_core.models.recipe import ModelSettings, Recipe
from dpa_core.models.snapshot import PRODUCT, Snapshot
from dpa_core.offset.settings import OffsetSettings
from dpa_core.read_ahead import read_ahead
from dpa_core.store.events import Selection
from dpa_core.store.links import MAX_SKEW, in_time
from dpa_core.store.sorting import sort_order

_LONGEST_LAG = 96
"""In windows. Slower clicks are too few to need negatives rehearsed beside them."""


class ClickOffsetSettings(OffsetSettings):
    own_vector_after: int = Field(1000, ge=0)


class ClickSettings(ModelSettings):
    user_features: tuple[str, ...] = (
        "techno_segments",
        "page_section",
        "dpa_type_experiment_id",
        "impression_history",
        "age",
        "user_clicked_category",
        "mobile_activity",
        "ctr_advertiser_top",
        "user_clicked_product_category",
    )
    product_features: tuple[str, ...] = ("advertiser_id", "product_set_id", "product_group_id", "product_id")
    similarity_features: tuple[str, ...] = ("frequency", "recency", "slot_device")
    click_wait_minutes: int = Field(15, ge=0)
    """How long after its end a window waits for its clicks. Slower ones train as corrections."""
    offset: ClickOffsetSettings = ClickOffsetSettings()


@dataclass(frozen=True)
class _Outline:
    """What a stretch learns, less its impressions, which stay on disk until their turn."""

    stretch: Stretch
    selections: list[Selection]
    prompt: pl.DataFrame
    """The `_key` and `shown_at` of the impressions that a click event labels."""
    afterthoughts: pl.DataFrame
    exposure: Exposure


class Click(Recipe[ClickSettings]):
    name = "click"
    width = 15 * MINUTE
    kinds = ("impressions",)
    also_reads = ("clicks",)
    counted = Counted("impressions", "clicks")

    @property
    def wait(self) -> int:
        return self.settings.click_wait_minutes * MINUTE

    def arrivals(self, head: Marks, end: int) -> Iterator[pl.DataFrame]:
        before = Position(head.end, head)
        selections = self.unlearned(before, end)
        for selection in selections:
            columns = self.store.with_gaps("impressions", self.logged_columns, selection)
            for chunk in self._impressions([*columns, "clicked"], [selection], ordered=False):
                yield chunk.with_columns(_trial=True, _positive="clicked")
        yield self._first_clicks(before, end, selections).with_columns(_trial=False, _positive=True)

    def lessons(self, stretches: Sequence[Stretch], state: Checkpoint) -> Iterator[Iterator[Examples]]:
        """Small days share one reading of their users' history, which is a month long for each."""
        sizes = np.cumsum([stretch.lesson.trials for stretch in stretches]) // MAX_EXAMPLES
        for _, pairs in groupby(zip(sizes, stretches, strict=True), key=itemgetter(0)):
            yield from self._sweep([stretch for _, stretch in pairs], state)

    def snapshot(
        self, state: Checkpoint, position: Position, advertisers: Mapping[str, AdvertiserSettings]
    ) -> Snapshot:
        """The table lists the products that have a vector of their own."""
        products = state.model.products().filter("own_vector").select(*PRODUCT, impressions="events")
        ranked = products.sort("impressions", *PRODUCT, descending=[True, False, False])
        return Snapshot(self.name, state.model.scorer(), ranked)

    def due_clicks(self, stretch: Stretch) -> pl.DataFrame:
        """The first click of each impression that the stretch learns one for, with its `_step` and `_lag`."""
        end = stretch.after.marks.end
        selections = self.unlearned(stretch.before, end, stretch.released)
        clicks = due_in(stretch, self._first_clicks(stretch.before, end, selections))
        return clicks.with_columns(_lag=(pl.col("_time") - pl.col("_window")) // self.width)

    def follow(self, delays: Delays, stretch: Stretch, lags: pl.DataFrame) -> Exposure:
        return delays.follow(stretch, self.width, lags, _LONGEST_LAG, once=True)

    def examples(
        self, stretch: Stretch, clicks: pl.DataFrame, exposure: Exposure, columns: list[str]
    ) -> Iterator[pl.DataFrame]:
        """What one stretch learns, before any feature is made."""
        outline = self._outline(stretch, clicks, exposure, columns)
        return _merge(self._labelled(outline, columns), outline.afterthoughts)

    def click_events(self, start: int, end: int) -> pl.DataFrame:
        clicks = self.store.read("clicks", ["impression_id", "_implied"], Selection(self.batch, start, end))
        return (
            clicks.filter(~pl.col("_implied"))
            .select("timestamp", "_batch", event_id="impression_id")
            .drop_nulls()
        )

    def clicks_start(self, head: Marks, unlearned: list[Selection]) -> int:
        """No earlier click is new, or names an impression that is."""
        spans = [self.store.span("impressions", selection) for selection in unlearned]
        spans.append(self.store.span("clicks", Selection(self.batch, after_batch=head.batch)))
        return min([head.end, *(span[0] - MAX_SKEW for span in spans if span)])

    def is_fresh(self, head: Marks) -> pl.Expr:
        """Of a click event: whether no step up to the head has seen it."""
        return (pl.col("timestamp") - self.wait >= head.end) | (pl.col("_batch") > head.batch)

    def _sweep(self, stretches: Sequence[Stretch], state: Checkpoint) -> Iterator[Iterator[Examples]]:
        """All are outlined first, since history must know every event that will ask about it."""

        def audience(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            for outline in outlines:
                yield outline.afterthoughts
                for selection in outline.selections:
                    yield from self.store.scan("impressions", columns, selection, ordered=False)

        features = StoredFeatures(self.store, self.batch, self.feature_names, audience)
        columns, delays = features.columns_among(self.columns), deepcopy(state.delays)
        outlines, delays_after = [], []
        for stretch in stretches:
            clicks = self.due_clicks(stretch)
            outlines.append(self._outline(stretch, clicks, self.follow(delays, stretch, clicks), columns))
            delays_after.append(deepcopy(delays))
        for outline, after in zip(outlines, delays_after, strict=True):
            self.evict(state, outline.stretch)
            state.delays = after
            merged = _merge(self._labelled(outline, columns), outline.afterthoughts)
            yield read_ahead(Examples.of(features.of(events), events) for events in merged)

    def _outline(
        self, stretch: Stretch, clicks: pl.DataFrame, exposure: Exposure, columns: list[str]
    ) -> _Outline:
        selections = self.unlearned(stretch.before, stretch.after.marks.end, stretch.released)
        shown_in = stretch.step_of(
            *(clicks[name].to_numpy() for name in ("shown_at", "shown_batch", "_window"))
        )
        is_prompt = clicks["_step"].to_numpy() == shown_in
        prompt = clicks["_key", "shown_at"].filter(is_prompt)
        afterthoughts = self._afterthoughts(stretch, clicks.filter(~is_prompt), exposure, columns)
        return _Outline(stretch, selections, prompt, afterthoughts, exposure)

    def _labelled(self, outline: _Outline, columns: list[str]) -> Iterator[pl.DataFrame]:
        for chunk in self._impressions([*columns, "clicked"], outline.selections, ordered=True):
            near = outline.prompt.filter(pl.col("shown_at").is_between(chunk["_time"][0], chunk["_time"][-1]))
            label = pl.col("clicked") | pl.col("_key").is_in(near["_key"].implode())
            chunk = due_in(outline.stretch, chunk).with_columns(_label=label, _count=1)
            weights = outline.exposure.weights(chunk)
            yield chunk.with_columns(_weight=pl.when("_label").then(1).otherwise(weights))

    def _impressions(
        self, columns: list[str], selections: list[Selection], ordered: bool
    ) -> Iterator[pl.DataFrame]:
        for selection in selections:
            for chunk in self.store.scan("impressions", columns, selection, ordered):
                yield chunk.with_columns(_time="timestamp", _window=self.window_of("timestamp"))

    def _first_clicks(self, before: Position, end: int, unlearned: list[Selection]) -> pl.DataFrame:
        """One row for each impression that a click event reaches for the first time before `end`."""
        start, fresh = self.clicks_start(before.marks, unlearned), self.is_fresh(before.marks)
        clicks = self.click_events(start, end + self.wait)
        searches = [(clicks.filter(fresh), Selection(self.batch, end=end))]
        searches += [(clicks.filter(~fresh), selection) for selection in unlearned]
        shown = pl.concat(
            self.store.find("impressions", some["event_id"].unique(), ["clicked"], where)
            for some, where in searches
        )
        shown = shown.filter(~pl.col("clicked")).unique("event_id")
        shown = shown.select("event_id", "_key", shown_at="timestamp", shown_batch="_batch")
        if shown.height and (earliest := int(shown["shown_at"].to_numpy().min()) - MAX_SKEW) < start:
            clicks = pl.concat([self.click_events(earliest, start), clicks])  # perhaps not their first

        clicks = clicks.join(shown, on="event_id").filter(in_time("timestamp", "shown_at"))
        clicks = clicks.with_columns(
            _time=pl.max_horizontal("shown_at", pl.col("timestamp") - self.wait),
            _batch=pl.max_horizontal("_batch", "shown_batch"),
            _window=self.window_of("shown_at"),
        )
        clicks = clicks.join(clicks.filter(learned_by(before, clicks)), on="event_id", how="anti")
        return clicks.sort("_time").unique("event_id", keep="first")

    def _afterthoughts(
        self, stretch: Stretch, slow: pl.DataFrame, exposure: Exposure, columns: list[str]
    ) -> pl.DataFrame:
        """Two rows per slow click, and the rehearsed negatives, each placed in its step by its hash."""
        shown = self.store.find("impressions", slow["event_id"], columns, Selection(self.batch))
        shown = shown.join(slow.select("event_id", "_step"), on="event_id")
        earlier = self._impressions(columns, [Selection(self.batch, *exposure.span)], ordered=False)
        rehearsed = exposure.rehearsals(chunk.filter(learned_by(stretch.after, chunk)) for chunk in earlier)
        parts = [
            shown.with_columns(_label=True, _weight=pl.lit(1, pl.Float32), _count=1),
            shown.with_columns(_label=False, _weight=pl.lit(-1, pl.Float32), _count=-1),
            *(chunk.with_columns(_label=False, _count=0) for chunk in rehearsed),
        ]
        rows = pl.concat(
            part.select("timestamp", "_step", "_key", "_label", "_weight", "_count", *columns)
            for part in parts
        )
        place = (
            pl.Series(exposure.ends[rows["_step"].to_numpy()])
            - 1
            - (pl.col("_key") % self.width).cast(pl.Int64)
        )
        return rows.with_columns(_time=place).sort("_time", "_key", maintain_order=True)


def _merge(chunks: Iterable[pl.DataFrame], extra: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Both in one order. Where they tie, they keep theirs."""
    for chunk in chunks:
        if chunk.is_empty():
            continue
        time, key = chunk["_time"][-1], chunk["_key"][-1]
        if reached := ((extra["_time"] < time) | ((extra["_time"] == time) & (extra["_key"] <= key))).sum():
            both = pl.concat([chunk[extra.columns], extra.head(int(reached))], rechunk=True)
            order = sort_order(both["_time"].to_numpy(), both["_key"].to_numpy(), np.arange(both.height))
            chunk, extra = both[order], extra.slice(int(reached))
        yield chunk
    if extra.height:
        yield extra
