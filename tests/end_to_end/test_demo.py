"""`dpa demo` under the real scheduler. The tests share one stack."""

import csv
import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.end_to_end.stack import launched, served

MODELS = ("click", "conversion", "lookalike")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with served("demo", tmp_path_factory.mktemp("demo") / "a workspace") as dpa:
        for model in MODELS:
            dpa.finished_run(model)
        yield dpa


@pytest.mark.parametrize("model", MODELS)
def test_the_first_scheduled_run_is_green_and_promotes_a_champion(demo, model):
    run = demo.finished_run(model)
    assert run.state == "success"
    assert set(run.states.values()) == {"success"}
    assert {task["try_number"] for task in run.tasks.values()} <= {0, 1}

    # Version 1 is from before Airflow started, and version 2 goes on from it.
    events = demo.airflow(f"assets/events?source_dag_id=dpa_{model}&order_by=timestamp")["asset_events"]
    assert (events[0]["source_run_id"], events[0]["extra"]) == (run.id, {"version": 2})
    champion = demo.champion(model)
    assert int(champion["version"]) >= 2
    assert {"key": "generation", "value": "1"} in champion["tags"]


def test_the_demo_says_that_it_is_simulated(demo):
    assert "simulated" in demo.output.splitlines()[0]


def test_the_conversion_snapshot_has_dozens_of_products_with_target_cpas(demo):
    products = list(csv.DictReader(demo.run("snapshot", "conversion").stdout.splitlines()))
    assert len(products) >= 36
    assert all(float(product["target_cpa"]) > 0 for product in products)


def test_all_five_models_have_champions_and_the_report_compares_what_they_served(demo):
    assert [bool(model["champion"]) for model in demo.status().values()] == [True] * 5
    experiment = json.loads(demo.run("report", "--json").stdout)["experiment"]
    assert experiment["comparisons"][0]["lifts"]["delivery"]["low"] is not None
    served = {share["dpa_type"] for share in experiment["buckets"][1]["types"]}
    assert served >= {"retargeting", "cross_sell", "search", "conversion", "trending"}


def test_traffic_keeps_arriving_and_a_run_with_no_interval_loads_it(demo):
    demo.wait_for(lambda: list((demo.home / "inbox").rglob("pixel/simulated-*")))
    demo.airflow("dags/dpa_lookalike/dagRuns", {"logical_date": None})
    assert demo.finished_run("lookalike", "manual").state == "success"
    assert list((demo.home / "inbox/done/pixel").glob("simulated-*"))


def test_a_backfill_over_trained_windows_succeeds_and_leaves_the_champion(demo):
    day = f"{datetime.now(UTC) - timedelta(days=2):%Y-%m-%d}"
    demo.airflow(
        "backfills", {"dag_id": "dpa_conversion", "from_date": f"{day}T00:00Z", "to_date": f"{day}T06:00Z"}
    )
    run = demo.finished_run("conversion", "backfill")
    assert (run.state, run.states["train"], run.states["promote"]) == ("success", "skipped", "skipped")
    assert "nothing to do" in run.log("validate")
    assert run.id not in {event["source_run_id"] for event in demo.airflow("assets/events")["asset_events"]}


def test_only_the_three_loopback_ports_listen_and_nothing_connects_out(demo):
    connections = []
    for process in demo.descendants():
        with suppress(psutil.NoSuchProcess):
            connections += process.net_connections()
    listening = {tuple(each.laddr) for each in connections if not each.raddr}
    assert listening == {("127.0.0.1", port) for port in demo.ports}
    assert {each.raddr.ip for each in connections if each.raddr} <= {"127.0.0.1"}


def test_airflow_needs_the_password(demo):
    assert httpx.get(f"{demo.airflow_url}/api/v2/dags", timeout=60).status_code == 401
    guess = {"username": "admin", "password": "admin"}
    assert httpx.post(f"{demo.airflow_url}/auth/token", json=guess, timeout=60).status_code == 401


def test_a_second_stack_on_the_workspace_is_refused(demo):
    with launched("up", demo.home) as second:
        second.assert_ends(1, [])
    assert "already up" in second.output


def test_a_browser_goes_from_the_dags_to_the_mlflow_run_and_the_champions(demo, log_in):
    page = log_in(demo)
    page.goto(f"{demo.airflow_url}/dags")
    for dag in (*MODELS, "recommendations", "translation", "feeds"):
        expect(page.get_by_role("link", name=f"dpa_{dag}", exact=True)).to_be_visible()

    page.goto(f"{demo.finished_run('conversion').url}/tasks/evaluate_and_log/details")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="MLflow run").click()
    mlflow = opened.value
    expect(mlflow.get_by_role("heading", name="conversion until")).to_be_visible()
    mlflow.get_by_role("tab", name="Artifacts").click()
    mlflow.get_by_text("snapshot.json").first.click()
    expect(mlflow.get_by_text("dovetail-home").first).to_be_visible()

    mlflow.goto(f"{demo.mlflow_url}/#/models")
    for model in MODELS:
        expect(mlflow.locator("[role=row]", has_text=f"dpa-{model}")).to_contain_text("champion")
