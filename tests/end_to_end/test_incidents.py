"""What an operator sees when something goes wrong."""

import os
import signal
import socket
from contextlib import suppress
from datetime import datetime

import httpx
import polars as pl
import psutil
import pytest
from playwright.sync_api import expect

from dpa_core.clock import DAY, MINUTE, to_micros
from dpa_core.simulation.traffic import Market
from dpa_core.workspace import MODELS, Workspace
from tests.end_to_end.stack import launched, served

OPENING = to_micros(datetime(2026, 1, 1))


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A day's log in the inbox, in which a bot clicks every ad from 20:00 to 20:15, beside a broken file."""
    home = Workspace.create(tmp_path_factory.mktemp("troubled") / "workspace").home
    market = Market(opens_at=OPENING)
    day = market.traffic(OPENING, OPENING + DAY, 2000)
    flooded = market.traffic(OPENING + 1200 * MINUTE, OPENING + 1215 * MINUTE, 2000).impressions
    bot = flooded.select("timestamp", impression_id=pl.col("event_id"))
    day.impressions.write_parquet(home / "inbox/impressions/day.parquet", mkdir=True)
    day.clicks.write_parquet(home / "inbox/clicks/day.parquet", mkdir=True)
    bot.write_parquet(home / "inbox/clicks/bot.parquet")
    (home / "inbox/clicks/broken.parquet").write_bytes(b"cut off")
    with served("up", home, signal.SIGINT) as dpa:
        yield dpa


def test_a_held_window_fails_one_task_once_and_the_rest_is_promoted(troubled):
    run = troubled.finished_run("click")
    assert (run.state, run.states["check_held_windows"], run.states["promote"]) == (
        "failed",
        "failed",
        "success",
    )
    assert run.tasks["check_held_windows"]["try_number"] == 1
    assert "2026-01-01T20:00" in run.log("check_held_windows")
    assert "bots" in run.log("check_held_windows")


def test_the_red_task_links_to_the_data_docs(troubled, log_in):
    page = log_in(troubled)
    page.goto(f"{troubled.finished_run('click').url}/tasks/check_held_windows/details")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Data Docs").click()
    expect(opened.value.frame_locator("iframe").first.locator("body")).to_contain_text("1 held")


def test_a_refused_file_fails_the_run_that_met_it_and_training_goes_on(troubled):
    runs = [troubled.finished_run(dag) for dag in MODELS]
    if all(run.states["load_inbox"] == "success" for run in runs):  # dpa_feeds got there first
        runs.append(troubled.finished_run("feeds"))
    (run,) = [run for run in runs if run.states["load_inbox"] == "failed"]
    assert run.state == "failed"
    assert {(run.states["train"], run.states["evaluate_and_log"]) for run in runs[: len(MODELS)]} == {
        ("success",) * 2
    }
    assert run.tasks["load_inbox"]["try_number"] == 1
    assert "broken.parquet" in run.log("load_inbox")


def test_a_triggered_run_trains_and_promotes_the_traffic_that_came_next(troubled):
    troubled.finished_run("click")
    before = troubled.status()["click"]
    arrived = Market(opens_at=OPENING).traffic(OPENING + DAY, OPENING + DAY + 60 * MINUTE, 2000)
    with Workspace.open(troubled.home).database.lock("inbox"):  # a scheduled run must not see half of it
        for kind in ("impressions", "clicks"):
            file = troubled.home / "inbox" / kind / "next.parquet"
            arrived.by_kind()[kind].write_parquet(file)
            os.utime(file, (0, 0))  # the inbox leaves a file alone while it may still be growing
    troubled.airflow("dags/dpa_click/dagRuns", {"logical_date": None})

    assert troubled.finished_run("click", "manual").state == "success"
    after = troubled.status()["click"]
    assert after["events"] == before["events"] + len(arrived.impressions)
    assert int(troubled.champion("click")["version"]) == after["champion"] > before["champion"]


def test_the_report_shows_in_airflow_beside_the_models_health_and_only_after_a_login(troubled, log_in):
    troubled.finished_run("click")
    assert troubled.wait_for(troubled.trigger("reports")).state == "success"
    page = log_in(troubled)
    page.get_by_role("link", name="Ad reports").click()
    site = page.frame_locator("iframe")
    report = site.frame_locator("iframe").locator("header")
    expect(report).to_contain_text("impressions brought")
    expect(report).to_contain_text("failed validation")
    expect(site.locator(".model", has_text="click").first).to_contain_text("1 held")
    link = site.get_by_role("link", name="days.csv")
    with page.expect_download() as download:
        link.click()
    assert "2026-01-01" in download.value.path().read_text()

    for path in ("", "health", link.get_attribute("href")):
        assert httpx.get(f"{troubled.airflow_url}/dpa/{path}", timeout=60).status_code == 401


def test_a_busy_port_is_named_before_the_demo_does_any_work(workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with launched("demo", workspace.home, f"--airflow-port={port}") as dpa:
            dpa.assert_ends(1, [])
    assert f"port {port} " in dpa.output and "--airflow-port" in dpa.output
    assert workspace.events.newest_batch() == 0


def test_a_dead_server_is_named_and_the_others_stop(workspace):
    def scheduler():
        for process in dpa.descendants():
            with suppress(psutil.NoSuchProcess):
                if process.cmdline()[3:6] == ["dpa_tasks.services.preload", "airflow", "scheduler"]:
                    return process
        return None

    with launched("up", workspace.home) as dpa:
        victim = dpa.wait_for(scheduler)
        descendants = dpa.descendants()
        victim.kill()
        dpa.assert_ends(1, descendants)
    assert "dpa: airflow-scheduler stopped with exit code 137" in dpa.output
