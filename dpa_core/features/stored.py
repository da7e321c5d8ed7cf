"""Features for stored events: those that the log supplies, and those derived from users' history."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import polars as pl

from dpa_core.features.audience import Audience, History
from dpa_core.features.history import HISTORY_FEATURES, QUERY_COLUMNS, fill
from dpa_core.features.logged import prepare, source_columns
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.links import MAX_SKEW, click_columns, scan_clicks


def is_derivable(feature: str, store: EventStore, batch: int) -> bool:
    return feature in HISTORY_FEATURES and all(
        set(needed) <= (click_columns(store, batch) if kind == "clicks" else store.columns(kind, batch))
        for kind, needed in HISTORY_FEATURES[feature].needs.items()
    )


def past_events(
    store: EventStore, kind: str, columns: Collection[str], selection: Selection
) -> Iterable[pl.DataFrame]:
    """Events as users' history counts them."""
    if kind != "clicks":
        return store.scan(kind, list(columns), selection, ordered=False)
    # A click stamped before its impression must not become that impression's own past.
    early = replace(selection, start=selection.start and selection.start - MAX_SKEW)
    return (
        clicks.filter(~pl.col("_repeat")).with_columns(timestamp=pl.max_horizontal("timestamp", "_seen_at"))
        for clicks in scan_clicks(store, columns, early)
    )


class StoredFeatures:
    """Features for one sweep of events. History is read once, only if needed, and only for their users."""

    def __init__(self, store: EventStore, batch: int, features: Collection[str], audience: Audience) -> None:
        self._features = features
        self.derived = [name for name in features if is_derivable(name, store, batch)]
        self._history = History(
            lambda kind, columns, start, end: past_events(store, kind, columns, Selection(batch, start, end)),
            audience,
            [HISTORY_FEATURES[name] for name in self.derived],
        )

    @property
    def columns(self) -> list[str]:
        """What to read with the events."""
        return list(
            dict.fromkeys([*source_columns(self._features), *(QUERY_COLUMNS if self.derived else ())])
        )

    def columns_among(self, stored: Collection[str]) -> list[str]:
        """Fewer, for events that can only have the `stored` columns: even an empty one is slow to sort."""
        return [name for name in self.columns if name in (*stored, "user_id")]

    def of(self, events: pl.DataFrame) -> pl.DataFrame:
        return prepare(fill(self._history, events, self.derived), self._features)
