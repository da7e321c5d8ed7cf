"""OFFSET's arithmetic, compiled: one forward pass for training and scoring, and the AdaGrad step.

A table is `[row, 0]` weights and, while training, `[row, 1]` their sums of squared gradients. The
kernel sees row numbers only; layout.py says what is where in a row.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dpa_core.offset.lanes import LANES, load, prefetch, splat, sqrt, store, total
from dpa_core.offset.layout import Layout

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Numbers = NDArray[np.int64]

BIAS_ROW = 0
"""The bias is the similarity weight that every event has."""

LOGIT_LIMIT = 16.0
"""Keeps a probability strictly inside (0, 1), even as a float32."""

PRIOR_EVENTS = 1.0
"""How many events the prior is worth."""

_LOOK_AHEAD = 8
"""While a value is stepped, the row of the feature's value this much later is fetched from memory."""


class Tables(NamedTuple):
    user: Floats
    product: Floats
    similarity: Floats


class Events(NamedTuple):
    """Feature f of event i holds `rows[starts[f, i] : starts[f, i + 1]]`. Features are in side order."""

    starts: Numbers
    rows: Ints


class Batch(NamedTuple):
    """Events that are ready to be learned."""

    events: Events
    labels: Doubles
    weights: Doubles
    graduations: Ints
    """(event, default row, own row): after that event, a product's own row starts from the default."""


class Steps(NamedTuple):
    """AdaGrad's settings for each position in a row."""

    size: Floats
    damping: Floats
    l2: Floats


class _Vectors(NamedTuple):
    """One event's intermediate results."""

    features: Floats
    """Each user feature's vector, end to end."""
    user: Floats
    product: Floats


@njit(cache=True, nogil=True, error_model="numpy")
def score(layout: Layout, tables: Tables, base: float, events: Events) -> Doubles:
    vectors = _new_vectors(layout, tables)
    scores = np.empty(events.starts.shape[1] - 1)
    for event in range(len(scores)):
        scores[event] = _sigmoid(base + _forward(layout, tables, events, event, vectors))
    return scores


@njit(cache=True, nogil=True, error_model="numpy")
def train(
    layout: Layout, tables: Tables, outcomes: Doubles, prior: float, steps: Steps, batch: Batch
) -> Floats:
    """Scores each event, then learns it. `outcomes` is the running weight of negatives and positives."""
    events, labels, weights, graduations = batch
    vectors = _new_vectors(layout, tables)
    slopes = np.zeros_like(vectors.features)
    scores = np.empty(len(labels), np.float32)
    graduated = 0
    for event in range(len(labels)):
        probability = _sigmoid(base_logit(outcomes, prior) + _forward(layout, tables, events, event, vectors))
        scores[event] = probability

        label, weight = labels[event], weights[event]
        outcomes[0] += weight * (1 - label)
        outcomes[1] += weight * label
        _backward(layout, tables, events, event, vectors, slopes, steps, probability - label, weight)

        if graduated < len(graduations) and graduations[graduated, 0] == event:
            default, own = graduations[graduated, 1], graduations[graduated, 2]
            for at in range(tables.product.shape[2]):
                tables.product[own, 0, at] = tables.product[default, 0, at]
            graduated += 1
    return scores


@njit(cache=True, nogil=True, error_model="numpy")
def base_logit(outcomes: Doubles, prior: float) -> float:
    """The counted part of the bias. Gradient steps alone would be either slow to get there or noisy."""
    negatives = max(outcomes[0], 0.0) + PRIOR_EVENTS * (1 - prior)
    positives = max(outcomes[1], 0.0) + PRIOR_EVENTS * prior
    return math.log(positives / negatives)


@njit(inline="always")
def _new_vectors(layout: Layout, tables: Tables) -> _Vectors:
    return _Vectors(
        np.zeros(layout.user_features * tables.user.shape[2], np.float32),
        np.zeros(tables.product.shape[2], np.float32),
        np.zeros(tables.product.shape[2], np.float32),
    )


@njit(inline="always")
def _forward(layout: Layout, tables: Tables, events: Events, event: int, vectors: _Vectors) -> float:
    """The learned part of the logit. Leaves the event's vectors in `vectors`."""
    features, user, product = vectors
    user_width, product_width = tables.user.shape[2], tables.product.shape[2]
    first_similarity = layout.user_features + layout.product_features
    logit = np.float64(tables.similarity[BIAS_ROW, 0, 0])

    _clear(features)
    for feature in range(layout.user_features):
        _add_cell(tables.user, events, feature, event, features, feature * user_width)
    _clear(product)
    for feature in range(layout.user_features, first_similarity):
        _add_cell(tables.product, events, feature, event, product, 0)
    for feature in range(first_similarity, len(events.starts)):
        first, last, share = _cell(events, feature, event)
        for value in range(first, last):
            logit += share * tables.similarity[events.rows[value], 0, 0]

    user[0] = 1  # meets the product features' scalar weights
    for feature in range(layout.user_features):
        logit += features[feature * user_width]
        for at in range(1, 1 + layout.solo_size):
            user[np.uint64(feature * layout.solo_size + at)] = features[np.uint64(feature * user_width + at)]
    first_pair = layout.product_length - len(layout.left)
    for pair in range(len(layout.left)):
        user[np.uint64(first_pair + pair)] = features[layout.left[pair]] * features[layout.right[pair]]

    dot = splat(0.0)
    for at in range(0, product_width, LANES):
        dot = dot + load(user, at) * load(product, at)
    return float(logit + total(dot))


@njit(inline="always")
def _backward(
    layout: Layout,
    tables: Tables,
    events: Events,
    event: int,
    vectors: _Vectors,
    slopes: Floats,
    steps: Steps,
    error: float,
    weight: float,
) -> None:
    """Steps every row of the event. A slope is the logit's derivative by an entry of a feature's vector."""
    features, user, product = vectors
    user_width = tables.user.shape[2]
    first_similarity = layout.user_features + layout.product_features

    for feature in range(layout.user_features):
        slopes[feature * user_width] = 1
        for at in range(1, 1 + layout.solo_size):
            slopes[np.uint64(feature * user_width + at)] = product[np.uint64(feature * layout.solo_size + at)]
    first_pair = layout.product_length - len(layout.left)
    for pair in range(len(layout.left)):
        left, right, entry = layout.left[pair], layout.right[pair], product[np.uint64(first_pair + pair)]
        slopes[left] = entry * features[right]
        slopes[right] = entry * features[left]

    for feature in range(layout.user_features, first_similarity):
        _step_cell(tables.product, events, feature, event, user, 0, steps, error, weight)
    for feature in range(layout.user_features):
        _step_cell(tables.user, events, feature, event, slopes, feature * user_width, steps, error, weight)
    for feature in range(first_similarity, len(events.starts)):
        first, last, share = _cell(events, feature, event)
        for value in range(first, last):
            _step_scalar(tables.similarity, events.rows[value], steps, weight * error * float(share))
    _step_scalar(tables.similarity, BIAS_ROW, steps, weight * error)


@njit(inline="always")
def _cell(events: Events, feature: int, event: int) -> tuple[int, int, np.float32]:
    """Where a cell's n values are, and the share of each, 1/√n."""
    first, last = events.starts[feature, event], events.starts[feature, event + 1]
    return first, last, np.float32(1) / np.sqrt(np.float32(last - first))


@njit(inline="always")
def _clear(vector: Floats) -> None:
    for at in range(0, len(vector), LANES):
        store(vector, at, splat(0.0))


@njit(inline="always")
def _add_cell(table: Floats, events: Events, feature: int, event: int, sums: Floats, start: int) -> None:
    _, planes, width = table.shape
    first, last, share = _cell(events, feature, event)
    for value in range(first, last):
        row = events.rows[value] * planes * width
        for at in range(0, width, LANES):
            store(sums, start + at, load(sums, start + at) + splat(share) * load(table, row + at))


@njit(inline="always")
def _step_cell(
    table: Floats,
    events: Events,
    feature: int,
    event: int,
    slopes: Floats,
    start: int,
    steps: Steps,
    error: float,
    weight: float,
) -> None:
    width = table.shape[2]
    first, last, share = _cell(events, feature, event)
    push, pull = splat(weight * error * share), splat(weight)
    for value in range(first, last):
        row = events.rows[value] * 2 * width
        upcoming = events.rows[min(value + _LOOK_AHEAD, len(events.rows) - 1)] * 2 * width
        for at in range(0, width, LANES):
            prefetch(table, upcoming + at)
            prefetch(table, upcoming + width + at)
            entries = load(table, row + at)
            gradient = push * load(slopes, start + at) + pull * load(steps.l2, at) * entries
            squares = load(table, row + width + at) + gradient * gradient
            step = load(steps.size, at) * gradient / sqrt(load(steps.damping, at) + squares)
            store(table, row + at, entries - step)
            store(table, row + width + at, squares)


@njit(inline="always")
def _step_scalar(table: Floats, row: int, steps: Steps, gradient: float) -> None:
    table[row, 1, 0] += gradient * gradient
    table[row, 0, 0] -= steps.size[0] * gradient / np.sqrt(steps.damping[0] + table[row, 1, 0])


@njit(inline="always")
def _sigmoid(logit: float) -> float:
    """NaN, which only a diverged model gives, scores lowest."""
    bounded = min(logit, LOGIT_LIMIT) if logit > -LOGIT_LIMIT else -LOGIT_LIMIT
    return 1 / (1 + math.exp(-bounded))
