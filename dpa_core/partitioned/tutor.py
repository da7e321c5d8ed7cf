"""The driver's part in training a stretch: round after round, it merges what the partitions have learned."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Lock
from uuid import uuid4

from dpa_core.chain.stretches import Stretch
from dpa_core.evaluation.gate import GateSettings, lost_duel
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.models.click import Click
from dpa_core.offset.merging import merge
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.replica import Progress
from dpa_core.offset.settings import Rates
from dpa_core.partitioned.cluster import Brief, Cluster, Places
from dpa_core.partitioned.dealing import deal
from dpa_core.partitioned.exercises import Exercises, Report
from dpa_core.partitioned.rounds import Round, lay_rounds
from dpa_core.partitioned.settings import SparkSettings
from dpa_core.partitioned.slices import Slicer
from dpa_core.store.files import FileStore
from dpa_core.store.ledger import Head
from dpa_core.training.scorecard import Rival, Sheet

_CAUTIONS = (1, 4, 16)
"""A merge that overshoots is made again, with this many times the crowding."""
_ANY_LOSS = GateSettings(log_loss_margin=0)
_MERGING = Lock()
"""One candidate at a time is in memory. Nor may two threads read arrays' headers at once, in Python 3.11."""


@dataclass(frozen=True)
class ClusterTutor:
    recipe: Click
    cluster: Cluster
    settings: SparkSettings

    def __call__(
        self, stretch: Stretch, state: Checkpoint, head: Head, rival: Rival | None, sheet: Sheet
    ) -> None:
        recipe, files = self.recipe, self.recipe.store.files
        recipe.evict(state, stretch)
        if tuner := state.model.state().tuner:
            tuner.trial = None  # one process may have begun it, and its copies would fall behind
        rounds = lay_rounds(stretch, head.events, self.settings, state.model.tune)
        slicer = Slicer(self.cluster, Brief.of(recipe), recipe, self.settings.partitions)
        examples = deal(slicer, stretch, state.delays, rounds)

        folder = f"checkpoints/{recipe.name}/rounds-{uuid4().hex}"  # where maintenance finds a killed run's
        try:
            if rival:
                with files.create(f"{folder}/champion.npz") as file:
                    rival.scorer.save(file)
            champion = (f"{folder}/champion.npz", rival.head) if rival else None
            exercises = Exercises(recipe.settings.offset, stretch, head.generation, folder, champion)
            state.model = _Course(files, examples, exercises).follow(state.model, rounds, sheet)
        finally:
            files.delete_folder(folder)


@dataclass(frozen=True)
class _Course:
    """A model goes by the name of its file."""

    files: FileStore
    examples: Places
    exercises: Exercises

    def follow(self, model: OffsetModel, rounds: Sequence[Round], sheet: Sheet) -> OffsetModel:
        start, rates, tune = self._save(model), model.rates(), model.tune
        for number, each in enumerate(rounds):
            if each.is_trial:
                merged, reports, rates = self._trial(start, each, rounds[number + 1])
            else:
                merged, reports = self._round(start, each, rates)
            for report in reports:
                sheet.include(each.step, report.subtotal, rates if tune else None)
            self.files.delete(start)
            start = merged
        return self._load(start)

    def _round(self, start: str, each: Round, rates: Rates) -> tuple[str, list[Report]]:
        """A merge must not be clearly worse than its start on the very events that it has learned."""
        tasks = self.examples.gather(partial(self.exercises.train, start, rates), each.places)
        reports = sorted((report for task in tasks for report in task), key=lambda report: report.partition)
        examples = sum(report.examples for report in reports)
        crowding = 1 + sum(report.uses for report in reports) / max(examples, 1)
        spent = [report.progress for report in reports]
        for caution in _CAUTIONS:
            with _MERGING:
                model = self._load(start)
                merge(model, self._progress(reports), rates, caution * crowding)
                spent.append(merged := self._save(model))
                del model
            (duel,) = self.examples.gather(partial(self.exercises.compare, merged, start), [each.checked_at])
            if not lost_duel(duel, _ANY_LOSS):
                break
        self.files.delete(*spent[:-1])
        return merged, reports

    def _trial(self, start: str, each: Round, following: Round) -> tuple[str, list[Report], Rates]:
        """All candidates train at once. Their merged models are judged on events that none has learned."""
        settings, tuner = self.exercises.settings, self._load(start).state().tuner
        assert tuner is not None
        candidates = [tuner.rates, *tuner.neighbours(settings)]
        with ThreadPoolExecutor(len(candidates), "dpa-candidate") as threads:
            names, reports = zip(*threads.map(partial(self._round, start, each), candidates), strict=True)
        sums = self.examples.gather(partial(self.exercises.judge, names), following.places)
        winner, evidence = tuner.choose(candidates, sum(sums[1:], sums[0]))

        model = self._load(names[winner])
        model.adopt(candidates[winner], evidence)
        self.files.delete(*names)
        return self._save(model), reports[0], candidates[winner]

    def _progress(self, reports: Sequence[Report]) -> Iterator[Progress]:
        for report in reports:
            with self.files.open(report.progress) as file:
                yield Progress.load(file)

    def _load(self, name: str) -> OffsetModel:
        with self.files.open(name) as file:
            return OffsetModel.load(file, self.exercises.settings)

    def _save(self, model: OffsetModel) -> str:
        with self.files.create(name := f"{self.exercises.folder}/{uuid4().hex}.npz") as file:
            model.save(file)
        return name
