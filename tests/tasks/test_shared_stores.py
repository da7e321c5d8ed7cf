"""Workers that share PostgreSQL, S3 and an MLflow store, and no folder."""

import io
import json
import sys
from itertools import cycle
from random import Random

import polars as pl
import pytest
from mlflow import MlflowClient

from dpa_core import clock
from dpa_core.clock import DAY, iso
from dpa_core.errors import Unavailable
from dpa_core.store import id_index
from dpa_core.store.events import Selection
from dpa_core.workspace import MODELS
from dpa_tasks import inbox
from dpa_tasks.cli.app import main
from dpa_tasks.feeds.scheduled import fetch_feeds
from dpa_tasks.ingest import ingest_file
from tests import ad_server
from tests.merchant import answer, live_ids, product_feed, web_server
from tests.scenario import T0, configure
from tests.servers.s3 import READER_KEY
from tests.servers.stores import shared_in, stored

SETTINGS = """
inbox.settle_seconds = 0
models.recommendations.substitutes.enabled = false
models.lookalike = {negatives_per_product = 20, threshold_users = 100}
retention = {recent_checkpoints = 1, checkpoint_days = 0, inbox_days = 1}
"""
CAMPAIGNS = '[advertisers.shop]\ncampaigns.back = {goal = "retargeting", product_groups.seen = {bid = 5}}\n'
LOG = "timestamp,advertiser_id,product_id\n2026-01-05,shop,p1\n"
GONE = "user-7"


@pytest.fixture
def workspace(shared_workspace):
    return configure(shared_workspace, SETTINGS)


@pytest.fixture
def upload(workspace, s3_server):
    return lambda name, text: s3_server.upload(workspace.files.locate(f"inbox/{name}"), text.encode())


def logs(day):
    """Twenty users each search for, see, click and buy the product of their number."""
    rows = [
        {"timestamp": iso(T0 + day * DAY + turn * clock.MINUTE), "event_id": f"e{day}-{turn}-{product}"}
        | {"user_id": f"user-{turn % 20}", "advertiser_id": "shop", "product_id": f"p{product}"}
        | {"request_id": f"r{day}-{turn}", "query": f"word{turn % 4}", "clicked": int(product == turn % 4)}
        for turn in range(100)
        for product in range(4)
    ]
    shown = pl.DataFrame(rows)
    clicked = shown.filter(clicked=1)
    return {
        "impressions": shown.rename({"timestamp": "when"}).write_csv(),
        "conversions": clicked[::3].select("timestamp", click_id="event_id").write_csv(),
        "pixel": shown[::3].drop("clicked").with_columns(action=pl.lit("add_to_cart")).write_csv(),
    }


def contents(workspace, homes):
    """Of every file in the bucket and in the homes, decoded."""
    files = workspace.files
    found = [files.read(file.name) for file in files.walk("")]
    found += [path.read_bytes() for home in homes for path in home.rglob("*") if path.is_file()]
    return [pl.read_parquet(each).write_json().encode() if each[:4] == b"PAR1" else each for each in found]


def test_two_workers_take_turns_at_everything_and_keep_no_data(
    workspace, shared_registry, upload, postgres_url, s3_url, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(id_index, "MAX_UNINDEXED_FILES", 1)
    for model in (*MODELS, "reports"):  # as a server would choose
        MlflowClient().create_experiment(f"dpa-{model}", (tmp_path / "artifacts" / model).as_uri())
    other = configure(shared_in(tmp_path / "other", postgres_url, s3_url), SETTINGS)
    homes = [workspace.home, other.home]
    turns = cycle(homes)

    def dpa(*arguments, code=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["dpa", *map(str, arguments), "--home", str(next(turns))])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert stop.value.code == code, output
        return output.out + (output.err if code else "")

    def status():
        return json.loads(dpa("status", "--json"))["models"]

    dpa("init")
    upload("catalog/shop/feed.tsv", product_feed(range(4)))
    upload("campaigns/book.toml", CAMPAIGNS)
    upload("impressions/mapping.toml", 'columns.timestamp = "when"')
    upload("clicks/wrong.csv", f"who\n{GONE}\n")
    for kind, text in logs(0).items():
        upload(f"{kind}/log.csv", text + (f"soon,x,{GONE},shop,p1,r,q,0\n" if kind == "impressions" else ""))
    said = dpa("feeds", code=1)
    assert f"{s3_url}/inbox/impressions/log.csv: 400 accepted, 0 duplicates, 1 rejected" in said
    assert f"It is now {s3_url}/inbox/refused/clicks/wrong.csv" in said
    assert b"no column for timestamp" in other.files.read("inbox/refused/clicks/wrong.csv.reason.txt")
    assert len(stored(other, "inbox/done")) == 5

    dpa("run", "all", "--until", iso(T0 + DAY))
    assert {model: own["champion"] for model, own in status().items()} == dict.fromkeys(MODELS, 1)
    for kind, text in logs(1).items():
        upload(f"{kind}/log.csv", text)
    dpa("feeds")
    assert "inbox/done/pixel/2-log.csv" in stored(other, "inbox/done")
    dpa("status")  # so that the other worker resumes
    dpa("run", "all", "--until", iso(T0 + 2 * DAY))
    assert [status()["click"][name] for name in ("champion", "events", "positives")] == [2, 800, 200]

    assert "version 1 is champion" in dpa("rollback", "click")
    dpa("release", "click")
    dpa("held", "accept", "click", "--all")
    dpa("run", "click", "--until", iso(T0 + 2 * DAY))
    dpa("retract", max(batch.number for batch in other.events.batches() if batch.kind == "impressions"))
    assert pl.read_csv(io.StringIO(dpa("export", "impressions"))).height == 400
    dpa("report")
    assert stored(other, "reports", ".html") and stored(other, "data_docs/click", ".html")

    assert any(GONE.encode() in each for each in contents(other, []))
    assert "impressions 20, clicks 5" in dpa("forget", GONE)
    assert not any(GONE.encode() in each for each in contents(other, homes))

    before, later = stored(other, "checkpoints"), clock.now() + 2 * DAY
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: later)
        dpa("maintain")
    assert stored(other, "inbox") == ["inbox/impressions/mapping.toml"]
    assert set(stored(other, "checkpoints")) < set(before)
    findings = json.loads(dpa("doctor", "--json"))["findings"]
    sound = " ".join(each["message"] for each in findings if each["level"] == "ok")
    assert all(words in sound for words in ("PostgreSQL", s3_url, "Event files are in place", "fit loads"))

    for home in homes:
        kept = {path.relative_to(home).parts[:3] for path in home.rglob("*") if path.is_file()}
        copies = {("cache", "files", folder) for folder in ("catalogs", "descriptions", "events")}
        assert kept - copies == {("dpa.toml",)}
        assert {path.suffix for path in home.glob("cache/files/events/*/*/*")} <= {".npy"}

    server = ad_server.InProcess(configure(shared_in(tmp_path / "server", postgres_url, s3_url), SETTINGS))
    with server:
        server.report(action="view", user_id="new", advertiser_id="shop", product_id="p2")
        (ad,) = ad_server.eventually(lambda: server.ads({"id": "new"}))
    assert ad["products"][0]["title"] == "Thing 2"


def test_a_good_file_waits_in_the_inbox_while_s3_refuses_writes(workspace, upload, monkeypatch):
    workspace.events.newest_batch()
    upload("clicks/a.csv", LOG)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="AWS credentials"):
        patch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
        inbox.load_inbox(workspace)
    assert (stored(workspace, "inbox"), workspace.events.newest_batch()) == (["inbox/clicks/a.csv"], 0)
    assert len(inbox.load_inbox(workspace).loaded) == 1


def test_a_file_that_is_replaced_while_it_loads_is_loaded_too(workspace, upload, monkeypatch):
    def load_and_replace(*arguments):
        upload("clicks/a.csv", LOG.replace("p1", "p22"))
        return load(*arguments)

    load = inbox.load_delivery
    upload("clicks/a.csv", LOG)
    with monkeypatch.context() as patch:
        patch.setattr(inbox, "load_delivery", load_and_replace)
        inbox.load_inbox(workspace)
    inbox.load_inbox(workspace)
    assert sorted(workspace.events.read("clicks", ["product_id"], Selection(2))["product_id"]) == [
        "p1",
        "p22",
    ]
    assert stored(workspace, "inbox") == ["inbox/done/clicks/a.csv"]


def test_a_catalog_that_postgresql_cannot_hold_is_refused_and_stops_no_other(workspace, upload):
    endless = Random(0).randbytes(2000).hex()
    upload("catalog/a.csv", f"advertiser_id,product_id,price\n{endless},p1,5\n")
    upload("catalog/shop/b.tsv", product_feed([1]))
    assert len(inbox.load_inbox(workspace).refused) == 1
    assert live_ids(workspace) == {"p1"} and "inbox/refused/catalog/a.csv" in stored(workspace, "inbox")


def test_a_dry_run_stores_nothing(workspace, tmp_path):
    (path := tmp_path / "a.csv").write_text(LOG + "soon,shop,p1\n")
    assert ingest_file(workspace, "clicks", path, dry_run=True).accepted == 1
    assert (workspace.events.newest_batch(), stored(workspace, "")) == (0, ["database-id"])


def test_a_scheduled_feed_reaches_the_other_worker(workspace, postgres_url, s3_url, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with web_server() as server:
        server.routes["/feed"] = answer(product_feed([1, 2]))
        table = f'feeds.shop = {{url = "{server.url}/feed", advertiser = "shop"}}'
        other = configure(shared_in(tmp_path / "other", postgres_url, s3_url), table)
        loaded = [len(fetch_feeds(each).loaded) for each in (configure(workspace, table), other)]
    assert (loaded, len(server.requests), live_ids(other)) == ([1, 0], 1, {"p1", "p2"})
