"""Any mix of ingests, runs and repairs, against the real stores and registry.

Every impression is of a product of its own, so a checkpoint's counts say how often each was learned.
"""

import shutil
from itertools import count

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dpa_core.errors import DpaError
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.training.holds import decide
from dpa_core.training.retracting import retract_batch
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from dpa_tasks.pipeline import alias
from dpa_tasks.registry import run_log
from dpa_tasks.registry.tracking import Tracking
from tests.scenario import T0, WINDOW, at, load

WINDOWS = [0, 1, 2, 95, 96, 97, 300]
windows = st.sampled_from(WINDOWS)


class History(RuleBasedStateMachine):
    def __init__(self, workspace):
        super().__init__()
        self.workspace, self.tracking = workspace, Tracking.connect(workspace)
        self.files, self.batches = [], {}
        self.champion, self.may_move_back = None, False

    def ingest(self, kind, rows):
        if batch := load(self.workspace, kind, rows).batch:
            self.batches[batch] = kind, rows

    def stored(self, kind):
        return {row["event_id"]: row for own, rows in self.batches.values() if own == kind for row in rows}

    def learned(self, head):
        if head.checkpoint is None:
            return set()
        offset = self.workspace.settings.models.click.offset
        products = Checkpoint.load(self.workspace.files, head.checkpoint, offset).model.products()
        assert set(products["events"]) == {1}
        return set(products["product_id"])

    @initialize()
    def start(self):
        for window in WINDOWS[1:3]:
            self.deliver([window], 2, "with")
            self.run(window)

    @rule(
        places=st.lists(windows, min_size=1, max_size=2),
        size=st.sampled_from([1, 120]),
        clicks=st.sampled_from(["before", "with", "later"]),
    )
    def deliver(self, places, size, clicks):
        """Late, early or in bulk, with the clicks in a file of their own."""
        rows = [
            {"event_id": name, "product_id": name, "timestamp": window * WINDOW + index}
            for place, window in enumerate(places)
            for index in range(size)
            for name in [f"{len(self.files)}-{place}-{index}"]
        ]
        clicked = [
            {"event_id": row["event_id"], "impression_id": row["event_id"], "timestamp": row["timestamp"]}
            for row in rows[::10]
        ]
        self.files += [("impressions", rows), ("clicks", clicked)]
        for file in {"before": self.files[-1:], "with": self.files[-2:], "later": self.files[-2:-1]}[clicks]:
            self.ingest(*file)

    @rule(choice=st.integers(1, 6))
    def deliver_again(self, choice):
        self.ingest(*self.files[-choice % len(self.files)])

    @rule(window=windows, how=st.sampled_from(["run", "run", "review_from", "restate_from"]))
    def run(self, window, how="run"):
        options = {} if how == "run" else {how: at(window * WINDOW)}
        run_id = pipeline.validate(self.workspace, "click", at((window + 1) * WINDOW), **options)
        pipeline.evaluate(self.workspace, pipeline.train(self.workspace, run_id))
        pipeline.promote(self.workspace, "click")

        head, impressions = self.workspace.ledger("click").head(), self.stored("impressions")
        learned, position = self.learned(head), head.position
        due = {name for name, row in impressions.items() if T0 + row["timestamp"] < position.marks.end}
        assert learned <= due
        assert {T0 + impressions[name]["timestamp"] // WINDOW * WINDOW for name in due - learned} <= set(
            position.held
        )
        assert len(due - learned) == sum(hold.waiting.trials for hold in position.held.values())
        waiting = sum(hold.waiting.positives for hold in position.held.values())
        assert (head.events, head.positives) == (
            len(learned),
            len(due & set(self.stored("clicks"))) - waiting,
        )
        versions = self.workspace.versions("click")
        if learned and versions.newest().gate == "promoted" and not versions.last_move().pinned:
            assert self.learned(versions.champion().head) == learned

    @precondition(lambda self: self.batches)
    @rule(choice=st.integers(0, 9))
    def retract(self, choice):
        batch = sorted(self.batches)[choice % len(self.batches)]
        retract_batch(self.workspace, batch, "", "ann", partial_history=False)
        del self.batches[batch]
        self.may_move_back = True
        self.run(0)

    @precondition(
        lambda self: self.champion and self.workspace.versions("click").promoted_before(self.champion.number)
    )
    @rule()
    def roll_back(self):
        try:
            alias.roll_back(self.workspace, "click", None, "ann")
        except DpaError as refusal:  # every earlier champion learned a batch that is now retracted
            assert "No earlier champion" in str(refusal) and self.workspace.events.retractions()
        else:
            self.champion, self.may_move_back = None, True

    @rule(action=st.sampled_from(["accept", "skip"]))
    def decide_and_release(self, action):
        decide(self.workspace, "click", action, None, "ann")
        alias.release(self.workspace, "click", "ann")
        self.run(0)

    @invariant()
    def the_champion_never_moves_back_unasked(self):
        before, now = self.champion, self.workspace.versions("click").get(self.tracking.champion("click"))
        self.learned(now.head)
        if before and now.number != before.number:
            assert now.number > before.number
            assert self.may_move_back or now.head.position.newest_window >= before.head.position.newest_window
            self.may_move_back = False
        self.champion = now


def test_each_event_is_learned_once_whatever_happens(tracked, tmp_path, monkeypatch):
    monkeypatch.setattr(run_log, "log_plots", lambda *_: None)  # half of a small run's time
    numbers = count()

    def history():
        workspace = Workspace.create(tmp_path / str(next(numbers)))
        shutil.copy(tracked.home / "mlflow.db", workspace.home)
        return History(workspace)

    quick = settings(max_examples=5, stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(history, settings=quick)
