"""Stored events, read with what the catalogs and campaigns of their time say of their products."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from dpa_core.campaigns.placements import PLACE, unpack_placements
from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.descriptions import CATEGORIES, HIERARCHY, Descriptions, Layer
from dpa_core.catalog.eras import Era, first_differences, read_eras
from dpa_core.catalog.pixel_ids import PixelIdSettings, to_catalog_ids
from dpa_core.distinct import first_of_each
from dpa_core.hashing import hash_columns
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.row_groups import schema_for

_PRODUCT = ["advertiser_id", "product_id"]
_ROWS_IN_MEMORY = 500_000
"""More descriptions than this are searched on disk, for each chunk of events."""


class DescribedEvents(EventStore):
    """Reads fill in the sets, groups and categories that events lack, and give pixels the catalogs' ids."""

    def __init__(self, catalogs: Catalogs, version: int, advertisers: Mapping[str, PixelIdSettings]) -> None:
        super().__init__(catalogs.editions.database, catalogs.files)
        self.catalogs = catalogs
        self.catalog_version = version
        self._pixels = {name: own for name, own in advertisers.items() if own.pixel_rule}
        self._descriptions = Descriptions(catalogs)
        self._columns: dict[tuple[str, int, int], set[str]] = {}

    def as_logged(self) -> Self:
        return type(self)(self.catalogs, 0, {})

    def pixel_rules(self) -> dict[str, object]:
        """All that decides past pixel events' ids, by advertiser: its settings and its first catalog."""
        return {
            name: [own.pixel_rule, self._eras[name][0].catalog.number if name in self._eras else None]
            for name, own in self._pixels.items()
        }

    def first_catalogs(self) -> dict[str, int]:
        """By advertiser, the version that also describes its earlier events."""
        return {name: eras[0].catalog.number for name, eras in self._eras.items()}

    def redescribed_since(self, version: int) -> dict[str, int]:
        """By advertiser, the time from which that catalog version described its events otherwise."""
        if version == self.catalog_version:
            return {}
        return first_differences(read_eras(self.catalogs.editions, version), self._eras)

    def columns(self, kind: str, batch: int) -> set[str]:
        """Remembered, as a run asks often and the ad server adds a batch every minute."""
        key = kind, batch, self.revision()
        if (stored := self._columns.get(key)) is None:
            stored = self._columns[key] = super().columns(kind, batch)
        return stored | self._filled if "product_id" in stored else set(stored)

    def scan(
        self, kind: str, columns: Iterable[str], selection: Selection, ordered: bool = True
    ) -> Iterator[pl.DataFrame]:
        asked = schema_for(columns).names()
        chunks = super().scan(kind, [*asked, *self._clues(kind, asked)], selection, ordered)
        return (self._describe(kind, chunk, asked) for chunk in chunks)

    def find(
        self, kind: str, event_ids: pl.Series, columns: Iterable[str], selection: Selection
    ) -> pl.DataFrame:
        asked = schema_for(["event_id", "_implied", *columns]).names()
        found = super().find(kind, event_ids, [*asked, *self._clues(kind, asked)], selection)
        return self._describe(kind, found, asked)

    @cached_property
    def _eras(self) -> dict[str, list[Era]]:
        return read_eras(self.catalogs.editions, self.catalog_version) if self.catalog_version else {}

    @cached_property
    def _layers(self) -> dict[str, list[Layer]]:
        return self._descriptions.reconcile(self._eras) if self._eras else {}

    @cached_property
    def _filled(self) -> set[str]:
        return {name for layers in self._layers.values() for layer in layers for name in layer.filled}

    @cached_property
    def _small_history(self) -> pl.DataFrame | None:
        layers = [layer for own in self._layers.values() for layer in own]
        is_small = sum(layer.rows or 0 for layer in layers) <= _ROWS_IN_MEMORY
        return self._descriptions.scan(layers).collect() if is_small else None

    def _history(self, advertisers: Collection[str]) -> pl.LazyFrame:
        if self._small_history is not None:
            return self._small_history.lazy().filter(pl.col("advertiser_id").is_in(list(advertisers)))
        return self._descriptions.scan(
            [layer for name in advertisers for layer in self._layers.get(name, [])]
        )

    def _fillable(self, asked: Collection[str]) -> list[str]:
        return [name for name in (*HIERARCHY, *CATEGORIES) if name in asked and name in self._filled]

    def _clues(self, kind: str, asked: Collection[str]) -> list[str]:
        """The other columns that describing takes."""
        if fillable := self._fillable(asked):
            return [*_PRODUCT, *(PLACE if set(fillable) & set(HIERARCHY) else ())]
        return _PRODUCT if kind == "pixel" and self._pixels and "product_id" in asked else []

    def _describe(self, kind: str, events: pl.DataFrame, asked: list[str]) -> pl.DataFrame:
        if not self._clues(kind, asked):
            return events
        if kind == "pixel" and self._pixels:
            events = to_catalog_ids(events, self._pixels, lambda name: self._history([name]))
        if lacking := [name for name in self._fillable(asked) if events[name].has_nulls()]:
            events = self._fill(events, self._clues(kind, lacking), lacking)
        return events.select(asked)

    def _fill(self, events: pl.DataFrame, clues: list[str], lacking: list[str]) -> pl.DataFrame:
        """Events that have the same clues, between the same changes of the facts, are described once."""
        hashes = hash_columns(events, clues)
        asking = events["timestamp", *clues].rechunk()
        products = asking[_PRODUCT][first_of_each(hashes)[0]].drop_nulls()
        history = self._history(products["advertiser_id"].unique().to_list())
        history = history.join(products.lazy(), on=_PRODUCT, how="semi", maintain_order="left")
        facts = history.select(*_PRODUCT, "since", *CATEGORIES, "placements").collect(engine="streaming")
        if facts.is_empty():
            return events
        changes = np.unique(facts["since"]).searchsorted(events["timestamp"].to_numpy(), "right")
        firsts, own_case = first_of_each(hashes + changes.view(np.uint64))
        cases = asking[firsts]
        rows = _in_force(cases, facts)
        supplied = facts.select(CATEGORIES)[rows]
        if set(lacking) & set(HIERARCHY):
            supplied = supplied.hstack(_closest_places(cases, facts["placements"], rows))
        supplied = supplied[lacking].rechunk()[own_case]
        return events.with_columns(events[name].fill_null(supplied[name]) for name in lacking)


def _in_force(events: pl.DataFrame, facts: pl.DataFrame) -> pl.Series:
    """Each event's row of the facts, or null."""
    facts = facts.select(*_PRODUCT, "since").with_row_index("fact").sort("since", maintain_order=True)
    asking = events.select(*_PRODUCT, "timestamp").with_row_index("event").sort("timestamp")
    found = asking.join_asof(
        facts, left_on="timestamp", right_on="since", by=_PRODUCT, check_sortedness=False
    )
    return found.sort("event")["fact"]


def _closest_places(events: pl.DataFrame, placements: pl.Series, rows: pl.Series) -> pl.DataFrame:
    """A product may be in several campaigns: the group, campaign or set that an event names picks one."""
    packed = placements.to_frame().with_columns(code=pl.col("placements").rank("dense"))
    cases = events.select(pl.col(PLACE).name.prefix("own_"), code=packed["code"].gather(rows))
    options = cases.unique().join(unpack_placements(packed.unique()).with_row_index("order"), on="code")
    agreement = [pl.col(name) == pl.col(f"own_{name}") for name in ("product_group_id", *PLACE[::2])]
    best = options.sort(*(~agrees.fill_null(False) for agrees in agreement), "order")
    best = best.unique(cases.columns, keep="first")
    return cases.join(best, cases.columns, "left", nulls_equal=True, maintain_order="left").select(HIERARCHY)
