"""The numbers that the kernel changes, and the rates at which it does: a model's, or those of a copy."""

from dataclasses import dataclass, field

import numpy as np

from dpa_core.offset import kernel
from dpa_core.offset.events import Batch
from dpa_core.offset.kernel import Doubles, Floats, Steps, Tables
from dpa_core.offset.layout import Layout
from dpa_core.offset.parameters import new_table
from dpa_core.offset.settings import OffsetSettings, Rates


@dataclass
class Learner:
    rates: Rates
    tables: Tables
    outcomes: Doubles
    """The running weight of negatives and positives."""
    worth: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """Of each entry of the user vector, as allocation.py means it. Empty unless it is wanted."""

    def train(self, layout: Layout, settings: OffsetSettings, batch: Batch) -> Floats:
        steps = steps_by_position(self.rates, layout, settings)
        return kernel.train(layout, self.tables, self.outcomes, self.worth, settings.prior, steps, batch)


def steps_by_position(rates: Rates, layout: Layout, settings: OffsetSettings) -> Steps:
    def by_position(scalar: float, vector: float) -> Floats:
        row = new_table(1, 1, layout.salts.shape[1]).ravel()
        row[0], row[1:] = scalar, vector
        return row

    return Steps(
        size=by_position(rates.scalar_step_size, rates.step_size),
        damping=by_position(settings.scalar_damping, settings.damping),
        l2=by_position(0, rates.l2),
    )
