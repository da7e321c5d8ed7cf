import json
import os
import shutil

import numpy as np
import pytest
import requests

from dpa_core.errors import DpaError, Unavailable
from dpa_core.store.copying import copy_files, copy_rows
from dpa_core.workspace import Workspace
from dpa_tasks import moving, pipeline
from dpa_tasks.demo.traffic import DemoTraffic
from dpa_tasks.moving import registry
from dpa_tasks.pipeline.alias import release, roll_back
from dpa_tasks.registry.tracking import Tracking, reaching_mlflow
from dpa_tasks.server.champions import LocalChampions
from tests.scenario import WINDOW, advance, at, score, steady
from tests.servers.mlflow import running_mlflow
from tests.servers.stores import put, shared_in
from tests.shop import stock

LOGIN = "ann:mlflow-password-3e8a"


def traffic(workspace, window):
    ids = [f"{window}-{number}" for number in range(2000)]
    steady(workspace, [window], event_id=ids, page_section=np.arange(2000) % 7)


def train(workspace, window):
    traffic(workspace, window)
    run = pipeline.train(workspace, pipeline.validate(workspace, "click", at((window + 1) * WINDOW)))
    report = pipeline.evaluate(workspace, run, plots=False)
    pipeline.promote(workspace, "click")
    return report


def interrupt(monkeypatch, module, name, after):
    """The call goes through, and then the move dies, once."""
    real, calls = getattr(module, name), []

    def dying(*arguments):
        calls.append(real(*arguments))
        if len(calls) == after:
            raise DpaError("interrupted")
        return calls[-1]

    monkeypatch.setattr(module, name, dying)


def test_a_workspace_goes_on_from_another_machine_as_if_it_had_stayed(
    tracked, dpa, tmp_path, postgres_url, s3_url, _empty_mlflow_store, monkeypatch
):
    stock(tracked, "shop", [{"product_id": "p"}])
    for window in range(3):
        train(tracked, window)
    old = Tracking.connect(tracked).client
    old.delete_model_version("dpa-click", "1")  # as maintenance would, so the others get new numbers
    old.set_registered_model_alias("dpa-click", "challenger", "2")
    losses = old.get_metric_history(old.get_model_version("dpa-click", "3").run_id, "log_loss")
    assert dpa("report").returncode == 0
    put(tracked.files, "inbox/searches/waiting.csv", "timestamp,user_id,query\n2026-01-05,ann,tents\n")
    (rows := tmp_path / "rows.csv").write_text("advertiser_id,product_id,page_section\nshop,p,3\n")
    scores, batches = dpa("score", "click", rows).stdout, dpa("batches").stdout
    stayed = Workspace.open(shutil.copytree(tracked.home, tmp_path / "stayed"))

    shared_in(tracked.home, postgres_url, s3_url)
    assert "Run `dpa move`" in dpa("batches").stderr
    assert "MLFLOW_TRACKING_URI" in dpa("move").stderr
    with running_mlflow(tmp_path / "server", _empty_mlflow_store) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url.replace("//", f"//{LOGIN}@"))
        theirs = Tracking.connect(stayed)
        theirs.registry_id("click")
        theirs.client.create_model_version("dpa-click", "s3://b/m", tags={"moved_from": "2", "snapshot": "x"})
        assert "one registry serves one workspace" in dpa("move").stderr
        theirs.client.delete_registered_model("dpa-click")

        interrupt(monkeypatch, registry, "add_version", after=1)
        interrupt(monkeypatch, moving, "copy_rows", after=1)
        tries = [dpa("move") for _ in range(3)]
        assert [each.returncode for each in tries] == [1, 1, 0]
        assert "Nothing was left" in dpa("move").stdout
        shutil.rmtree(tracked.home / "moved")
        assert not list(tracked.home.rglob("*.db")) and not (tracked.home / "events").exists()
        assert (dpa("score", "click", rows).stdout, dpa("batches").stdout) == (scores, batches)
        findings = dpa("doctor").stdout
        assert "version 2, loads" in findings and "by hand" not in findings

        worker = shared_in(tmp_path / "worker", postgres_url, s3_url)
        new = Tracking.connect(worker)
        assert new.client.get_registered_model("dpa-click").aliases == {"champion": "2", "challenger": "1"}
        run = new.client.get_model_version("dpa-click", "2").run_id
        assert worker.runs.get(worker.versions("click").champion().run_id).mlflow_run == run
        assert new.client.get_metric_history(run, "log_loss")[0].value == losses[0].value
        assert "validation" in [each.path for each in new.client.list_artifacts(run)]
        assert len(new.client.search_runs([new.experiment("reports")])) == 1
        assert worker.files.find("inbox/searches/waiting.csv")

        report = train(worker, 3)
        traffic(stayed, 3), advance(stayed, "click", 4 * WINDOW)
        assert score(worker, "click", page_section="3") == score(stayed, "click", page_section="3")
        assert (
            report.version == json.loads(dpa("status", "--json").stdout)["models"]["click"]["champion"] == 3
        )
        assert [dpa("rollback", "click").returncode for _ in range(2)] == [0, 0]
        assert new.champion("click") == 1
        shown = [report, new.client.search_runs([new.experiment("click")]), findings, dpa("status"), tries]
        assert url in report.mlflow_url and LOGIN not in repr(shown)

        with pytest.raises(DpaError, match="a simulation would replace them"):
            DemoTraffic(Workspace.create(tmp_path / "demo"), at(0))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{stayed.home / 'mlflow.db'}")
    with pytest.raises(Unavailable, match="not the one"):
        roll_back(worker, "click", None, "ann")
    with pytest.raises(DpaError, match="not the one"):
        LocalChampions(worker.home).update(worker)
    assert worker.versions("click").last_move().pinned and worker.versions("click").champion().number == 1
    release(worker, "click", "ann", new_registry=True)
    assert worker.versions("click").newest() is None

    (tracked.home / "dpa.toml").write_text("")
    assert "has moved" in dpa("batches").stderr


def test_mlflow_moves_only_to_a_server(dpa, tracked, shared_registry):
    steady(tracked, [0])
    assert "must name a server" in dpa("move").stderr and (tracked.home / "mlflow.db").exists()


@pytest.mark.parametrize("login", [LOGIN, "ann:with/slash"])
def test_a_failed_upload_to_mlflow_is_explained_without_the_login(login):
    with pytest.raises(Unavailable, match="url: http://mlflow/artifacts"), reaching_mlflow():
        raise requests.HTTPError(f"403 Client Error for url: http://{login}@mlflow/artifacts")


@pytest.mark.usefixtures("shared_registry")
def test_a_process_from_before_the_move_commits_nothing_after_it(
    workspace, postgres_url, tmp_path, monkeypatch
):
    steady(workspace, [0])
    monkeypatch.setattr(moving, "set_aside", lambda *_: None)  # as if killed
    list(moving.move(shared_in(workspace.home, postgres_url, tmp_path / "files")))
    with pytest.raises(Unavailable, match="has moved"):
        steady(workspace, [1])


def test_waiting_updates_keep_their_order_in_a_bucket(workspace, postgres_url, s3_url, tmp_path):
    names = ["inbox/catalog/shop/b.csv", "inbox/catalog/shop/a.csv"]
    for time, name in enumerate(names):
        put(workspace.files, name, "id")
        os.utime(workspace.home / name, (time, time))
    copy_files(workspace.files, bucket := shared_in(tmp_path / "worker", postgres_url, s3_url).files)
    assert [file.name for file in sorted(bucket.walk("inbox"), key=lambda file: file.written_at)] == names


def test_no_number_is_used_twice_after_a_move(workspace, postgres_url, tmp_path):
    for window in range(2):
        traffic(workspace, window)
    workspace.events.retract(2, "its file is unlisted, and an index may still name it", "ann")
    shared = shared_in(tmp_path / "worker", postgres_url, tmp_path / "files")
    copy_rows(workspace.database, shared.database)
    steady(shared, [2])
    with shared.database.read() as connection:
        files = connection.exec_driver_sql("SELECT min(id) FROM event_files WHERE first_batch = 3").scalar()
    assert (shared.events.newest_batch(), files) == (3, 5)


@pytest.mark.usefixtures("shared_registry")
def test_a_database_with_other_data_or_a_busy_workspace_is_left_alone(workspace, postgres_url, tmp_path):
    steady(workspace, [0])
    steady(theirs := shared_in(tmp_path / "theirs", postgres_url, tmp_path / "files"), [1])
    ours, before = shared_in(workspace.home, postgres_url, tmp_path / "files"), theirs.files.walk("events")
    with workspace.database.lock("up"), pytest.raises(DpaError, match="Stop `dpa up`"):
        list(moving.move(ours))
    with pytest.raises(DpaError, match="holds other data"):
        list(moving.move(ours))
    assert theirs.files.walk("events") == before and workspace.events.newest_batch() == 1


def test_files_open_only_with_their_own_database(postgres_server, postgres_url, tmp_path, monkeypatch):
    steady(workspace := shared_in(tmp_path / "home", postgres_url, tmp_path / "files"), [0])
    with pytest.raises(DpaError, match="another database"):
        shared_in(tmp_path / "home", postgres_server.new_database(), tmp_path / "files").events.newest_batch()
    with pytest.raises(DpaError, match="is not where"):
        shared_in(tmp_path / "home", postgres_url, tmp_path / "elsewhere").events.newest_batch()
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(DpaError, match="all machines need one MLflow"):
        Tracking.connect(workspace)
