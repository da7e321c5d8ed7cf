import csv
import json
import sqlite3
from itertools import count

import pytest

from dpa_core.errors import DpaError
from dpa_core.serving.buckets import Assignment
from dpa_core.serving.engine import Engine
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.request import User
from dpa_core.serving.state.tracking import record_click
from dpa_tasks.doctor.experiment import check_aliases
from dpa_tasks.forgetting import forget_users
from dpa_tasks.registry import models
from dpa_tasks.server.keeper import Keeper
from dpa_tasks.server.runtime import Runtime
from tests import marketplace
from tests.ad_server import InProcess, copy_champions, eventually, promote, served, stored
from tests.campaigning import book
from tests.scenario import configure

EXPERIMENT = """
[experiment]
id = "test"
buckets.control.share = 0.25
buckets.b.share = 0.25
"""
CHALLENGED = EXPERIMENT + 'buckets.b.models.click = "next"'
BUDGETED = marketplace.CAMPAIGNS.replace(
    '{ goal = "prospecting",', '{ total_budget = 4.8, goal = "prospecting",'
)
BID_REQUEST = {
    "id": "auction",
    "imp": [{"id": "1", "native": {"request": json.dumps({"assets": [{"id": 0, "title": {"len": 9}}]})}}],
    "site": {"domain": "news.example"},
    "user": {"id": "ann"},
}


def user_in(workspace, bucket):
    assignment = Assignment(workspace.settings.experiment)
    return next(id for id in map("u{}".format, count()) if assignment.of_user(id).name == bucket)


def ask(server, user, path="/v1/ads", **body):
    """Only shoes' campaign `new` reaches this floor."""
    page = {"site": "news.example", "floor_price": 0.6}
    body = {"user": {"id": user, "location": "44418"}, "page": page, **body}
    return server.post(path, json=body, headers=server.keyed).json()


def click(server, reply):
    server.get(reply["ads"][0]["products"][0]["click_url"])


def requests(server, *columns):
    server.runtime.requests.flush()
    return stored(server.workspace, "requests", *columns).select(columns).rows()


def test_a_bucket_spends_its_own_share_and_the_commands_show_it(tracked, dpa, monkeypatch):
    monkeypatch.setattr("dpa_core.serving.delivery._FRESH_FOR", -1)
    copy_champions(marketplace.fill(tracked, BUDGETED), marketplace.champions())
    server = InProcess(workspace := configure(tracked, EXPERIMENT))
    b, control, rest = (user_in(workspace, name) for name in ("b", "control", ""))
    for user in (b, b, control, rest):
        click(server, ask(server, user))

    assert [bool(ask(server, user)["ads"]) for user in (b, control, rest)] == [False, True, True]
    assert stored(workspace, "impressions", "user_id", "experiment_id", "bucket").select(
        "user_id", "experiment_id", "bucket"
    ).rows() == [*[(b, "test", "b")] * 2, (control, "test", "control"), (rest, None, None)]
    rows = csv.DictReader(dpa("spend", "--by-bucket").stdout.splitlines())
    assert [(row["bucket"], float(row["billed"])) for row in rows] == [
        ("", 0.6),
        ("b", 1.2),
        ("control", 0.6),
    ]
    assert [float(row["billed"]) for row in csv.DictReader(dpa("spend").stdout.splitlines())] == [2.4]
    metrics = server.get("/metrics").text
    assert 'dpa_bucket_share{bucket="b",experiment_id="test"} 0.25' in metrics
    assert 'dpa_bucket_billed_micros_total{bucket="b",experiment_id="test"}' in metrics

    summary, *billed = dpa("explain", "--advertiser=shoes", "--campaign=new").stdout.splitlines()
    assert "can deliver" in summary and "in bucket b, its total budget is spent" in summary
    assert billed[:2] == [
        "  Billed 2.40 today, and 2.40 of 4.80 in all.",
        "    Bucket b: 1.20 today, and 1.20 of 1.20 in all.",
    ]
    about = ("explain", "--advertiser=shoes", "--product=p6", "--location=44418", f"--user={b}")
    assert dpa(*about).stdout.startswith("In bucket b, p6 is not shown")
    assert dpa(*about, "--bucket=control").stdout.startswith("In bucket control, p6 is shown")
    assert "Use one of: b, control" in dpa(*about, "--bucket=c").stderr


def test_a_click_after_the_experiments_end_is_billed_to_its_bucket(market, dpa):
    server = InProcess(workspace := configure(market, EXPERIMENT))
    reply = ask(server, user_in(workspace, "b"))
    click(InProcess(configure(market, "")), reply)

    (row,) = csv.DictReader(dpa("spend", "--by-bucket").stdout.splitlines())
    assert (row["experiment_id"], row["bucket"], row["clicks"]) == ("test", "b", "1")


def test_every_request_is_logged_filled_or_not_but_no_preview_or_explanation(market, dpa):
    server = InProcess(workspace := configure(market, EXPERIMENT))
    user = user_in(workspace, "b")
    filled, unfilled = ask(server, user), ask(server, user, page={"floor_price": 9})
    click(server, filled)
    previews = [ask(server, user, "/v1/preview", bucket=bucket) for bucket in (None, "control")]
    click(server, previews[1])

    assert [each["bucket"] for each in (filled, *previews)] == ["b", "b", "control"] and not unfilled["ads"]
    assert ask(server, user, "/v1/explain", advertiser_id="shoes")["bucket"] == "b"
    assert "Leave it out" in ask(server, user, context={"bucket": "control"})["detail"]
    assert requests(server, "event_id", "user_id", "site", "experiment_id", "bucket") == [
        (filled["request_id"], user, "news.example", "test", "b"),
        (unfilled["request_id"], user, None, "test", "b"),
    ]
    assert stored(workspace, "impressions", "request_id")["request_id"].to_list() == [filled["request_id"]]

    (exported := workspace.home / "requests.csv").write_text(dpa("export", "requests").stdout)
    assert json.loads(dpa("ingest", "requests", exported, "--json").stdout)["duplicates"] == 2


def test_a_request_keeps_no_user_who_opts_out_lacks_consent_or_is_forgotten(market):
    server = InProcess(market)
    for fields in ({}, {"regs": {"gdpr": 1}}, {"test": 1}):
        server.post("/openrtb2/bid", json=BID_REQUEST | fields)
    server.post("/v1/ads", json={"user": {"id": "ann"}}, headers={"Sec-GPC": "1"})
    assert requests(server, "user_id") == [("ann",), (None,), (None,)]

    ask(server, "ann"), ask(server, "bob")
    assert forget_users(market, ["ann"]).events == {"requests": 1}
    assert requests(server, "user_id") == [(None,), (None,), (None,), ("bob",)]


def test_requests_outlast_a_write_that_fails(market):
    server = InProcess(market)
    ask(server, "ann")
    server.runtime.state.file.connection.execute("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.OperationalError):
        server.runtime.requests.flush()
    server.runtime.state.file.connection.execute("PRAGMA query_only = OFF")
    ask(server, "bob")

    assert requests(server, "user_id") == [("ann",), ("bob",)]


def test_an_experiment_waits_for_its_alias_and_then_outlives_mlflow(tracked):
    workspace = configure(marketplace.fill(tracked), CHALLENGED)
    b, control = user_in(workspace, "b"), user_in(workspace, "control")
    promote(workspace, "click", 0)
    assert [each.level for each in check_aliases(workspace)] == ["problem"]
    with served(workspace) as server:
        waiting = ask(server, b)
        assert (waiting["bucket"], server.health()["experiment_id"]) == (None, None)
        assert (
            "Experiment test is not running, as there is no dpa-click@next to serve"
            in server.health()["failing"]
        )

        promote(workspace, "click", 1, alias="next")
        eventually(lambda: server.health()["experiment_id"] and not server.health()["failing"])
        replies = [ask(server, user) for user in (control, b)]
        assert [each["champions"]["click"] for each in replies] == [1, 2]
        assert waiting["ads"][0]["pctr"] == replies[0]["ads"][0]["pctr"] != replies[1]["ads"][0]["pctr"]
    assert "dpa-click has no alias next" in server.log.read_text()
    assert stored(workspace, "requests", "bucket")["bucket"].to_list() == [None, "control", "b"]
    assert [each.level for each in check_aliases(workspace)] == ["ok"]

    (workspace.home / "mlflow.db").unlink()
    assert InProcess(workspace).health()["buckets"]["b"] == {"share": 0.25, "models": {"click": 2}}


def test_a_corrupt_version_is_downloaded_once(tracked, monkeypatch):
    downloads, download = [], models.download_snapshot
    monkeypatch.setattr(models, "download_snapshot", lambda *given: downloads.append(download(*given)))
    promote(tracked, "click", 0, lambda: next(tracked.home.glob("mlartifacts/**/scorer.npz")).write_text(""))
    keeper = Keeper(tracked)
    for _ in range(2):
        with pytest.raises(DpaError, match="Version 1 of dpa-click is refused"):
            keeper.copy_champions()

    assert len(downloads) == 1


def test_a_worker_builds_one_engine_and_one_for_each_model_only_after_a_failure(market, monkeypatch):
    built, build = [], Engine.__init__

    def counted(engine, inventory, champions, *more, **keys):
        built.append(dict(champions.versions))
        assert champions.versions.get("lookalike") != 2, "it fits no engine"
        build(engine, inventory, champions, *more, **keys)

    monkeypatch.setattr(Engine, "__init__", counted)
    InProcess(market)
    assert built == [marketplace.champions().versions]

    copy_champions(market, marketplace.champions(1))
    health = InProcess(market).health()
    assert health["champions"] == {"click": 2, "conversion": 2, "recommendations": 2}
    assert health["failing"] == ["Loading dpa-lookalike"]


def test_champions_are_swapped_while_the_catalog_fails_to_load(server, market, monkeypatch):
    monkeypatch.setattr(Inventory, "load", lambda *_: 1 / 0)
    book(market, BUDGETED)
    eventually(lambda: server.health()["failing"] == ["Following catalogs and campaigns"])
    copy_champions(market, marketplace.champions(1))

    assert eventually(lambda: server.health()["champions"]["click"] == 2)


def test_a_campaign_can_deliver_while_one_bucket_can(market):
    book(
        market,
        marketplace.CAMPAIGNS.replace('{ goal = "prospecting",', '{ daily_budget = 4, goal = "prospecting",'),
    )
    runtime = Runtime(workspace := configure(market, EXPERIMENT))
    delivery, midnight = runtime.delivery, marketplace.NOW
    asked = marketplace.request(User(user_in(workspace, "b"), location="44418"), floor_price_micros=600_000)
    ticket, *_ = delivery.issue(asked, delivery.ads(asked)[0])
    runtime.state.commit(record_click, ticket, delivery.budget(ticket), midnight)

    (standing,) = delivery.standings("shoes", "new", midnight)
    assert [bool(each.blockers) for each in standing.buckets] == [True, False, False]
    assert (
        "can deliver" in standing.summary and "in bucket b, it is ahead of an even pace" in standing.summary
    )
