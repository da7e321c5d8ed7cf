"""Backfills, bad days and upkeep under the real scheduler. The tests share one stack, and go in order."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import quote

import polars as pl
import pytest
from playwright.sync_api import expect

from benchmarks.backfill import IMPRESSIONS_PER_HOUR, WINDOW, Drill, Phase
from dpa_core.clock import DAY, iso
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.training.holds import list_windows
from dpa_core.workspace import Workspace
from tests.end_to_end.stack import Run, served

WINDOWS = 5
ALERTS_MODULE = """
import json
from airflow.sdk import BaseNotifier

class FileNotifier(BaseNotifier):
    template_fields = ("task_name", "text")

    def __init__(self):
        super().__init__()
        self.task_name, self.text = "{{ ti.task_id }}", "{{ exception }}"

    def notify(self, context):
        with open("alerts.jsonl", "a") as file:
            print(json.dumps([context["run_id"], self.task_name, self.text]), file=file)

notifier = FileNotifier()
"""


@pytest.fixture(scope="module")
def drill(tmp_path_factory):
    home = Workspace.create(tmp_path_factory.mktemp("operations") / "workspace").home
    (home / "airflow/config").mkdir(parents=True)
    (home / "airflow/config/alerts.py").write_text(ALERTS_MODULE)
    (home / "alerts.jsonl").touch()
    with served("up", home, DPA_NOTIFIER="alerts:notifier") as dpa:
        dpa.finished_run("click")
        yield Drill(dpa, WINDOWS)


@pytest.fixture
def trained(drill):
    """The drill, with a champion even if the backfills' test was left out."""
    if drill.workspace.versions("click").champion() is None:
        drill.load()
        drill.dpa.wait_for(drill.dpa.trigger("click"))
    return drill


def load(drill, start, end, clicked):
    impressions = drill.market.traffic(start, end, IMPRESSIONS_PER_HOUR).impressions
    ingest_frame(drill.workspace.events, "impressions", impressions.with_columns(clicked=clicked))
    return len(impressions)


def failure(dpa, dag, task, since, **parameters):
    """Triggers a run. Gives the log and the alert of the task that failed, in it or in a scheduled run."""
    dpa.wait_for(dpa.trigger(dag, **parameters))
    run = Run(dpa, dpa.runs(dag, f"state=failed&end_date_gte={quote(since.isoformat())}")[0])
    assert (run.states[task], run.tasks[task]["try_number"]) == ("failed", 1)

    def alerts():
        lines = map(json.loads, (dpa.home / "alerts.jsonl").read_text().splitlines())
        return [text for *source, text in lines if source == [run.id, task]]

    (alert,) = dpa.wait_for(alerts)
    return run.log(task), alert


def test_backfills_of_history_late_data_and_a_retraction_each_equal_one_clean_run(drill):
    seen = []
    for phase in Phase:
        result = drill.run(phase)
        assert result.states == ["success"] * WINDOWS, phase
        assert result.scores == result.clean_scores, phase
        assert result.scores not in seen, phase
        seen.append(result.scores)
    assert not drill.dpa.runs("click", "state=failed")


def test_a_run_waits_for_a_lock_without_a_worker_and_then_goes_on(trained):
    dpa = trained.dpa
    with trained.workspace.database.lock("train-click"):
        ended = dpa.trigger("click")
        deferred = "dags/dpa_click/dagRuns/~/taskInstances?state=deferred&task_id=train"
        dpa.wait_for(lambda: dpa.airflow(deferred)["task_instances"])
    run = dpa.wait_for(ended)
    assert (run.state, run.tasks["train"]["try_number"]) == ("success", 1)


@pytest.mark.parametrize(
    ("first", "windows", "clicked", "why"),
    [(0, 1, True, "bots"), (1, 96, False, "is the tracker of clicks down")],
    ids=["a click flood", "a day with no clicks"],
)
def test_bad_traffic_leaves_the_champion_and_says_why(trained, first, windows, clicked, why):
    dpa, since, start = trained.dpa, datetime.now(UTC), trained.end + first * WINDOW
    # Not its number: this traffic is late by the clock, so a rebuild may register the same model again.
    scores = trained.scores(trained.workspace)
    load(trained, start, start + windows * WINDOW, clicked)
    for text in failure(dpa, "click", "check_held_windows", since):
        assert why in text and iso(start) in text
    assert trained.scores(trained.workspace) == scores


def test_parameters_accept_one_window_and_skip_the_rest_on_record(trained):
    dpa, ledger, start = trained.dpa, trained.workspace.ledger("click"), trained.end + DAY + WINDOW
    before = ledger.head().events
    count = load(trained, start, start + WINDOW, False)
    load(trained, start + WINDOW, start + 2 * WINDOW, False)
    dpa.wait_for(dpa.trigger("click"))
    assert ledger.head().events == before

    run = dpa.wait_for(dpa.trigger("click", accept_windows=[iso(start)], skip_windows="all", reason="a sale"))
    assert ledger.head().events == before + count
    windows = {window.start: window for window in list_windows(trained.workspace, "click")}
    accepted = windows.pop(start)
    assert (accepted.state, accepted.decision.reason) == ("accepted", "a sale")
    assert accepted.decision.by == f"admin (Airflow run {run.id})"
    assert {window.state for window in windows.values()} == {"skipped"}


def test_a_diverged_or_merely_bad_model_leaves_the_champion_and_says_why(trained):
    dpa, start = trained.dpa, trained.end + DAY + 3 * WINDOW
    champion, head = dpa.champion("click")["version"], trained.workspace.ledger("click").head()
    clicked = pl.int_range(pl.len()) % (head.events // head.positives) == 0
    for step_size, task, why in [(1e30, "train", "diverged"), (30.0, "promote", "was refused")]:
        since = datetime.now(UTC)
        settings = f"[models.click.offset]\nstep_size = {step_size}\nscalar_step_size = 30.0\n"
        (dpa.home / "dpa.toml").write_text("[models.click]\ntune = false\n" + settings)
        load(trained, start, start + 4 * WINDOW, clicked)
        start += 4 * WINDOW
        for text in failure(dpa, "click", task, since):
            assert why in text
        assert dpa.champion("click")["version"] == champion


def test_a_stale_champion_reaches_the_notifier(trained):
    for text in failure(trained.dpa, "health", "check_champions", datetime.now(UTC)):
        assert "The click champion" in text and "is stale" in text


def test_maintenance_removes_an_old_runs_logs_and_rows_and_keeps_the_rest(trained):
    dpa = trained.dpa
    dpa.wait_for(dpa.trigger("lookalike"))
    kept, old = (dpa.finished_run("lookalike", kind).id for kind in ("scheduled", "manual"))
    logs = dpa.home / "airflow/logs/dag_id=dpa_lookalike"
    for path in (logs / f"run_id={old}", *logs.glob(f"run_id={old}/**/*")):
        os.utime(path, (0, 0))
    with closing(sqlite3.connect(dpa.home / "airflow/airflow.db", timeout=60)) as database, database:
        database.execute("UPDATE dag_run SET start_date = '2020-01-01 00:00:00' WHERE run_id = ?", [old])

    assert set(dpa.wait_for(dpa.trigger("maintenance")).states.values()) == {"success"}
    runs = {run["dag_run_id"] for run in dpa.runs("lookalike")}
    assert kept in runs and old not in runs
    assert (logs / f"run_id={kept}").exists() and not (logs / f"run_id={old}").exists()


def test_the_trigger_form_offers_the_decisions(drill, log_in):
    page = log_in(drill.dpa)
    page.goto(f"{drill.dpa.airflow_url}/dags/dpa_click")
    page.get_by_role("button", name="Trigger").first.click()
    for title in ("Accept held windows", "Skip held windows", "Rebuild on partial history"):
        expect(page.get_by_text(title).first).to_be_visible()
