"""Online tuning: trial after trial, copies at other rates race the model, and a winner takes its place.

Every decision falls at a count of events, never at the end of a call, so how a stream is cut up changes
nothing. referee.py says who wins.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Self

import numpy as np

from dpa_core.offset.allocation import Reallocation, reallocate
from dpa_core.offset.events import Batch
from dpa_core.offset.kernel import Doubles, Floats, Tables
from dpa_core.offset.layout import Layout, Side
from dpa_core.offset.learner import Learner
from dpa_core.offset.parameters import Parameters, new_table
from dpa_core.offset.referee import Referee
from dpa_core.offset.settings import OffsetSettings, Rates
from dpa_core.offset.trial import Copy, Trial

LOWEST = Rates(step_size=0.003, scalar_step_size=0.003, l2=1e-5)

_FACTORS = {"step_size": 2, "scalar_step_size": 2, "l2": 4}
_OPENING_STEPS = (0.05, 0.1, 0.2, 0.4, 0.8)
"""The first trial spans the useful range, since the start may be far outside it."""

_FIRST_LOOK = 256
"""A trial is judged after this many events, and again whenever it has grown by a quarter."""

_REST = 16_384
"""In events."""

_SHARE = 32
_CREDIT = 200_000 * _SHARE
"""Copies may learn 200,000 of a day's events, plus one in `_SHARE`. After a shift, 200,000 more on loan."""

_RESIZE_EVIDENCE = 2000


@dataclass
class Tuner:
    start: Rates
    """Those of the settings."""
    rates: Rates
    worth: Floats
    trial: Trial | None = None
    events: int = 0
    experience: float = 0.0
    """The evidence of all finished trials."""
    resized_at: float = 0.0
    """The experience at which `worth` began to be summed."""
    day: int = 0
    credit: int = _CREDIT
    """Each event earns one, and costs `_SHARE` if copies learn it."""
    skill: float = 0.0
    """The last trial's."""
    unsettled: bool = False
    """From a shift in the data, until the loan is spent."""
    _past: list[tuple[int, Rates]] = field(default_factory=list, init=False)
    """Earlier rates, each with the count of events at which it gave way. Not saved."""
    _spare: list[Tables] = field(default_factory=list, init=False)
    """Those of the last trial's copies, for the next one's."""

    @classmethod
    def of(cls, parameters: Parameters, settings: OffsetSettings) -> Self:
        worth = np.zeros(parameters.tables.product.shape[2], np.float32)
        return cls(settings.rates, _bounded(settings.rates, settings), worth)

    def rates_before(self, events: int) -> Rates:
        return next((rates for until, rates in self._past if until > self.events - events), self.rates)

    def train(
        self,
        parameters: Parameters,
        outcomes: Doubles,
        settings: OffsetSettings,
        batch: Batch,
        rearrange: Callable[[Reallocation], None],
    ) -> Floats:
        """The scores are the model's own, whether or not a copy goes on to replace it."""
        if batch.day > self.day:
            self.day, self.credit = int(batch.day), _CREDIT  # a NumPy integer could not be saved
        scores = np.empty(len(batch.labels), np.float32)
        done = 0
        while done < len(scores):
            model, layout = Learner(self.rates, parameters.tables, outcomes, self.worth), parameters.layout
            trial = self.trial = self.trial or Trial.start(model, self._challengers(settings), self._spare)
            due = _next_look(trial) - trial.events
            count = min(due, len(scores) - done)
            scores[done : done + count] = trial.train(
                model, layout, settings, batch.between(done, done + count)
            )
            done += count
            self.events += count
            self.credit += count * (1 - _SHARE if trial.copies else 1)
            if count == due:
                self._judge(trial, model.tables)
            self.resize(layout, settings, rearrange)
        return scores

    def resize(
        self, layout: Layout, settings: OffsetSettings, rearrange: Callable[[Reallocation], None]
    ) -> None:
        if self.experience - self.resized_at >= _RESIZE_EVIDENCE:  # so a trial has just ended
            if settings.dynamic_sizes and (move := reallocate(layout, self.worth)):
                rearrange(move)
            self.worth, self.resized_at = np.zeros_like(self.worth), self.experience

    def neighbours(self, settings: OffsetSettings) -> list[Rates]:
        """The rates to try next."""
        if self.experience:
            others = [
                replace(self.rates, **{name: getattr(self.rates, name) * scale})
                for name, factor in _FACTORS.items()
                for scale in (1 / factor, factor)
            ]
        else:
            others = [Rates(step, step, self.rates.l2) for step in _OPENING_STEPS]
        return [
            rates
            for rates in dict.fromkeys(_bounded(each, settings) for each in others)
            if rates != self.rates
        ]

    def choose(self, candidates: Sequence[Rates], sums: Doubles) -> tuple[int, float]:
        """The winner and the evidence of a race that was run elsewhere. The model's own row comes first."""
        no_rows = Tables(*(new_table(0, 2, 1) for _ in Side))
        copies = [
            Copy(Learner(rates, no_rows, np.zeros(2)), own)
            for rates, own in zip(candidates, sums, strict=True)
        ]
        trial = Trial(copies[1:], [np.empty(0, np.int32) for _ in Side], sums[0])
        winner = Referee(trial, self.rates, self.experience).winner()
        return copies.index(winner) if winner else 0, trial.evidence

    def _challengers(self, settings: OffsetSettings) -> list[Rates]:
        """None while trials are over their budget. The model then rests: it runs alone, and is watched."""
        return [] if self.credit < 0 and not self.unsettled else self.neighbours(settings)

    def _judge(self, trial: Trial, tables: Tables) -> None:
        referee, winner = Referee(trial, self.rates, self.experience), None
        if trial.copies:
            trial.copies = referee.survivors()
            winner = referee.winner()
            if trial.copies and not winner and not referee.is_due:
                return
            self.experience += trial.evidence
        if winner:
            trial.hand_over(winner, tables)
            self._past.append((self.events, self.rates))
            self.rates, self.worth = winner.learner.rates, winner.learner.worth
        self.unsettled = self.credit > -_CREDIT and (self.unsettled or referee.has_slipped(self.skill))
        self._spare += [copy.learner.tables for copy in trial.copies]
        self.trial, self.skill = None, trial.skill


def _next_look(trial: Trial) -> int:
    look = _FIRST_LOOK if trial.copies else _REST
    while look <= trial.events:
        look += look // 4
    return look


def _bounded(rates: Rates, settings: OffsetSettings) -> Rates:
    return Rates(*np.clip(astuple(rates), astuple(LOWEST), astuple(settings.highest_rates)).tolist())
