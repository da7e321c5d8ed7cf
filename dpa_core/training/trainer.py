"""Carrying out a plan: learning its steps, and committing them with checkpoints."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any
from uuid import uuid4

from dpa_core.chain.steps import Step
from dpa_core.chain.stretches import Stretch, cut_stretches
from dpa_core.clock import iso, to_datetime
from dpa_core.errors import DpaError
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.models.examples import Examples
from dpa_core.models.recipe import Recipe
from dpa_core.offset.model import OffsetModel
from dpa_core.store.files import FileStore
from dpa_core.store.ledger import Head, Ledger, Result
from dpa_core.store.runs import Outcome, Plan
from dpa_core.training.scorecard import Rival, Scorecard, Sheet

logger = logging.getLogger(__name__)

Tutor = Callable[[Stretch, Checkpoint, Head, Rival | None, Sheet], None]
"""Has the state learn a stretch that follows the head, somewhere else, and fills in the sheet."""


@dataclass(frozen=True)
class Trainer:
    recipe: Recipe[Any]
    ledger: Ledger
    files: FileStore
    rival: Rival | None
    tutor: Tutor | None = None

    def follow(self, run_id: int, plan: Plan, head: Head) -> Outcome:
        """Makes the plan's steps after `head`: its parent, or as far as an earlier try of this run came."""
        resumed = head != plan.parent
        steps = [step for step in plan.steps if not resumed or step.marks.end > head.position.marks.end]
        expected = head.step_id if resumed else plan.expected
        stretches = list(cut_stretches(head.position, steps, self.recipe.long_gap))
        learning = [stretch for stretch in stretches if stretch.lesson]
        state = self._restore(head) if learning else None
        lessons = self.recipe.lessons(learning, state) if state else iter(())
        scorecard, version = Scorecard(self.rival), self.recipe.store.catalog_version
        for group in _between_checkpoints(stretches):
            made: list[tuple[Step, Result]] = []
            before = head
            for stretch in group:
                results = [Result()] * len(stretch.steps)
                if state and stretch.lesson:
                    sheet = scorecard.open(stretch, head.generation)
                    if self.tutor:
                        self.tutor(stretch, state, head, self.rival, sheet)
                    else:
                        _learn(next(lessons), state.model, stretch.day, sheet)
                    results = sheet.close()
                described = (replace(result, catalog_version=version) for result in results)
                made += zip(stretch.steps, described, strict=True)
                head = replace(
                    head,
                    position=stretch.after,
                    events=head.events + sum(result.events for result in results),
                    positives=head.positives + sum(result.metrics.positives for result in results),
                )
            if state and head.events and any(stretch.lesson for stretch in group):
                head = replace(head, checkpoint=self._save(state, head))
            head = self.ledger.commit(run_id, expected, before.step_id, made, head)
            expected = head.step_id
            logger.info(
                "%s: trained until %s, %s events in all",
                self.recipe.name,
                iso(head.position.marks.end),
                f"{head.events:,}",
            )
        notes = state.notes if state else {}
        total = scorecard.total
        auc, bands = total.metrics().auc, tuple(total.bands())
        return Outcome(
            head, plan.batch, plan.parent, plan.rebuild, auc, bands, notes, catalog_version=version
        )

    def _restore(self, head: Head) -> Checkpoint:
        settings = self.recipe.settings
        if head.checkpoint:
            state = Checkpoint.load(self.files, head.checkpoint, settings.offset)
        else:
            state = Checkpoint(OffsetModel(self.recipe.features, settings.offset))
        state.model.tune = settings.tune
        return state

    def _save(self, state: Checkpoint, head: Head) -> str:
        end = head.position.marks.end
        if not state.model.is_finite():
            raise DpaError(
                f"The {self.recipe.name} model diverged before {iso(end)}, and that state was not kept. "
                f"Turn models.{self.recipe.name}.tune on, or lower its offset.step_size, and run again."
            )
        folder = f"checkpoints/{self.recipe.name}/{to_datetime(end):%Y%m%dT%H%M}-{uuid4().hex[:12]}"
        state.save(self.files, folder)
        return folder


def _learn(lesson: Iterable[Examples], model: OffsetModel, day: int, sheet: Sheet) -> None:
    try:
        for examples in lesson:
            scores = examples.features.teach(model, examples.labels, examples.weights, day)
            sheet.add(examples, scores, model)
    finally:
        if isinstance(lesson, Generator):
            lesson.close()  # it may be reading ahead on another thread


def _between_checkpoints(stretches: Sequence[Stretch]) -> Iterator[Sequence[Stretch]]:
    """A checkpoint follows each day of data, and precedes the newest traffic."""
    busy = [index for index, stretch in enumerate(stretches) if stretch.lesson.trials]
    cuts = {index for index in range(1, len(stretches)) if stretches[index].day != stretches[index - 1].day}
    for start, end in pairwise(sorted({0, *cuts, *busy[-1:], len(stretches)})):
        yield stretches[start:end]
