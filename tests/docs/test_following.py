"""The README's and the tutorial's commands, and then other pages' on the tutorial's workspace."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from dpa_core.workspace import Workspace
from dpa_tasks.status import read_status
from tests.ad_server import stored
from tests.docs.pages import ROOT, blocks
from tests.docs.reader import Reader
from tests.merchant import answer, web_server
from tests.servers.mlflow import running_mlflow

EXAMPLES = ROOT / "examples/tutorial"


def test_the_readme_leads_to_an_ad_that_a_trained_model_chose(tmp_path):
    with Reader(tmp_path) as reader:
        reply = json.loads(reader.follow("README.md").splitlines()[-1])

    assert reply["champions"] == {"click": 1}
    assert "socks" in reply["ads"][0]["products"][0]["title"]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """One who has followed the two pages that need the ad server, and has the files that the pages name."""
    with Reader(tmp_path_factory.mktemp("reader")) as reader:
        for name, content in files().items():
            (reader.home / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        reader.follow("docs/tutorial.md")
        key = (reader.server.workspace.home / "serving/api_key").read_text().strip()
        assert "campaign spring" in follow(reader, "ad-server", KEY=key)
    return reader


def first_toml(page):
    return next(block.text for block in blocks(page) if block.language == "toml")


def ad_log(rows):
    """Each row is a time, a product, whether it was clicked, and a request."""
    lines = [
        f"{time},u{request},travel,f,{product},{int(clicked)},,{request},wool"
        for time, product, clicked, request in rows
    ]
    return "\n".join(["shown_at,visitor,placement,sex,sku,was_clicked,cpc,request_id,query", *lines, ""])


def files():
    item = "<item><g:id>{id}</g:id><title>{title}</title><link>{link}</link><g:image_link>{image_link}"
    item += "</g:image_link><g:price>{price}</g:price><g:availability>in_stock</g:availability></item>"
    items = "".join(item.format(**row) for row in pl.read_csv(EXAMPLES / "products.csv").to_dicts())
    feed = f'<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0"><channel>{items}</channel></rss>'
    view = {"event_name": "ViewContent", "event_time": 1767500000, "user_data": {"external_id": "u1"}}
    two_ads_a_request = [
        (f"2026-01-05 00:{n // 2 % 15:02}", ("hat-1", "tent-1")[n % 2], n % 10 == 0, n // 2)
        for n in range(100)
    ]
    return {
        **{name: (EXAMPLES / name).read_text() for name in ("pixel.csv", "products.csv")},
        "log.toml": (EXAMPLES / "mapping.toml").read_text(),
        "log.csv.gz": gzip.compress(ad_log(two_ads_a_request).encode()),
        "capi.json": json.dumps({"data": [view | {"custom_data": {"content_ids": ["hat-1"]}}]}),
        **dict.fromkeys(("feed.xml", "products.xml"), feed),
        "stock.csv": "id,availability\nhat-1,out_of_stock\n",
        "stores.csv": "product_id,location_id\ntent-1,london\n",
        "campaigns.toml": first_toml("docs/campaigns.md"),
    }


def follow(reader, page, **variables):
    return reader.follow(f"docs/{page}.md", DPA_HOME=reader.server.workspace.home, **variables)


def test_the_tutorial_leaves_its_click_in_the_event_store(reader):
    clicks = stored(reader.server.workspace, "clicks", "user_id", "cost_micros")

    assert clicks.filter(user_id="ann")["cost_micros"].to_list() == [900_000]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("shop-events", "capi.json: 1 accepted"),
        ("catalogs", "Undid version"),
        ("campaigns", "pixel events match its catalog"),
        ("broad-audience", "modifier"),
        ("recommendations", ",substitute,"),
        ("refits", "related_product_id"),
        ("reports", '"conversion"'),
    ],
)
def test_a_pages_commands_succeed(reader, page, printed):
    assert printed in follow(reader, page)


def test_the_commands_of_events_and_then_of_search(reader):
    follow(reader, "events")

    assert set(pl.read_csv(reader.home / "one-day.csv")["timestamp"].str.head(10)) == {"2026-01-03"}
    assert pl.read_parquet(reader.home / "batch-1.parquet").height == 2000
    assert "context_term" in follow(reader, "search")


def test_the_commands_of_feeds(reader, monkeypatch):
    with web_server() as shop:
        shop.routes["/feed.xml"] = answer(files()["feed.xml"])
        monkeypatch.setenv(
            "DPA_FEEDS", json.dumps({"acme": {"url": f"{shop.url}/feed.xml", "advertiser": "acme"}})
        )
        follow(reader, "feeds")

    assert len(shop.requests) == 3


def test_the_runbook_mends_a_burst_of_bots(reader):
    bots = [("2026-01-05 00:30", "tent-1", True, n) for n in range(2000)]
    people = [(f"2026-01-05 {hour:02}:00", "hat-1", False, hour) for hour in range(1, 9)]
    (reader.home / "bad.csv").write_text(ad_log(bots + people))
    workspace = reader.server.workspace
    reader.type(
        "dpa ingest impressions bad.csv --mapping log.toml\n"
        "dpa run click || dpa held skip click 2026-01-05T00:30",
        DPA_HOME=workspace.home,
    )

    follow(reader, "runbook")

    assert (reader.home / "dpa-backup.tar.gz").is_file()
    click = read_status(workspace)["click"]
    assert (click.pinned, click.held) == (False, []) and click.champion > 2


def test_the_commands_of_privacy(reader):
    assert "Events removed" in follow(reader, "privacy")


def test_the_workspace_at_last_moves_to_shared_stores(
    reader, postgres_url, s3_url, own_redis, _empty_mlflow_store, tmp_path, monkeypatch
):
    for store, address in {"DATABASE": postgres_url, "FILES": s3_url, "REDIS": own_redis.url}.items():
        monkeypatch.setenv(f"DPA_STORES__{store}", address)
    with running_mlflow(tmp_path / "mlflow", _empty_mlflow_store) as url:
        printed = follow(reader, "stores", MLFLOW_TRACKING_URI=url)

    assert all(store in printed for store in ("MLflow: ", s3_url, "PostgreSQL", "Redis: "))


def test_a_simulation_ends_in_a_report_and_champions(tmp_path):
    with Reader(tmp_path) as reader:
        reader.type(blocks("docs/simulator.md")[0].script + "test -s trial/simulated-truth.csv")

    assert read_status(Workspace.open(tmp_path / "trial"))["click"].champion


@pytest.mark.parametrize(("page", "scores"), [("offset", 2), ("search", 1)])
def test_python_examples_run(page, scores):
    events = {
        "age": ["30", "50"],
        "gender": ["f", "m"],
        "advertiser_id": ["a", "a"],
        "product_id": ["p", "q"],
    }
    names = {"events": pl.DataFrame(events), "frame": pd.DataFrame(events)}
    names["clicked"] = names["labels"] = np.array([0, 1])
    for block in blocks(f"docs/{page}.md"):
        if block.language == "python":
            exec(block.text, names)

    assert len(names["scores"]) == scores
