"""Scores for a request's candidates: what `Snapshot.score` gives for the rows that they would log."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial

import numpy as np
import polars as pl
from numba import njit

from dpa_core.features.logged import prepare, prepare_one, source_columns
from dpa_core.models.snapshot import Snapshot
from dpa_core.offset import kernel
from dpa_core.offset.factored import Factored
from dpa_core.offset.kernel import Doubles, Ints
from dpa_core.serving.candidates import Candidates
from dpa_core.serving.inventory import OFFER_COLUMNS, Inventory
from dpa_core.serving.keys import ABSENT, keys_of
from dpa_core.serving.offers import TYPE_NAMES
from dpa_core.serving.request import Profile
from dpa_core.serving.visit import NO_HISTORY, Visit, type_columns

Predict = Callable[[Candidates], Doubles]
"""One number for each candidate, and 0 for those that are dropped."""

_OF_PAIR = ("frequency", "recency")
_NO_WEIGHTS, _NO_ROWS = np.empty(0), np.empty(0, np.int32)
_SIEVE = 1024


class Predictor:
    def __init__(self, snapshot: Snapshot, inventory: Inventory, offers: Ints) -> None:
        """Only these offers may be asked about."""
        self._snapshot, self._inventory = snapshot, inventory
        features = snapshot.scorer.features
        self._columns = snapshot.columns
        self._factored: Factored | None = None
        if {*features.user} & {*OFFER_COLUMNS, *_OF_PAIR} or {*features.product} & {*_OF_PAIR}:
            return  # the user vector differs from product to product, or the product's from user to user
        own = [name for name in snapshot.features if name in OFFER_COLUMNS]
        described = inventory.describe(offers, own)
        self._factored = Factored(snapshot.scorer, described.with_columns(prepare(described, own)))
        self._places = np.zeros(len(inventory.offers.groups), np.int32)
        self._places[offers] = self._factored.places
        self._typed = {
            name: source_columns([name]) for name in snapshot.features if "dpa_type" in source_columns([name])
        }
        self._extra = lru_cache(1024)(partial(_extra_weight, self._factored))

    def context(self, visit: Visit) -> Hashable:
        """Visits with equal contexts get equal scores."""
        history = [tuple(getattr(visit.profile, name).items()) for name in _OF_PAIR if name in self._columns]
        return (*map(visit.columns.get, self._columns), *history)

    def for_visit(self, visit: Visit, dpa_types: tuple[str, ...] = TYPE_NAMES) -> Predict:
        """`dpa_types` is all of them, or the one that every candidate will have."""
        if self._factored is None:
            return partial(self._predict_rows, visit)
        factored, columns, typed = self._factored, visit.columns, self._typed
        values = [
            _for_types(name, dpa_types, visit.in_bucket, *map(columns.get, typed[name]))
            if name in typed
            else (prepare_one(columns, name),)
            for name in factored.asked
        ]
        users = factored.users(values, len(dpa_types) if typed else 1)
        frequencies, seen, recencies = self._history(factored, visit.profile)

        def predict(candidates: Candidates) -> Doubles:
            pairs = _pairs(candidates, self._places, users.logits, frequencies, seen, recencies)
            return self._snapshot.correct(kernel.score_pairs(users.vectors, factored.vectors, *pairs))

        return predict

    def _history(self, factored: Factored, profile: Profile) -> tuple[Doubles, Ints, Doubles]:
        """What frequency adds by campaign, and recency for some products, beyond the usual."""
        inventory, frequencies, seen, recencies = self._inventory, _NO_WEIGHTS, _NO_ROWS, _NO_WEIGHTS
        if profile.frequency and "frequency" in factored.asked:
            frequencies = np.zeros(len(inventory.campaigns) + 1)  # the last is for those that are gone
            for campaign, cell in profile.frequency.items():
                frequencies[inventory.campaign_numbers.get(campaign, ABSENT)] = self._extra("frequency", cell)
        if profile.recency and "recency" in factored.asked:
            seen = inventory.shelves.find(keys_of(profile.recency))
            recencies = np.array([self._extra("recency", cell) for cell in profile.recency.values()])
        return frequencies, seen, recencies

    def _predict_rows(self, visit: Visit, candidates: Candidates) -> Doubles:
        """For features that do not factor. It takes milliseconds."""
        live = np.flatnonzero(candidates["drops"] == 0)
        rows = self._inventory.describe(candidates["offer"][live], OFFER_COLUMNS)
        shared = {name: visit.columns.get(name) for name in (*self._columns, *_OF_PAIR)}
        rows = rows.with_columns(
            *(pl.lit(cell, pl.String).alias(name) for name, cell in shared.items() if name not in rows)
        )
        types = pl.Series(TYPE_NAMES).gather(candidates["dpa_type"][live])
        rows = rows.with_columns(types.alias(name) for name in type_columns(visit.in_bucket))
        for name, column in zip(_OF_PAIR, ("campaign_id", "product_id"), strict=True):
            own = getattr(visit.profile, name)
            cells = [own.get(key, shared[name]) for key in rows["advertiser_id", column].rows()]
            rows = rows.with_columns(pl.Series(name, cells, pl.String))
        scores = np.zeros(len(candidates))
        scores[live] = self._snapshot.score(rows)
        return scores


def _extra_weight(factored: Factored, name: str, cell: str) -> float:
    own, usual = (factored.weight(name, prepare_one(row, name)) for row in ({name: cell}, NO_HISTORY))
    return own - usual


@lru_cache(maxsize=1024)
def _for_types(
    name: str, dpa_types: tuple[str, ...], in_bucket: bool, *cells: str | None
) -> tuple[str | None, ...]:
    row = {column: cell for column, cell in zip(source_columns([name]), cells, strict=True) if cell}
    typed = type_columns(in_bucket)
    return tuple(prepare_one(row | dict.fromkeys(typed, dpa_type), name) for dpa_type in dpa_types)


@njit(cache=True)
def _pairs(
    candidates: Candidates,
    places: Ints,
    logits: Doubles,
    frequencies: Doubles,
    seen: Ints,
    recencies: Doubles,
) -> tuple[Ints, Ints, Doubles]:
    """Each one's user vector, its product vector (none if it is dropped) and the rest of its logit."""
    size = len(candidates)
    users, products, rest = np.zeros(size, np.int32), np.empty(size, np.int32), np.empty(size)
    for number, candidate in enumerate(candidates):  # alone in its loop, so that the cache misses overlap
        products[number] = places[candidate.offer] | -np.int32(candidate.drops != 0)
    perhaps_seen = np.zeros(_SIEVE, np.bool_)
    for product in seen:
        perhaps_seen[product % _SIEVE] = True
    for number, candidate in enumerate(candidates):
        users[number] = candidate.dpa_type if len(logits) > 1 else 0
        rest[number] = logits[users[number]] + (frequencies[candidate.campaign] if len(frequencies) else 0)
        if perhaps_seen[candidate.product % _SIEVE]:
            for at in range(len(seen)):
                rest[number] += recencies[at] * (seen[at] == candidate.product)
    return users, products, rest
