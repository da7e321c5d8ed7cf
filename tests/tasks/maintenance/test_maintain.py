import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from dpa_core import clock
from dpa_core.clock import DAY
from dpa_core.errors import DpaError
from dpa_core.store.events import Selection
from dpa_tasks import pipeline
from dpa_tasks.doctor import examine
from dpa_tasks.maintenance import maintain
from dpa_tasks.pipeline.alias import release, roll_back
from dpa_tasks.registry.models import load_version
from dpa_tasks.registry.tracking import Tracking
from tests.scenario import at, configure, load, steady

TIGHT = """[retention]
recent_versions = 2
version_days = 0
recent_checkpoints = 1
checkpoint_days = 0
run_days = 1
"""


def live(workspace, days):
    """One run, and so one version, for each day."""
    for day in days:
        steady(workspace, [96 * day], per_window=100)
        pipeline.run(workspace, "click", at((day + 1) * DAY))


@pytest.fixture(autouse=True)
def _no_plots(monkeypatch):
    """They are most of a small run's time."""
    monkeypatch.setattr("dpa_tasks.registry.run_log.log_plots", lambda *_: None)


@pytest.fixture
def aged(tracked):
    workspace = configure(tracked, TIGHT)
    live(workspace, range(4))
    return workspace


def registered(workspace):
    versions = Tracking.connect(workspace).client.search_model_versions("name = 'dpa-click'")
    return sorted(int(version.version) for version in versions)


def rows(workspace):
    with closing(sqlite3.connect(workspace.home / "mlflow.db")) as store:
        tables = [name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: store.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}


def files(workspace):
    folders = ("mlartifacts", "checkpoints", "data_docs")
    return {folder: len(list((workspace.home / folder).rglob("*"))) for folder in folders}


def problems(workspace):
    return [finding for finding in examine(workspace) if finding.level == "problem"]


def days_pass(monkeypatch, days):
    later = clock.now() + days * DAY
    monkeypatch.setattr(clock, "now", lambda: later)


def test_the_registry_stops_growing_and_a_rollback_still_works(aged, dpa):
    report = maintain(aged)
    assert (report.versions, report.mlflow_runs, report.checkpoints, report.data_docs_pages) == (2, 2, 2, 2)
    level, on_disk = rows(aged), files(aged)

    live(aged, [4, 5])
    done = dpa("maintain")

    assert done.returncode == 0 and "2 versions" in done.stdout
    assert registered(aged) == [5, 6]
    assert files(aged) == on_disk
    assert [table for table, count in rows(aged).items() if count != level[table]] == [
        "metrics"
    ]  # the series
    assert dpa("maintain").stdout == "Nothing to remove.\n"
    assert not problems(aged)
    assert roll_back(aged, "click", None, "us") == 5


def test_what_people_have_marked_or_made_in_mlflow_stays(aged):
    live(aged, [4])
    tracking = Tracking.connect(aged)
    client = tracking.client
    client.set_registered_model_alias("dpa-click", "audited", "1")
    client.copy_model_version("models:/dpa-click/2", "their-model")
    theirs = [
        client.create_run(tracking.experiment("click"), run_name="an analysis").info.run_id,
        client.create_run(client.create_experiment("theirs"), run_name="click until then").info.run_id,
    ]
    client.delete_run(theirs[1])

    maintain(aged)

    assert registered(aged) == [1, 2, 4, 5]
    assert [client.get_run(run).info.lifecycle_stage for run in theirs] == ["active", "deleted"]
    assert (
        load_version(tracking, "click", 2).metadata.run_id
        == client.get_model_version("their-model", "1").run_id
    )
    assert roll_back(aged, "click", 1, "us") == 1


def test_every_version_stays_from_a_move_by_hand_until_the_release(aged):
    Tracking.connect(aged).client.set_registered_model_alias("dpa-click", "champion", "2")
    assert maintain(aged).versions == 0

    pipeline.run(aged, "click", at(4 * DAY))
    report = maintain(aged)
    assert report.versions == 0 and "dpa release click" in str(report)

    release(aged, "click", "us")
    maintain(aged)
    assert registered(aged) == [1, 2, 4]


def test_a_repeat_finishes_what_a_kill_interrupted(aged, monkeypatch):
    def killed(*_, **__):
        raise KeyboardInterrupt

    for step in ("mlflow.MlflowClient.delete_model_version", "pathlib.Path.unlink", "shutil.rmtree"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(step, killed)
            maintain(aged)
        assert not problems(aged)
    days_pass(monkeypatch, 1)

    maintain(aged)

    assert registered(aged) == [3, 4]
    for folder in ("checkpoints/click", "data_docs/click", "mlartifacts/dpa-click/models"):
        assert len(list((aged.home / folder).iterdir())) == 2


def test_it_runs_beside_training(aged):
    with ThreadPoolExecutor() as pool:
        training = pool.submit(live, aged, [4, 5])
        while not training.done():
            maintain(aged)
    training.result()

    assert aged.ledger("click").head().events == 600
    assert Tracking.connect(aged).champion("click") == 6
    assert not problems(aged)


def test_another_store_gets_soft_deletions(tracked, tmp_path, monkeypatch):
    uri = f"sqlite:///{(tracked.home / 'mlflow.db').rename(tmp_path / 'theirs.db')}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    workspace = configure(tracked, TIGHT)
    live(workspace, range(3))

    assert (maintain(workspace).mlflow_runs, maintain(workspace).mlflow_runs) == (1, 0)

    experiment = [Tracking.connect(workspace).experiment("click")]
    assert len(MlflowClient(uri).search_runs(experiment, run_view_type=ViewType.DELETED_ONLY)) == 1
    assert len(MlflowClient(uri).search_logged_models(experiment)) == 2


def test_the_wrong_registry_is_refused_and_the_rest_is_done(aged, _empty_mlflow_store, tmp_path, monkeypatch):
    (tmp_path / "wrong.db").write_bytes(_empty_mlflow_store.read_bytes())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'wrong.db'}")

    with pytest.raises(DpaError, match=r"(?s)MLFLOW_TRACKING_URI.*The rest of the maintenance was done"):
        maintain(aged)

    assert aged.versions("click").get(1)


def test_the_series_has_a_run_for_each_month_and_old_months_go(tracked):
    workspace = configure(tracked, "[retention]\nseries_months = 2")
    steady(workspace, [0, 27 * 96 - 1, 27 * 96, 60 * 96], per_window=100)  # February starts on day 27
    pipeline.run(workspace, "click", at(61 * DAY))
    tracking = Tracking.connect(workspace)

    def series():
        runs = tracking.client.search_runs([tracking.experiment("click")], "tags.series = 'all windows'")
        return {
            run.info.run_name[-7:]: len(tracking.client.get_metric_history(run.info.run_id, "events"))
            for run in runs
        }

    assert series() == {"2026-01": 2, "2026-02": 1, "2026-03": 1}
    maintain(workspace)
    assert series() == {"2026-02": 1, "2026-03": 1}


def test_events_go_only_under_a_retention_that_was_set(tracked, monkeypatch):
    for day in (0, 100, 200):
        load(tracked, "impressions", timestamp=[day * DAY])
    pipeline.run(tracked, "click", at(201 * DAY))
    assert maintain(tracked).events == 0

    workspace = configure(tracked, "[retention]\nevent_days = 10")
    report = maintain(workspace)

    assert report.events == 2 and "kept for the click model" in str(report)
    assert workspace.events.count("impressions", Selection(3)) == 1
    days_pass(monkeypatch, 1)
    maintain(workspace)
    assert len(list(workspace.home.glob("events/**/*.parquet"))) == 1


def test_rejects_go_by_age_and_raw_files_only_if_asked(workspace, monkeypatch):
    names = (
        "rejects/clicks/a.jsonl",
        "inbox/done/clicks/a.csv",
        "inbox/refused/clicks/b.csv",
        "inbox/clicks/c.csv",
    )
    paths = [workspace.home / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))  # written long ago, and moved here just now

    def left(settings):
        maintain(configure(workspace, f"[retention]\n{settings}"))
        return [path.exists() for path in paths]

    assert left("inbox_days = 30") == [True, True, True, True]
    days_pass(monkeypatch, 31)
    assert left("") == [False, True, True, True]
    assert left("inbox_days = 30") == [False, False, True, True]


def test_a_lost_database_does_not_make_every_file_a_stray(tracked, monkeypatch):
    live(tracked, [0])
    before = set(tracked.home.glob("*/*/**/*"))
    (tracked.home / "dpa.db").unlink()
    days_pass(monkeypatch, 1)

    maintain(configure(tracked, ""))

    assert set(tracked.home.glob("*/*/**/*")) == before
