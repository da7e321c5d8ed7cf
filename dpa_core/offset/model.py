"""An OFFSET model in training."""

import copy
import io
import math
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from dpa_core.errors import DpaError
from dpa_core.offset import kernel
from dpa_core.offset.archive import Archive, read_archive, write_archive
from dpa_core.offset.cells import Cells, stack, take
from dpa_core.offset.dictionary import NONE, Entries
from dpa_core.offset.encoding import ADVERTISER, PRODUCT, UNSCOPED, Encoding, blocks
from dpa_core.offset.events import Batch
from dpa_core.offset.kernel import Doubles, Floats, Ints, Numbers
from dpa_core.offset.layout import Side, lay_out
from dpa_core.offset.learner import Learner
from dpa_core.offset.missing import fill_missing_rows
from dpa_core.offset.parameters import Parameters, feature_seeds
from dpa_core.offset.scorer import Scorer
from dpa_core.offset.settings import FeatureSet, OffsetSettings, Rates
from dpa_core.offset.spans import WORD, spans_in
from dpa_core.offset.tally import tally
from dpa_core.offset.tuning import Tuner


class Vectors(NamedTuple):
    """One for each event."""

    entries: Ints
    rows: Ints


class OffsetModel:
    """Learns a stream of events, one at a time. How the stream is cut into calls changes nothing."""

    def __init__(self, features: FeatureSet, settings: OffsetSettings, tune: bool = False) -> None:
        self.features = features
        self._settings = settings
        self._encoding = Encoding(features, settings.own_vector_after > 0)
        self._feature_seeds = feature_seeds(self._encoding, settings.seed)
        self._parameters = Parameters.empty(lay_out(features, settings.pair_size, settings.solo_size))
        self._newcomers: list[Entries] = []  # encoded, and still without their first vectors
        self._outcomes = np.zeros(2)
        self._tuner = Tuner.of(self._parameters, settings) if tune else None
        self._oldest_day = -math.inf  # no value was last seen before this
        self._scorer: Scorer | None = None  # kept until the state changes

    @property
    def settings(self) -> OffsetSettings:
        """May be replaced between calls, by settings of the same structure. Other rates restart tuning."""
        return self._settings

    @settings.setter
    def settings(self, settings: OffsetSettings) -> None:
        _require_structure(self._settings.structure(), settings)
        self._settings, self._scorer = settings, None
        if self._tuner and self._tuner.start != settings.rates:
            self._tuner = Tuner.of(self._parameters, settings)

    @property
    def encoding(self) -> Encoding:
        return self._encoding

    @property
    def tune(self) -> bool:
        """Turned off, the rates go back to those of the settings, and the sizes stay as they are."""
        return self._tuner is not None

    @tune.setter
    def tune(self, tune: bool) -> None:
        self._tuner = (self._tuner or Tuner.of(self._parameters, self.settings)) if tune else None

    def rates(self, events_ago: int = 0) -> Rates:
        """Those in use now, or at some point since the model was made or loaded."""
        return self._tuner.rates_before(events_ago) if self._tuner else self.settings.rates

    def learn(
        self, frame: pl.DataFrame, labels: ArrayLike, weights: ArrayLike | None = None, day: int = 0
    ) -> Floats:
        """Each row's probability, scored just before the row was learned.

        Labels are in [0, 1]. A negative weight takes an event back. `day` is the data's day number.
        """
        labels, weights = _checked(labels, weights, frame.height)
        scores = np.empty(frame.height, np.float32)

        def train(block: slice, batch: Batch, entries: Entries) -> None:
            scores[block] = self._train(batch, entries)

        with ThreadPoolExecutor(1, "dpa-kernel") as thread:  # it learns a block while the next is encoded
            training: Future[None] | None = None
            for block in blocks(frame.height):
                part = frame.slice(block.start, block.stop - block.start)
                batch = self._encode(part, labels[block], weights[block], day)
                if training:
                    training.result()
                self._furnish()
                training = thread.submit(train, block, batch, self._parameters.dictionary.entries)
        if training:
            training.result()
        return scores

    def learn_pairs(
        self,
        users: pl.DataFrame,
        products: pl.DataFrame,
        user_index: ArrayLike,
        product_index: ArrayLike,
        labels: ArrayLike,
        day: int = 0,
    ) -> Floats:
        """`learn`, where event i is `users[user_index[i]]` beside `products[product_index[i]]`."""
        user_index, product_index = np.asarray(user_index), np.asarray(product_index)
        if user_index.shape != product_index.shape:
            raise DpaError(f"There are {user_index.size} user indices and {product_index.size} of products.")
        labels, weights = _checked(labels, None, len(user_index))
        scores = np.empty(len(labels), np.float32)
        if not len(labels):
            return scores
        users, user_places = _referenced(users, user_index)
        products, product_places = _referenced(products, product_index)
        from_users = self._encoding.from_users(users)
        columns = self._look_up([users if is_user else products for is_user in from_users])
        for block in blocks(len(labels)):
            user, product = user_places[user_index[block]], product_places[product_index[block]]
            pairs = [take(cells, user if from_users[at] else product) for at, cells in enumerate(columns)]
            batch = self._admit(pairs, labels[block], weights[block], day)
            self._furnish()
            scores[block] = self.train(batch)
        return scores

    def encode(
        self, frame: pl.DataFrame, labels: ArrayLike, weights: ArrayLike | None = None, day: int = 0
    ) -> Batch:
        """The first half of `learn`. Train on batches in their order, and before any eviction."""
        labels, weights = _checked(labels, weights, frame.height)
        batch = self._encode(frame, labels, weights, day)
        self._furnish()
        return batch

    def train(self, batch: Batch) -> Floats:
        """The second half of `learn`: the kernel alone."""
        return self._train(batch, self._parameters.dictionary.entries)

    def evict(self, before_day: int) -> int:
        """Forgets the values last seen before that day, and says how many there were."""
        if before_day <= self._oldest_day:
            return 0
        self._oldest_day = before_day
        stale = self._parameters.dictionary.entries["last_seen"] < before_day
        if stale.any():
            (self._parameters, self._tuner), self._scorer = self._select(~stale), None
        return int(stale.sum())

    def is_finite(self) -> bool:
        """False once training has diverged."""
        arrays: list[NDArray[np.floating]] = [self._outcomes, *(self._parameters.rows(side) for side in Side)]
        return all(np.isfinite([array.min(initial=0), array.max(initial=0)]).all() for array in arrays)

    def products(self) -> pl.DataFrame:
        """Every known product, by id, with its net weight of events and whether it has its own vector."""
        entries, texts = self._parameters.dictionary.entries, self._parameters.dictionary.texts()
        named = entries["end"] > entries["begin"]
        numbers = np.flatnonzero((entries["feature"] == self._encoding.product) & named)
        found = entries[numbers]
        return pl.DataFrame(
            {
                ADVERTISER: texts.gather(pl.Series(found["scope"]).replace(NONE, None)).replace("", None),
                PRODUCT: texts.gather(numbers),
                "events": found["events"].round().astype(np.int64),
                "own_vector": ~self._on_default_vector(found),
            }
        ).sort(ADVERTISER, PRODUCT)

    def scorer(self) -> Scorer:
        """A copy for scoring, without the optimiser's state."""
        if self._scorer is None:
            keep = ~self._on_default_vector(self._parameters.dictionary.entries)
            parameters = self._parameters.select(keep, self._encoding, accumulators=False)
            base = kernel.base_logit(self._outcomes, self.settings.prior)
            fill_missing_rows(parameters, self._encoding, rarer_rate=1 / (1 + math.exp(abs(base))))
            archive = Archive(self.features, self.settings.structure(), parameters, np.array([base]))
            self._scorer = Scorer(archive)
        return self._scorer

    def state(self) -> Archive:
        """Its own numbers and no copy, for a merge to change."""
        self._scorer = None
        return Archive(
            self.features, self.settings.structure(), self._parameters, self._outcomes, self._tuner
        )

    def adopt(self, rates: Rates, evidence: float) -> None:
        """Ends a trial that was run elsewhere, and that this model has won at those rates."""
        assert self._tuner is not None
        parameters, self._scorer = self._parameters, None
        self._tuner.rates, self._tuner.experience = rates, self._tuner.experience + evidence
        rearrange = partial(
            parameters.rearrange, parameters.dictionary.entries, self._encoding, self.settings
        )
        self._tuner.resize(parameters.layout, self.settings, rearrange)

    def enrol(self, entries: Entries, text: NDArray[np.uint8]) -> Ints:
        """This model's entry for each of another dictionary's. A new one gets its first vector."""
        dictionary, found = self._parameters.dictionary, np.empty(len(entries), np.int32)
        known, text = len(dictionary), np.append(text, np.zeros(WORD, np.uint8))
        for number in self._encoding.scopes_first():
            if len(own := np.flatnonzero(entries["feature"] == number)):
                scopes = found[entries["scope"][own]] if self._encoding.features[number].scoped else UNSCOPED
                spans = spans_in(text, entries["begin"][own], entries["end"][own])
                found[own] = dictionary.look_up(number, scopes, spans, add=True)
        self._welcome(known)
        self._furnish()
        return found

    def save(self, file: BinaryIO) -> None:
        """Equal states give equal bytes."""
        parameters, tuner = self._select(np.ones(len(self._parameters.dictionary), np.bool_))
        archive = Archive(self.features, self.settings.structure(), parameters, self._outcomes, tuner)
        write_archive(file, "model", archive)

    @classmethod
    def load(cls, file: BinaryIO, settings: OffsetSettings) -> Self:
        """Goes on under `settings`, whose structure must be the saved one. It tunes if it did before."""
        archive = read_archive(file, "model")
        _require_structure(archive.structure, settings)
        model = cls(archive.features, settings)
        model._parameters, model._outcomes = archive.parameters, archive.base
        model._tuner, model.settings = archive.tuner, settings
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go through the saved form, so they are compact, aligned and writable."""
        file = io.BytesIO()
        self.save(file)
        file.seek(0)
        return type(self).load, (file, self.settings)

    def _train(self, batch: Batch, entries: Entries) -> Floats:
        """Another thread may be adding to the dictionary, so `entries` is a view from before it began."""
        self._scorer = None
        parameters, settings = self._parameters, self.settings
        if self._tuner:
            rearrange = partial(parameters.rearrange, entries, self._encoding, settings)
            return self._tuner.train(parameters, self._outcomes, settings, batch, rearrange)
        learner = Learner(settings.rates, parameters.tables, self._outcomes)
        return learner.train(parameters.layout, settings, batch)

    def _select(self, keep: NDArray[np.bool_]) -> tuple[Parameters, Tuner | None]:
        tuner = copy.copy(self._tuner)
        if tuner and tuner.trial:
            tuner.trial = tuner.trial.renumbered(self._parameters.selected_rows(keep, self._encoding))
        return self._parameters.select(keep, self._encoding), tuner

    def _encode(self, frame: pl.DataFrame, labels: Doubles, weights: Doubles, day: int) -> Batch:
        """It touches no table, so the kernel may be running. `_furnish` must follow."""
        return self._admit(self._look_up([frame] * len(self._encoding.features)), labels, weights, day)

    def _look_up(self, frames: list[pl.DataFrame]) -> list[Cells]:
        """Each feature's cells of entries."""
        known = len(self._parameters.dictionary)
        columns = self._encoding.look_up(self._parameters.dictionary, frames, add=True)
        self._welcome(known)
        return columns

    def _welcome(self, known: int) -> None:
        """Gives seeds and row numbers to the entries after the `known` ones."""
        parameters, encoding = self._parameters, self._encoding
        if len(new := parameters.dictionary.entries[known:]):
            parameters.seed_entries(known, self._feature_seeds)
            sides, has_row = encoding.sides[new["feature"]], ~self._on_default_vector(new)
            for side in Side:
                parameters.assign_rows(side, known + np.flatnonzero(has_row & (sides == side)))
            self._newcomers.append(new[has_row])

    def _furnish(self) -> None:
        """Makes the rows that encoding has assigned."""
        self._parameters.make_room()
        while self._newcomers:
            self._parameters.draw_rows(self._newcomers.pop(), self._encoding, self.settings)

    def _admit(self, columns: list[Cells], labels: Doubles, weights: Doubles, day: int) -> Batch:
        """Counts the events, and decides which rows each one trains."""
        self._oldest_day = min(self._oldest_day, day)
        entries = self._parameters.dictionary.entries
        before = np.empty(len(labels))
        rows = [
            tally(entries, cells, weights, day, before if number == self._encoding.product else before[:0])
            for number, cells in enumerate(columns)
        ]
        graduations: Ints = np.empty((0, 3), np.int32)
        if self._encoding.has_defaults and (product := self._encoding.product) is not None:
            defaults = Vectors(columns[-1].values, rows.pop())
            products = Vectors(columns[product].values, rows[product])
            rows[product], graduations = self._own_or_default(products, defaults, before, weights)
        cells = [Cells(columns[at].starts, values) for at, values in enumerate(rows)]
        return Batch(stack(cells, len(labels), self._parameters.layout), labels, weights, graduations, day)

    def _own_or_default(
        self, products: Vectors, defaults: Vectors, before: Doubles, weights: Doubles
    ) -> tuple[Ints, Ints]:
        """The row that each event trains for its product, and the batch's graduations."""
        entries, threshold = self._parameters.dictionary.entries, self.settings.own_vector_after
        young = before < threshold
        events = np.flatnonzero(young & (before + weights >= threshold))
        graduates = np.unique(products.entries[events])
        self._parameters.assign_rows(Side.PRODUCT, graduates[entries["row"][graduates] == NONE])
        own = products.rows
        grown = np.flatnonzero((own == NONE) & (np.maximum(before, before + weights) >= threshold))
        own[grown] = entries["row"][products.entries[grown]]
        graduations = np.column_stack([events, defaults.rows[events], own[events]]).astype(np.int32)
        return np.where(young, defaults.rows, own), graduations

    def _on_default_vector(self, entries: Entries) -> NDArray[np.bool_]:
        is_product = (entries["feature"] == self._encoding.product) & self._encoding.has_defaults
        return np.asarray(is_product & (entries["events"] < self.settings.own_vector_after))


def _require_structure(structure: dict[str, int], settings: OffsetSettings) -> None:
    changes = [
        f"{name} was {structure[name]} and is now {value}"
        for name, value in settings.structure().items()
        if structure[name] != value
    ]
    if changes:
        raise DpaError(
            f"The trained model does not fit these settings: {', '.join(changes)}. "
            "Change them back, or train from the start."
        )


def _checked(labels: ArrayLike, weights: ArrayLike | None, height: int) -> tuple[Doubles, Doubles]:
    labels = np.require(labels, np.float64, ["C", "W"])
    weights = np.ones(height) if weights is None else np.require(weights, np.float64, ["C", "W"])
    if labels.shape != (height,) or weights.shape != (height,):
        raise DpaError(
            f"{height} events need one label and one weight each, but the labels have the shape "
            f"{labels.shape} and the weights {weights.shape}."
        )
    if len(bad := np.flatnonzero(~((labels >= 0) & (labels <= 1)))):
        raise DpaError(f"The label of row {bad[0]} is {labels[bad[0]]}. Labels must be from 0 to 1.")
    if len(bad := np.flatnonzero(~np.isfinite(weights))):
        raise DpaError(f"The weight of row {bad[0]} is {weights[bad[0]]}. Weights must be finite.")
    return labels, weights


def _referenced(frame: pl.DataFrame, index: NDArray[np.integer]) -> tuple[pl.DataFrame, Numbers]:
    """The rows that `index` refers to, and each original row's place among them."""
    if index.min() < 0 or index.max() >= frame.height:
        raise DpaError(
            f"Indices from {index.min()} to {index.max()} do not fit a frame of {frame.height} rows."
        )
    used = np.zeros(frame.height, np.bool_)
    used[index] = True
    return frame.filter(pl.Series(used)), np.cumsum(used) - 1
