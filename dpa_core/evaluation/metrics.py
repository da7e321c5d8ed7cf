"""Log loss, AUC and calibration of a stream of predictions, in constant memory."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.floating]

_EPSILON = 1e-7
_LOGIT_RANGE = 16.2
_BINS = 16_384


def log_losses(labels: Floats, probabilities: Floats) -> NDArray[np.float64]:
    clipped = np.clip(probabilities.astype(np.float64), _EPSILON, 1 - _EPSILON)
    return -np.log(np.where(labels > 0, clipped, 1 - clipped))


@dataclass(frozen=True)
class Metrics:
    """Sums over weighted examples. A figure that they leave undefined is None."""

    events: int = 0
    positives: int = 0
    loss: float = 0.0
    predicted: float = 0.0
    auc: float | None = None

    @property
    def log_loss(self) -> float | None:
        return self.loss / self.events if self.events > 0 else None

    @property
    def base_rate_log_loss(self) -> float | None:
        """Of predicting these examples' own rate for each of them."""
        if not 0 < self.positives < self.events:
            return None
        rate = self.positives / self.events
        return float(-rate * np.log(rate) - (1 - rate) * np.log1p(-rate))

    @property
    def calibration(self) -> float | None:
        """Predicted positives over observed ones."""
        return self.predicted / self.positives if self.events > 0 and self.positives else None


@dataclass(frozen=True)
class Band:
    """Examples with similar predictions: one point of a calibration plot."""

    events: int
    positives: int
    predicted: float


class Tracker:
    """AUC is read off a histogram of logits; scores within 0.002 of each other there count as tied."""

    def __init__(self) -> None:
        self._loss = 0.0
        self._histogram = np.zeros((3, _BINS))

    def add(self, labels: Floats, probabilities: Floats, weights: Floats) -> None:
        self._loss += _track(self._histogram, labels, probabilities, weights)

    def merge(self, other: "Tracker") -> None:
        self._loss += other._loss
        self._histogram += other._histogram

    def metrics(self) -> Metrics:
        events, positives, predicted = self._histogram.sum(axis=1)
        return Metrics(round(events), round(positives), self._loss, float(predicted), self._auc())

    def bands(self, count: int = 10) -> list[Band]:
        """Bands of about equal size, from the lowest predictions to the highest."""
        sizes = self._histogram[0].clip(0)
        band = ((sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1) * count).astype(np.intp).clip(0, count - 1)
        sums = np.array([np.bincount(band, row, count) for row in self._histogram]).T
        return [
            Band(round(events), round(hits), float(predicted))
            for events, hits, predicted in sums
            if events >= 1
        ]

    def _auc(self) -> float | None:
        positives = self._histogram[1]
        negatives = (self._histogram[0] - positives).clip(0)  # an undone negative may be another step's
        pairs = positives.sum() * negatives.sum()
        return float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs) if pairs else None


@njit(cache=True, nogil=True, error_model="numpy")
def _track(histogram: NDArray[np.float64], labels: Floats, probabilities: Floats, weights: Floats) -> float:
    """Adds to each bin its events, positives and predictions, and returns the loss."""
    loss = 0.0
    for row, weight in enumerate(weights):
        # In this form a diverged model's NaN has a bin too.
        clipped = min(probabilities[row], 1 - _EPSILON) if probabilities[row] > _EPSILON else _EPSILON
        place = int((np.log(clipped / (1 - clipped)) / _LOGIT_RANGE + 1) * (_BINS / 2))
        histogram[0, place] += weight
        histogram[1, place] += weight * labels[row]
        histogram[2, place] += weight * clipped
        loss -= weight * np.log(clipped if labels[row] > 0 else 1 - clipped)
    return loss
