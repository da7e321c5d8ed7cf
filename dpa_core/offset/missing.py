"""What a scorer uses for a missing value.

Training may have always had a feature that a scored file lacks, and then the missing value's own row
knows nothing. The logit is linear in each feature's vector, so the mean vector over the training
traffic gives the mean logit. The learned row takes over as it sees more events.
"""

import numpy as np
import polars as pl
from numba import njit

from dpa_core.offset.dictionary import NONE, Dictionary, Entries
from dpa_core.offset.encoding import UNSCOPED, Encoding
from dpa_core.offset.kernel import Doubles, Floats, Ints, Numbers
from dpa_core.offset.parameters import Parameters
from dpa_core.offset.spans import split

_HALF_TRUSTED = 10
"""Events of the rarer class at which a learned missing row counts as much as the mean."""


def fill_missing_rows(parameters: Parameters, encoding: Encoding, rarer_rate: float) -> None:
    """Gives every feature its missing row. Below an advertiser, the mean is that advertiser's own."""
    dictionary = parameters.dictionary
    advertisers = UNSCOPED
    if encoding.advertiser is not None:
        (nobody,) = missing_entries(dictionary, encoding.advertiser, UNSCOPED, add=True)
        advertisers = np.flatnonzero(dictionary.entries["feature"] == encoding.advertiser).astype(np.int32)

    for number, feature in enumerate(encoding.features):
        if number == encoding.product and encoding.has_defaults:
            continue  # a missing product is like a new one: it has its group's default vector
        values = dictionary.entries[dictionary.entries["feature"] == number]
        values = values[values["row"] != NONE]
        table = parameters.tables[feature.side]
        means = _means(table, values, np.zeros(len(values), np.int64), 1)
        if feature.scoped:
            overall = means[0]
            means = _means(table, values, np.searchsorted(advertisers, values["scope"]), len(advertisers))
            if dictionary.entries["events"][nobody] <= 0:
                means[np.searchsorted(advertisers, nobody)] = overall

        missing = missing_entries(dictionary, number, advertisers if feature.scoped else UNSCOPED, add=True)
        parameters.assign_rows(feature.side, missing[dictionary.entries["row"][missing] == NONE])
        parameters.make_room()
        evidence = np.maximum(dictionary.entries["events"][missing, np.newaxis], 0) * rarer_rate
        trust = evidence / (evidence + _HALF_TRUSTED)
        table, rows = parameters.tables[feature.side], dictionary.entries["row"][missing]
        with np.errstate(invalid="ignore", over="ignore"):  # a diverged model is reported by is_finite
            table[rows, 0] = trust * table[rows, 0] + (1 - trust) * means


def missing_entries(dictionary: Dictionary, feature: int, scopes: Ints, add: bool) -> Ints:
    """The entry of a feature's missing value in each scope."""
    _, spans = split(pl.Series([""] * max(len(scopes), 1)), multi_value=False)
    return dictionary.look_up(feature, scopes, spans, add)


@njit(cache=True, nogil=True)
def _means(table: Floats, values: Entries, groups: Numbers, count: int) -> Doubles:
    """For each group of values, the mean vector of the cells that held them."""
    means, events = np.zeros((count, table.shape[2])), np.zeros(count)
    for number, value in enumerate(values):
        if value.events > 0:
            events[groups[number]] += value.events
            for at in range(table.shape[2]):
                means[groups[number], at] += value.traffic * table[value.row, 0, at]
    for group in range(count):
        for at in range(table.shape[2] if events[group] else 0):
            means[group, at] /= events[group]
    return means
