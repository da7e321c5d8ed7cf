"""What OFFSET must compute, in plain NumPy and float64, one event at a time.

Parameters are a dict from (feature, advertiser, value) to an array whose first number is the scalar
weight. `advertiser` is None where ids are not the advertiser's own, and the missing value is "".
"""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np

BIAS = ("bias", None, "")
HIERARCHY = ["advertiser_id", "product_set_id", "product_group_id", "product_id"]


class Reference:
    def __init__(self, features, settings, parameters):
        self.features, self.settings = features, settings
        self.parameters = {BIAS: np.zeros(1), **parameters}
        self.squares = defaultdict(float)
        self.counts = Counter()
        self.positives = self.negatives = 0.0

    def keys(self, event, name):
        cell = event.get(name) or ""
        if name not in HIERARCHY:
            return [(name, None, value) for value in [part for part in cell.split("|") if part] or [""]]
        scoped = name != "advertiser_id" and "advertiser_id" in self.features.product
        return [(name, (event["advertiser_id"] or "") if scoped else None, cell)]

    def default_key(self, event):
        _, advertiser, group = self.keys(event, "product_group_id")[0]
        return ("default product", advertiser, group)

    def is_young(self, product):
        return max(self.counts[product], 0) < self.settings.own_vector_after

    def cells(self, event, names):
        cells = {name: self.keys(event, name) for name in names}
        if "product_id" in cells and self.is_young(cells["product_id"][0]):
            cells["product_id"] = [self.default_key(event)]
        return list(cells.values())

    def vector(self, keys):
        return sum(self.parameters[key] for key in keys) / np.sqrt(len(keys))

    def pair_slice(self, feature, partner):
        others = [other for other in range(len(self.features.user)) if other != feature]
        start = 1 + self.settings.solo_size + others.index(partner) * self.settings.pair_size
        return slice(start, start + self.settings.pair_size)

    def forward(self, event):
        """The logit, with the vectors that made it."""
        users, products, similarities = (
            [self.vector(keys) for keys in self.cells(event, names)] for names in vars(self.features).values()
        )
        solos = [vector[1 : 1 + self.settings.solo_size] for vector in users]
        pairs = [
            users[i][self.pair_slice(i, j)] * users[j][self.pair_slice(j, i)]
            for i, j in combinations(range(len(users)), 2)
        ]
        u = np.concatenate([[], *solos, *pairs])
        a = sum((vector[1:] for vector in products), np.zeros(len(u)))
        scalars = sum(vector[0] for vector in users + products + similarities)
        prior = self.settings.prior
        base = np.log((max(self.positives, 0) + prior) / (max(self.negatives, 0) + 1 - prior))
        return base + self.parameters[BIAS][0] + scalars + u @ a, users, u, a

    def probability(self, event):
        return 1 / (1 + np.exp(-self.forward(event)[0]))

    def loss(self, event, label):
        p = self.probability(event)
        return -label * np.log(p) - (1 - label) * np.log(1 - p)

    def gradients(self, event, label):
        """(key, gradient of the log loss), once for each use of a value."""
        _, users, u, a = self.forward(event)
        solo, pair = self.settings.solo_size, self.settings.pair_size
        slopes = [np.ones(len(vector)) for vector in users]
        for i, slope in enumerate(slopes):
            slope[1 : 1 + solo] = a[i * solo :][:solo]
        for number, (i, j) in enumerate(combinations(range(len(users)), 2)):
            entries = a[len(users) * solo + number * pair :][:pair]
            slopes[i][self.pair_slice(i, j)] = entries * users[j][self.pair_slice(j, i)]
            slopes[j][self.pair_slice(j, i)] = entries * users[i][self.pair_slice(i, j)]
        slopes += [np.append(1, u)] * len(self.features.product)
        slopes += [np.ones(1)] * (len(self.features.similarity) + 1)

        cells = [*self.cells(event, sum(vars(self.features).values(), ())), [BIAS]]
        error = self.probability(event) - label
        return [
            (key, error * slope / np.sqrt(len(keys)))
            for keys, slope in zip(cells, slopes, strict=True)
            for key in keys
        ]

    def learn(self, event, label, weight):
        settings, probability = self.settings, self.probability(event)
        for key, gradient in self.gradients(event, label):
            is_scalar = np.arange(len(gradient)) == 0
            gradient = weight * (gradient + np.where(is_scalar, 0, settings.l2) * self.parameters[key])
            self.squares[key] += gradient**2
            step = np.where(is_scalar, settings.scalar_step_size, settings.step_size)
            damping = np.where(is_scalar, settings.scalar_damping, settings.damping)
            self.parameters[key] = self.parameters[key] - step * gradient / np.sqrt(
                damping + self.squares[key]
            )
        self.positives += weight * label
        self.negatives += weight * (1 - label)

        (product,) = self.keys(event, "product_id")
        if self.is_young(product) and self.counts[product] + weight >= settings.own_vector_after:
            self.parameters[product] = self.parameters[self.default_key(event)]
        self.counts[product] += weight
        return probability
