"""OFFSET's arithmetic, compiled: one forward pass for training and scoring, and the AdaGrad step.

A table is `[row, 0]` weights and, while training, `[row, 1]` their sums of squared gradients. The
kernel sees row numbers only; layout.py says what is where in a row.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dpa_core.offset.events import SPARE, Batch, Events, Uses
from dpa_core.offset.lanes import (
    LANES,
    LINE,
    SLICE,
    inverse_root,
    item,
    keep_loops_rolled,
    load,
    load_slice,
    prefetch,
    splat,
    store,
    store_slice,
    total,
)
from dpa_core.offset.layout import Layout, Side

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

_LONGEST_ODDS = math.exp(LOGIT_LIMIT)

_USER, _PRODUCT, _SIMILARITY = map(int, Side)
_SIDES = len(Side)

_USERS_AHEAD, _PRODUCTS_AHEAD = SPARE, 8
"""While a row takes its step, that of the side's use this much later is fetched from memory."""

_PAGES_AHEAD = 20
"""A product's row is touched earlier still, so that its page is known by then."""

_STREAM_AHEAD = 160
"""The uses themselves are fetched this far ahead."""

_PAIRS_AHEAD = 4


class Tables(NamedTuple):
    user: Floats
    product: Floats
    similarity: Floats


class Steps(NamedTuple):
    """AdaGrad's settings for each position in a row."""

    size: Floats
    damping: Floats
    l2: Floats


class _Vectors(NamedTuple):
    """One event's intermediate results."""

    features: Floats
    """Each user feature's vector, end to end, and then ones. Between events, the vectors are zero."""
    slopes: Floats
    """The logit's derivative by each of those."""
    user: Floats
    product: Floats


@njit(cache=True, nogil=True, error_model="numpy")
def score(layout: Layout, tables: Tables, base: float, events: Events) -> Doubles:
    keep_loops_rolled()
    vectors = _new_vectors(layout, tables)
    scores = np.empty(len(events.starts) - 1)
    for event in range(len(scores)):
        scores[event] = _sigmoid(base + _forward(layout, tables, events, event, vectors))
    return scores


@njit(cache=True, nogil=True, error_model="numpy")
def factor(layout: Layout, tables: Tables, events: Events) -> tuple[Doubles, Floats, Floats]:
    """The learned part of each event's logit, its user vector and its product vector."""
    keep_loops_rolled()
    vectors = _new_vectors(layout, tables)
    count, width = len(events.starts) - 1, tables.product.shape[2]
    logits = np.empty(count)
    users, products = _on_cache_line(count * width), _on_cache_line(count * width)
    for event in range(count):
        logits[event] = _forward(layout, tables, events, event, vectors)
        for at in range(0, width, LANES):
            store(users, event * width + at, load(vectors.user, at))
            store(products, event * width + at, load(vectors.product, at))
    return logits, users.reshape(count, width), products.reshape(count, width)


@njit(cache=True, nogil=True, error_model="numpy")
def score_pairs(users: Floats, products: Floats, user: Ints, product: Ints, rest: Doubles) -> Doubles:
    """Pair i's logit is `users[user[i]] · products[product[i]] + rest[i]`. With no product, it scores 0."""
    scores, width = np.zeros(len(rest)), users.shape[1]
    for pair in range(len(rest)):
        upcoming = max(product[min(pair + _PAIRS_AHEAD, len(rest) - 1)], 0)
        for at in range(0, width, LINE):
            prefetch(products, upcoming * width + at)
        if product[pair] < 0:
            continue
        last = pair - 1
        if pair and product[pair] == product[last] and user[pair] == user[last] and rest[pair] == rest[last]:
            scores[pair] = scores[last]  # a group's new products share its vector, and come in runs
            continue
        dot = splat(0.0)
        for at in range(0, width, LANES):
            dot = dot + load(users, user[pair] * width + at) * load(products, product[pair] * width + at)
        scores[pair] = _sigmoid(rest[pair] + total(dot))
    return scores


@njit(cache=True, nogil=True, error_model="numpy")
def train(
    layout: Layout, tables: Tables, outcomes: Doubles, worth: Floats, prior: float, steps: Steps, batch: Batch
) -> Floats:
    """Scores each event, then learns it. It adds to `outcomes` and `worth`, which are a `Learner`'s."""
    keep_loops_rolled()
    events, labels, weights, graduations, _ = batch
    vectors = _new_vectors(layout, tables)
    scores = np.empty(len(labels), np.float32)
    graduated = 0
    for event in range(len(labels)):
        logit = _forward(layout, tables, events, event, vectors)
        probability = _probability(_base_odds_against(outcomes, prior) * math.exp(-logit))
        scores[event] = probability

        label, weight = labels[event], weights[event]
        outcomes[0] += weight * (1 - label)
        outcomes[1] += weight * label
        _appraise(worth, vectors, probability, label, max(weight, 0.0))
        _backward(tables, events, event, vectors, steps, np.float32(weight * (probability - label)), weight)

        if graduated < len(graduations) and graduations[graduated, 0] == event:
            default, own = graduations[graduated, 1], graduations[graduated, 2]
            for at in range(tables.product.shape[2]):
                tables.product[own, 0, at] = tables.product[default, 0, at]
            graduated += 1
    return scores


@njit(cache=True, nogil=True, error_model="numpy")
def base_logit(outcomes: Doubles, prior: float) -> float:
    """The counted part of the bias. Gradient steps alone would be either slow to get there or noisy."""
    return -math.log(_base_odds_against(outcomes, prior))


@njit(inline="always")
def _base_odds_against(outcomes: Doubles, prior: float) -> float:
    negatives = max(outcomes[0], 0.0) + PRIOR_EVENTS * (1 - prior)
    positives = max(outcomes[1], 0.0) + PRIOR_EVENTS * prior
    return float(negatives / positives)


@njit(inline="always")
def _new_vectors(layout: Layout, tables: Tables) -> _Vectors:
    user_width, product_width = tables.user.shape[2], tables.product.shape[2]
    features = _on_cache_line((layout.user_features + 1) * user_width + SLICE)
    features[layout.user_features * user_width :] = 1
    slopes = _on_cache_line(len(features))
    slopes[::user_width] = 1  # by a scalar weight
    user = _on_cache_line(product_width)
    user[0] = 1  # meets the product features' scalar weights
    return _Vectors(features, slopes, user, _on_cache_line(product_width + SLICE))


@njit(cache=True, nogil=True)
def _on_cache_line(size: int) -> Floats:
    memory = np.zeros(size + LINE, np.float32)
    start = -np.int64(memory.ctypes.data) // memory.itemsize % LINE
    return memory[start : start + size]


@njit(inline="always")
def _forward(layout: Layout, tables: Tables, events: Events, event: int, vectors: _Vectors) -> float:
    """The learned part of the logit. Leaves the user and product vectors and the slopes in `vectors`."""
    user_width, product_width = tables.user.shape[2], tables.product.shape[2]
    _sum_by_feature(tables.user, events.uses, _places(events, event, _USER), vectors.features)
    _sum_all(tables.product, events.uses, _places(events, event, _PRODUCT), vectors.product)
    _meet(layout, vectors)

    logit = np.float64(item(tables.similarity, BIAS_ROW))
    for place in _places(events, event, _SIMILARITY):
        use = events.uses[place]
        logit += use.share * item(tables.similarity, _start(tables.similarity, use))
    for feature in range(layout.user_features):
        logit += item(vectors.features, feature * user_width)
    for at in range(0, layout.user_features * user_width, LANES):
        store(vectors.features, at, splat(0.0))

    dot = splat(0.0)
    for at in range(0, product_width, LANES):
        dot = dot + load(vectors.user, at) * load(vectors.product, at)
    return float(logit + total(dot))


@njit(inline="always")
def _sum_by_feature(table: Floats, uses: Uses, places: range, sums: Floats) -> None:
    for at in range(0, table.shape[2], LANES):
        for place in places:
            prefetch(uses, place + _STREAM_AHEAD)
            use = uses[place]
            target = use.feature * table.shape[2] + at
            store(sums, target, load(sums, target) + splat(use.share) * load(table, _start(table, use) + at))


@njit(inline="always")
def _sum_all(table: Floats, uses: Uses, places: range, vector: Floats) -> None:
    for at in range(0, table.shape[2], LANES):
        lanes = splat(0.0)
        for place in places:
            lanes = lanes + splat(uses[place].share) * load(table, _start(table, uses[place]) + at)
        store(vector, at, lanes)


@njit(inline="always")
def _meet(layout: Layout, vectors: _Vectors) -> None:
    """Makes the user vector of its factors. One factor's slope is the other times the product's entry."""
    features, slopes, user, product = vectors
    for number in range(len(layout.meetings)):
        meeting = layout.meetings[number]
        entry, left, right, mask = meeting.entry, meeting.left, meeting.right, meeting.mask
        lefts, rights = load_slice(features, left), load_slice(features, right)
        products = load_slice(product, entry)
        store_slice(user, entry, lefts * rights, mask)
        store_slice(slopes, left, products * rights, mask)
        store_slice(slopes, right, products * lefts, mask)


@njit(inline="always")
def _appraise(worth: Floats, vectors: _Vectors, probability: float, label: float, weight: float) -> None:
    """Adds the log loss that leaving out each entry's term of the logit would add, to second order."""
    slope, curve = splat(weight * (label - probability)), splat(weight * probability * (1 - probability) / 2)
    for at in range(0, len(worth), LANES):
        term = load(vectors.user, at) * load(vectors.product, at)
        store(worth, at, load(worth, at) + term * (slope + curve * term))


@njit(inline="always")
def _backward(
    tables: Tables,
    events: Events,
    event: int,
    vectors: _Vectors,
    steps: Steps,
    error: np.float32,
    weight: float,
) -> None:
    """Steps every row of the event. `error` is the weighted log loss's derivative by the logit."""
    uses, stride = events.uses, tables.user.shape[2]
    users, products = _places(events, event, _USER), _places(events, event, _PRODUCT)
    _step_rows(tables.user, uses, users, _USERS_AHEAD, vectors.slopes, stride, steps, error, weight)
    _step_rows(tables.product, uses, products, _PRODUCTS_AHEAD, vectors.user, 0, steps, error, weight)
    for place in _places(events, event, _SIMILARITY):
        _step_scalar(tables.similarity, uses[place].row, steps, error * uses[place].share)
    _step_scalar(tables.similarity, BIAS_ROW, steps, error)
    for place in products:
        prefetch(tables.product, _start(tables.product, uses[place + np.uint64(_PAGES_AHEAD)]))


@njit(inline="always")
def _step_rows(
    table: Floats,
    uses: Uses,
    places: range,
    ahead: int,
    slopes: Floats,
    stride: int,
    steps: Steps,
    error: np.float32,
    weight: float,
) -> None:
    """Feature f's slopes are at `f * stride`. It goes across the rows before it goes along them.

    So the steps stay in registers, and memory fetches several rows at once. The fetches are spread through
    the kernel's longest loop because in a burst, they would stall it.
    """
    width = table.shape[2]
    for at in range(0, width, LANES):
        size, damping = load(steps.size, at), load(steps.damping, at)
        pull = splat(weight) * load(steps.l2, at)
        for place in places:
            use, upcoming = uses[place], _start(table, uses[place + np.uint64(ahead)]) + 2 * at
            prefetch(table, upcoming)
            prefetch(table, upcoming + LINE)
            prefetch(table, upcoming + 2 * LINE)
            prefetch(table, upcoming + 3 * LINE)
            row = _start(table, use) + at
            entries = load(table, row)
            gradient = splat(error * use.share) * load(slopes, use.feature * stride + at) + pull * entries
            squares = load(table, row + width) + gradient * gradient
            store(table, row + width, squares)
            store(table, row, entries - size * gradient * inverse_root(damping + squares))


@njit(inline="always")
def _step_scalar(table: Floats, row: int, steps: Steps, gradient: np.float32) -> None:
    table[row, 1, 0] += gradient * gradient
    table[row, 0, 0] -= steps.size[0] * gradient / np.sqrt(steps.damping[0] + table[row, 1, 0])


@njit(inline="always")
def _places(events: Events, event: int, side: int) -> range:
    """Of its uses on a side. They are unsigned, so that numba need not look for a negative index."""
    place = _SIDES * event + side
    return range(np.uint64(item(events.starts, place)), np.uint64(item(events.starts, place + _SIDES)))


@njit(inline="always")
def _start(table: Floats, use: Any) -> int:
    """Of its row."""
    return int(use.row * (table.shape[1] * table.shape[2]))


@njit(inline="always")
def _sigmoid(logit: float) -> float:
    return _probability(math.exp(-logit))


@njit(inline="always")
def _probability(odds_against: float) -> float:
    """NaN, which only a diverged model gives, scores lowest."""
    return 1 / (1 + (max(odds_against, 1 / _LONGEST_ODDS) if odds_against < _LONGEST_ODDS else _LONGEST_ODDS))
