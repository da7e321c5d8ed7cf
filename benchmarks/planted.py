"""Simulated events with a strong signal that needs long vectors, and a model's lift on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import log_loss

from dpa_core.offset.model import OffsetModel
from dpa_core.offset.settings import FeatureSet, OffsetSettings


@dataclass(frozen=True)
class Stream:
    features: FeatureSet
    frame: pl.DataFrame
    labels: np.ndarray
    held_out: int
    """The last rows, which are scored and never learned."""

    def lift(self, tune: bool, **settings: Any) -> float:
        """The log loss that one pass saves on the held-out rows, against the base rate."""
        model, cut = OffsetModel(self.features, OffsetSettings(**settings), tune), -self.held_out
        model.learn(self.frame[:cut], self.labels[:cut])
        return self.lift_of(model.scorer().score(self.frame[cut:]))

    def lift_of(self, scores: np.ndarray) -> float:
        """Of those scores for the held-out rows."""
        labels = self.labels[-self.held_out :]
        base_rate = np.full(len(labels), self.labels[: -self.held_out].mean())
        return float(log_loss(labels, base_rate) - log_loss(labels, scores))


def planted(
    events: int, seed: int, *, rank: int = 4, noise_features: int = 0, shift: bool = False, bias: float = -2.5
) -> Stream:
    """`segment` meets the product in `rank` dimensions, `section` meets its set, and `age` acts alone.

    A noise feature has 200 values and no effect. A shift draws every effect anew, two thirds of the way.
    """
    random = np.random.default_rng(seed)
    segment, age, section, product = random.integers([40, 12, 6, 60], size=(events, 4)).T

    def logits() -> np.ndarray:
        tastes, traits = random.normal(size=(40, rank)), random.normal(size=(60, rank))
        match = (tastes[segment] * traits[product]).sum(axis=1) / rank**0.5
        others = random.normal(size=12)[age] + random.normal(size=60)[product]
        return bias + 1.5 * match + 0.5 * (others + random.normal(size=(6, 10))[section, product % 10])

    logit = np.where(shift & (np.arange(events) >= events * 2 // 3), logits(), logits())
    labels = (random.random(events) < 1 / (1 + np.exp(-logit))).astype(float)
    user = {"segment": segment, "age": age, "section": section}
    user |= {f"noise_{number}": random.integers(200, size=events) for number in range(noise_features)}
    frame = pl.DataFrame({**user, "set": product % 10, "product": product}).cast(pl.String)
    return Stream(FeatureSet(tuple(user), ("set", "product")), frame, labels, events // 10)
