"""Whether a challenger's record on the latest data shows a broken learner. Bad data is validation's job."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from pydantic import Field

from dpa_core.evaluation.metrics import Floats, Metrics, log_losses
from dpa_core.section import Section

_STANDARD_ERRORS = 4
_MIN_EVENTS = 1000
_MIN_POSITIVES_FOR_ONE_WINDOW = 100


class GateSettings(Section):
    log_loss_margin: float = Field(0.03, ge=0)
    """Refuse a challenger whose log loss is above the champion's by this share, and beyond chance."""
    calibration_tolerance: float = Field(2, gt=1)
    """Refuse one whose predicted and observed positives differ by this factor, and beyond chance."""
    days: int = Field(7, ge=1)
    """Judge on everything since the champion, up to this many days of data."""


@dataclass(frozen=True)
class Duel:
    """Both models' losses on the same examples, each scored before either had learned them."""

    examples: int = 0
    champion_loss: float = 0.0
    excess: float = 0.0
    """The challenger's loss less the champion's."""
    excess_squared: float = 0.0

    @classmethod
    def of(cls, labels: Floats, weights: Floats, challenger: Floats, champion: Floats) -> "Duel":
        champion_loss = weights * log_losses(labels, champion)
        excess = weights * log_losses(labels, challenger) - champion_loss
        return cls(
            round(weights.sum()), float(champion_loss.sum()), float(excess.sum()), float((excess**2).sum())
        )

    def __add__(self, other: "Duel") -> "Duel":
        return Duel(
            self.examples + other.examples,
            self.champion_loss + other.champion_loss,
            self.excess + other.excess,
            self.excess_squared + other.excess_squared,
        )


def lost_duel(duel: Duel, settings: GateSettings) -> str | None:
    if duel.examples < _MIN_EVENTS:
        return None
    error = sqrt(max(duel.excess_squared - duel.excess**2 / duel.examples, 0))
    return _worse(duel.excess, error, duel.champion_loss, duel.examples, "the champion's", settings)


def lost_rerun(pairs: Sequence[tuple[Metrics, Metrics]], settings: GateSettings) -> str | None:
    """Compares a rebuilt chain's steps with the old chain's, where both learned the same counts."""
    same = [(new, old) for new, old in pairs if (new.events, new.positives) == (old.events, old.positives)]
    events = np.array([new.events for new, _ in same])
    positives = sum(new.positives for new, _ in same)
    if events.sum() < _MIN_EVENTS or (len(same) < 3 and positives < _MIN_POSITIVES_FOR_ONE_WINDOW):
        return None
    excess = np.array([new.loss - old.loss for new, old in same])
    error = float(np.linalg.norm(excess - events * excess.sum() / events.sum()))
    old_loss = sum(old.loss for _, old in same)
    return _worse(float(excess.sum()), error, old_loss, int(events.sum()), "the old chain's", settings)


def miscalibrated(steps: Sequence[Metrics], settings: GateSettings) -> str | None:
    """Judges the later half of the events, since a new chain starts from a guess."""
    counts = np.cumsum([0] + [step.events for step in steps])
    later = steps[max(int(counts.searchsorted(counts[-1] / 2, side="right")) - 1, 0) :]
    events, observed = sum(step.events for step in later), sum(step.positives for step in later)
    predicted = max(sum(step.predicted for step in later), 0)
    low, high = sorted((predicted, observed))
    if events < _MIN_EVENTS or sqrt(high) - sqrt(low * settings.calibration_tolerance) < _STANDARD_ERRORS / 2:
        return None
    return f"it is not calibrated: it predicted {predicted:,.0f} positives where {observed:,} came"


def _worse(
    excess: float, error: float, loss: float, events: int, whose: str, settings: GateSettings
) -> str | None:
    if excess <= max(_STANDARD_ERRORS * error, settings.log_loss_margin * loss):
        return None
    return (
        f"its log loss is {(loss + excess) / events:.5f} against {whose} {loss / events:.5f}, "
        f"on the same {events:,} events"
    )
