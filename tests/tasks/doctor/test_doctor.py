import json
import shutil
import socket
import sqlite3
from contextlib import closing
from importlib import metadata

import pytest

from dpa_core import clock
from dpa_core.clock import DAY
from dpa_tasks import pipeline
from dpa_tasks.doctor import examine, stale_champions
from dpa_tasks.pipeline.alias import roll_back
from dpa_tasks.registry.tracking import Tracking
from tests.scenario import T0, WINDOW, advance, at, configure, steady


@pytest.fixture
def trained(tracked):
    steady(tracked, range(4))
    pipeline.run(tracked, "click", at(4 * WINDOW))
    return tracked


def set_clock(monkeypatch, time):
    monkeypatch.setattr(clock, "now", lambda: T0 + time)


def said(workspace, level):
    return "\n".join(f"{each.message} {each.remedy}" for each in examine(workspace) if each.level == level)


def test_a_new_workspace_is_healthy(dpa):
    result = dpa("doctor", "--json")

    assert result.returncode == 0
    assert {"settings", "stores", "versions"} == {
        each["area"] for each in json.loads(result.stdout)["findings"]
    }


def test_a_trained_workspace_is_healthy(trained, dpa, monkeypatch):
    set_clock(monkeypatch, 6 * WINDOW)

    result = dpa("doctor")

    assert result.returncode == 0
    assert "The click champion, version 1, loads." in result.stdout
    assert "The conversion model has events, but no champion." in result.stdout
    assert stale_champions(trained) == []


def test_broken_settings_are_a_finding(tracked, dpa):
    (tracked.home / "dpa.toml").write_text("[retention]\nevent_day = 3")

    result = dpa("doctor", "--json")

    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["level"]) == (1, "problem")
    assert "retention.event_day: unknown key" in finding["message"]


def test_settings_that_the_data_does_not_know_are_named(workspace):
    steady(workspace, [0], per_window=10, page_section="home")
    assert "trains without" not in said(workspace, "warning")

    settings = (
        "[models.click]\nuser_features = ['page_section', 'devise']\n[advertisers.shop]\n[advertisers.shpo]"
    )
    warnings = said(configure(workspace, settings), "warning")

    assert "The click model trains without devise, which" in warnings
    assert "days of data: 'shpo'." in warnings


def test_a_newer_database_is_a_finding(tracked, dpa):
    steady(tracked, [0], per_window=10)
    with closing(sqlite3.connect(tracked.home / "dpa.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '999'")

    result = dpa("doctor")

    assert result.returncode == 1 and "Upgrade dpa" in result.stdout


@pytest.mark.parametrize("name", ["dpa.db", "mlflow.db"])
@pytest.mark.parametrize("intact_bytes", [0, 8192])
def test_a_damaged_database_is_a_finding(tracked, dpa, name, intact_bytes):
    steady(tracked, [0], per_window=10)
    whole = (tracked.home / name).read_bytes()
    (tracked.home / name).write_bytes(whole[:intact_bytes].ljust(len(whole), b"x"))

    result = dpa("doctor")

    assert result.returncode == 1 and f"{name} is damaged" in result.stdout


def test_a_lost_database_is_reported_and_not_replaced(tracked, dpa):
    steady(tracked, [0], per_window=10)
    (tracked.home / "dpa.db").unlink()

    assert "dpa.db is missing" in dpa("doctor").stdout
    assert not (tracked.home / "dpa.db").exists()


def test_lost_and_damaged_files_are_each_named(trained):
    event_file = next(trained.home.glob("events/impressions/*/*.parquet"))
    event_file.unlink()
    newest = trained.files.path(trained.ledger("click").head().checkpoint)
    (newest / "model.npz").write_bytes(b"half")
    next(trained.home.glob("mlartifacts/**/*.npz")).write_bytes(b"half")

    problems = said(trained, "problem")

    assert event_file.name in problems
    assert f"{newest.name} does not load" in problems
    assert "version 1, does not load" in problems
    shutil.rmtree(newest)
    assert "Checkpoints of the click model are missing: 1" in said(trained, "problem")


def test_a_full_disk_refused_files_and_an_old_library_are_reported(workspace, monkeypatch):
    refused = workspace.home / "inbox" / "refused" / "clicks"
    refused.mkdir(parents=True)
    for name in ("a.csv", "a.csv.reason.txt"):
        (refused / name).touch()
    usage, version = shutil.disk_usage(workspace.home), metadata.version
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    monkeypatch.setattr(metadata, "version", lambda name: "1.0" if name == "polars" else version(name))

    problems = said(workspace, "problem")

    assert "0.0 GiB free" in problems
    assert "dpa needs polars" in problems and "1.0 is installed" in problems
    assert "Inbox files were refused: 1," in said(workspace, "warning")


def test_an_unreachable_mlflow_is_one_finding_among_the_others(trained, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://us:secret@127.0.0.1:{closed.getsockname()[1]}")
        findings = examine(trained)

    (problem,) = [each for each in findings if each.level == "problem"]
    assert problem.area == "versions" and "MLflow failed" in problem.message
    assert "secret" not in repr(findings)
    assert any(each.area == "freshness" for each in findings)


def test_the_registry_is_compared_with_the_ledger(trained):
    client = Tracking.connect(trained).client
    client.delete_registered_model_alias("dpa-click", "champion")
    assert "moved by hand, from version 1 to none" in said(trained, "warning")

    client.delete_model_version("dpa-click", "1")
    assert "The ledger has version 1 of dpa-click, and MLflow does not" in said(trained, "problem")


def test_a_stale_champion_says_where_the_data_stops(trained, monkeypatch):
    set_clock(monkeypatch, DAY)

    def cause():
        (message,) = stale_champions(trained)
        assert "has data until 2026-01-05T01:00:00Z" in message
        return message

    assert "no new data has come" in cause()
    steady(trained, [4], rate=0.5)
    assert "no run has learned them" in cause()
    advance(trained, "click", 5 * WINDOW)
    assert "the windows since are held (1)" in cause()
    steady(trained, [5])
    run_id = pipeline.train(trained, pipeline.validate(trained, "click", at(6 * WINDOW)))
    assert "has not been promoted" in cause()
    pipeline.evaluate(trained, run_id)
    trained.versions("click").rule(2, "refused", "it is miscalibrated")
    assert "the gate refused version 2, as it is miscalibrated" in cause()
    roll_back(trained, "click", 1, "ana")
    assert "ana pinned it" in cause()
