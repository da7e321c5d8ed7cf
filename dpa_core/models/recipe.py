"""What a model must say about itself for the chain to plan, train and publish it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import ClassVar, Generic, Self, TypeVar

import polars as pl
from pydantic import Field, field_validator

from dpa_core import clock
from dpa_core.campaigns.advertisers import DpaType
from dpa_core.campaigns.offers import Offers
from dpa_core.catalog.described import DescribedEvents
from dpa_core.catalog.descriptions import CATEGORIES, HIERARCHY
from dpa_core.chain.checks import Counted, ValidationSettings
from dpa_core.chain.steps import Marks, Position
from dpa_core.chain.stretches import Stretch
from dpa_core.clock import DAY
from dpa_core.evaluation.gate import GateSettings
from dpa_core.features.history import HISTORY_FEATURES, LONGEST_SPAN
from dpa_core.features.logged import is_logged, source_columns
from dpa_core.features.stored import is_derivable
from dpa_core.models.advertisers import AdvertiserSettings
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.models.examples import Examples
from dpa_core.models.snapshot import Snapshot
from dpa_core.offset.settings import FeatureSet, OffsetSettings
from dpa_core.section import Section
from dpa_core.store.events import Selection
from dpa_core.store.links import MAX_DELAY, MAX_SKEW

OUTCOMES = {
    "clicked",
    "converted_at",
    "cost",
    "value",
    "action",
    "timestamp",
    "event_id",
    "impression_id",
    "click_id",
}


class ModelSettings(Section):
    user_features: tuple[str, ...] = ()
    """Built-in features or columns of your own. Any that the data cannot supply are left out."""
    product_features: tuple[str, ...] = ("advertiser_id", "product_set_id", "product_id")
    """The product's vector is the sum of these features' vectors."""
    similarity_features: tuple[str, ...] = ()
    """Features that add one weight per value to the score."""
    tune: bool = True
    """Adapt the learner's steps, `l2` and vector sizes as it trains. Those under `offset` are the start."""
    evict_after_days: int = Field(30, ge=1)
    """Forget a feature value that this many days of data have not had."""
    offset: OffsetSettings = OffsetSettings()
    """The learner."""
    validation: ValidationSettings = ValidationSettings()
    """When a window is held."""
    gate: GateSettings = GateSettings()
    """When a version is refused promotion."""

    @field_validator("user_features", "product_features", "similarity_features")
    @classmethod
    def _usable(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name in OUTCOMES or name.startswith("_") or name.endswith("_micros"):
                raise ValueError(f"{name} is an event's outcome or identity, and cannot be a feature")
            if names.count(name) > 1:
                raise ValueError(f"{name} is listed twice")
        return names

    @property
    def wanted_features(self) -> list[str]:
        """Whether or not the data can supply them."""
        return FeatureSet(self.user_features, self.product_features, self.similarity_features).names


S = TypeVar("S", bound=ModelSettings)


@dataclass(frozen=True)
class Recipe(ABC, Generic[S]):
    """One model, over the events stored up to one batch, as one version of the catalogs describes them."""

    name: ClassVar[str]
    width: ClassVar[int]
    """Of a window."""
    kinds: ClassVar[tuple[str, ...]]
    """Its examples are stamped with the times of these kinds of event."""
    also_reads: ClassVar[tuple[str, ...]]
    dpa_type: ClassVar[DpaType | None] = None
    """The type whose candidates its snapshot lists. Catalogs and campaigns then shape that list."""

    settings: S
    store: DescribedEvents
    batch: int
    revision: int
    """The store's, read before anything else of it."""

    @property
    @abstractmethod
    def counted(self) -> Counted: ...

    @abstractmethod
    def arrivals(self, head: Marks, end: int) -> Iterator[pl.DataFrame]:
        """The examples before `end` that are not under `head`.

        Each has `_time`, `_window`, `_trial` and `_positive`; a trial has the `logged_columns` too, but
        for any that is known to have no gap.
        """

    @abstractmethod
    def lessons(self, stretches: Sequence[Stretch], state: Checkpoint) -> Iterator[Iterator[Examples]]:
        """What each stretch learns, in order. Each is read to its end before the next is asked for."""

    @abstractmethod
    def snapshot(
        self, state: Checkpoint, position: Position, advertisers: Mapping[str, AdvertiserSettings]
    ) -> Snapshot: ...

    def as_logged(self) -> Self:
        """The model that it would be with no catalogs, campaigns or settings for pixels' ids."""
        return replace(self, store=self.store.as_logged())

    def offers(self) -> Offers:
        """A snapshot serves by the clock, until the next is due and perhaps a window late."""
        assert self.dpa_type is not None
        store, now = self.store, clock.now()
        return Offers(store.catalogs, store.catalog_version, self.dpa_type, now, now + 2 * self.width)

    @property
    def wait(self) -> int:
        """How long after its end, by the clock, a window is complete."""
        return 0

    @property
    def lead(self) -> int:
        """How much earlier than an event the examples can be that it has a say in, besides the `wait`."""
        return 0

    @property
    def meaning(self) -> list[object]:
        """All that a saved state is tied to. When any of it changes, the model is rebuilt."""
        return [asdict(self.features), self.settings.offset.structure(), self.wait]

    @property
    def look_back(self) -> int:
        """How much older than an example its inputs can be: the ad it points to, and that ad's history."""
        return MAX_DELAY + MAX_SKEW + LONGEST_SPAN

    @property
    def long_gap(self) -> int:
        return self.settings.evict_after_days * DAY

    @cached_property
    def columns(self) -> Collection[str]:
        """Those that its trials have."""
        return self.store.columns(self.kinds[0], self.batch)

    @cached_property
    def features(self) -> FeatureSet:
        """Those in the settings, less those that the data cannot supply."""
        settings = self.settings
        user, product, similarity = (
            tuple(name for name in names if self.supplies(name))
            for names in (settings.user_features, settings.product_features, settings.similarity_features)
        )
        return FeatureSet(user=user, product=product, similarity=similarity)

    @property
    def feature_names(self) -> list[str]:
        return self.features.names

    @property
    def unsupplied(self) -> list[str]:
        return [name for name in self.settings.wanted_features if name not in self.feature_names]

    @property
    def logged_columns(self) -> list[str]:
        return [column for column in source_columns(self.feature_names) if column in self.columns]

    def supplies(self, feature: str) -> bool:
        if is_logged(feature, self.columns):
            return True
        return "user_id" in self.columns and is_derivable(feature, self.store, self.batch)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """Every kind of event that its state depends on."""
        names = self.settings.wanted_features
        derived = [
            HISTORY_FEATURES[name] for name in names if name in HISTORY_FEATURES and "user_id" in self.columns
        ]
        return tuple(
            dict.fromkeys([*self.kinds, *self.also_reads, *(kind for each in derived for kind in each.needs)])
        )

    @property
    def reads_descriptions(self) -> bool:
        """Whether catalogs and campaigns have any say in what it learns."""
        derived = [HISTORY_FEATURES[name] for name in self.feature_names if name in HISTORY_FEATURES]
        needed = [column for each in derived for columns in each.needs.values() for column in columns]
        kinds = {*self.kinds, *(kind for each in derived for kind in each.needs)}
        mends_ids = "pixel" in kinds and bool(self.store.pixel_rules())
        return mends_ids or not {*CATEGORIES, *HIERARCHY}.isdisjoint([*self.feature_names, *needed])

    @cached_property
    def horizon(self) -> int:
        """Retention has deleted some of its inputs before this time; 0 if none."""
        return max(self.store.horizon(kind) or 0 for kind in self.inputs)

    def first_time(self) -> int | None:
        spans = [self.store.span(kind, Selection(self.batch)) for kind in self.kinds]
        return min((span[0] for span in spans if span), default=None)

    def evict(self, state: Checkpoint, stretch: Stretch) -> None:
        """Runs before a stretch. It depends on the day alone, so how a day is cut up does not matter."""
        days = self.settings.evict_after_days
        if stretch.day - (stretch.after.resumed_at or 0) // DAY >= days:
            state.evict(stretch.day - days)

    def unlearned(self, before: Position, end: int, released: Collection[int] = ()) -> list[Selection]:
        """Disjoint ranges, in time order, that hold all events yet to be learned."""
        head, selections, start = before.marks, [], None
        for window in sorted(released):
            selections += [
                Selection(self.batch, start, window, head.batch),
                Selection(self.batch, window, window + self.width),
            ]
            start = window + self.width
        return [
            *selections,
            Selection(self.batch, start, head.end, head.batch),
            Selection(self.batch, head.end, end),
        ]

    def window_of(self, time: str) -> pl.Expr:
        return pl.col(time) - pl.col(time) % self.width
