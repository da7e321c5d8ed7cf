"""A model's stand-in on one partition, and what it has learned there. merging.py puts those together."""

from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from dpa_core.offset.dictionary import NONE, Entries
from dpa_core.offset.events import Batch
from dpa_core.offset.kernel import Doubles, Floats, Ints, Tables
from dpa_core.offset.layout import Side
from dpa_core.offset.learner import Learner
from dpa_core.offset.model import OffsetModel, Vectors
from dpa_core.offset.settings import OffsetSettings, Rates

_UNUSED = np.iinfo(np.int32).min


@dataclass(frozen=True)
class Progress:
    """Only the values that its events used, so its size does not grow with the model."""

    entries: Entries
    """Their `events` and `traffic` are this partition's alone."""
    text: NDArray[np.uint8]
    tables: Tables
    """Their rows, as the partition left them."""
    defaults: Ints
    """For each product without a vector of its own, the entry of the default that it last used; else NONE."""
    outcomes: Doubles
    """The weight of its negatives and positives."""
    worth: Floats

    def save(self, file: BinaryIO) -> None:
        arrays = {name: array for name, array in vars(self).items() if name != "tables"}
        np.savez(file, allow_pickle=False, **arrays, **self.tables._asdict())

    @classmethod
    def load(cls, file: BinaryIO) -> Self:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            arrays = dict(saved)
        return cls(tables=Tables(*(arrays.pop(name) for name in Tables._fields)), **arrays)


class Replica(OffsetModel):
    """Learns as the model would, but that no product gets its own vector: only the merge knows its count."""

    uses = 0
    """Of rows, by all its events."""

    @classmethod
    def of(cls, file: BinaryIO, settings: OffsetSettings, rates: Rates) -> Self:
        replica = cls.load(file, settings)
        replica.tune = False
        replica._begin(rates)
        return replica

    def progress(self) -> Progress:
        entries = self._parameters.dictionary.entries
        used = entries["last_seen"] != _UNUSED
        order = self._parameters.in_order(used)
        kept = self._parameters.select(used, self._encoding)
        places = np.full(len(entries) + 1, NONE, np.int32)  # the last keeps NONE as NONE
        places[order] = np.arange(len(order))
        self._cover_new_entries()
        return Progress(
            kept.dictionary.entries,
            kept.dictionary.text,
            Tables(*map(kept.rows, Side)),
            places[self._defaults[order]],
            self._outcomes - self._outcomes_before,
            self._worth,
        )

    def _begin(self, rates: Rates) -> None:
        entries = self._parameters.dictionary.entries
        entries["row"][self._on_default_vector(entries)] = NONE
        entries["events"], entries["traffic"], entries["last_seen"] = 0, 0, _UNUSED
        self._rates, self._outcomes_before = rates, self._outcomes.copy()
        self._worth = np.zeros(self._parameters.layout.width(Side.PRODUCT), np.float32)
        self._defaults: Ints = np.empty(0, np.int32)

    def _train(self, batch: Batch, entries: Entries) -> Floats:
        self.uses += int((batch.events.starts[-1] - batch.events.starts[0]).sum())
        learner = Learner(self._rates, self._parameters.tables, self._outcomes, self._worth)
        return learner.train(self._parameters.layout, self.settings, batch)

    def _own_or_default(
        self, products: Vectors, defaults: Vectors, before: Doubles, weights: Doubles
    ) -> tuple[Ints, Ints]:
        young = products.rows == NONE
        self._cover_new_entries()
        self._defaults[products.entries[young]] = defaults.entries[young]
        return np.where(young, defaults.rows, products.rows), np.empty((0, 3), np.int32)

    def _cover_new_entries(self) -> None:
        new = len(self._parameters.dictionary) - len(self._defaults)
        self._defaults = np.append(self._defaults, np.full(new, NONE, np.int32))
