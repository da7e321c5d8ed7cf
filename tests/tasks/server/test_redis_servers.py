"""Ad servers that share a Redis and a ledger, each in a folder of its own."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import polars as pl

from dpa_core.workspace import Workspace
from dpa_tasks.server.keeper import Keeper
from tests import marketplace
from tests.ad_server import InProcess, eventually, served, stored
from tests.servers.redis import PASSWORD
from tests.serving_state import with_redis
from tests.tasks.server.test_exchange import bid_request, bids

BUDGETED = marketplace.CAMPAIGNS.replace(
    '{ goal = "prospecting", product_groups.all = { bid = 0.6',
    '{ total_budget = 4, goal = "prospecting", product_groups.all = { bid = 0.6',
)
HERE = {"location": "44418"}
"""Shoes have a shop there, so they bid with no model."""


def shoes(server, user=None):
    """Their first product, while their budget lets them bid."""
    ads = server.ads({**HERE, "id": user}, count=2)
    return next((ad["products"][0] for ad in ads if ad["advertiser_id"] == "shoes"), None)


def at(server, url):
    """A tracking URL, as a load balancer might pass it to any server."""
    return server.get(url[url.index("/v1/") :])


def billed(server):
    (standing,) = server.get("/v1/campaigns?advertiser_id=shoes&campaign_id=new", headers=server.keyed).json()
    return standing["spend"]["total_micros"]


def test_two_ad_servers_on_one_redis_keep_one_budget_and_one_frequency_count(
    tmp_path, postgres_url, own_redis, dpa, tracked
):
    (tmp_path / "files").mkdir()
    stores = f'database = "{postgres_url}"\nfiles = "{tmp_path / "files"}"\nredis = "{own_redis.url}"'
    homes = [tmp_path / "one", tmp_path / "other", tracked.home]
    for home in homes:
        home.mkdir(exist_ok=True)
        (home / "dpa.toml").write_text(f"[serving]\nredis_wait_seconds = 60\n[stores]\n{stores}\n")
    *workspaces, third = map(Workspace.open, homes)
    marketplace.fill(third, BUDGETED)

    with ExitStack() as running, ThreadPoolExecutor(8) as pool:
        servers = one, other = [running.enter_context(served(each)) for each in workspaces]
        eventually(lambda: [server.health()["redis"] for server in servers] == ["up", "up"])
        assert one.keyed == other.keyed
        seen = []
        for server, reported_to in ((one, other), (other, one), (one, one), (other, other)):
            seen.append(shoes(server, "ann"))
            assert at(reported_to, seen[-1]["impression_url"]).status_code == 204
        products = [*seen, *(shoes(server) for server in servers * 4)]

        def click_everywhere(some):
            clicks = [pool.submit(at, server, each["click_url"]) for each in some for server in servers * 2]
            assert {click.result().status_code for click in clicks} == {302}

        click_everywhere(products[:2])
        assert stored(third, "clicks", "cost_micros")["cost_micros"].to_list() == [600_000] * 2
        click_everywhere(products[2:4])
        own_redis.stop()
        click_everywhere(products[4:5])
        own_redis.start()  # with nothing in it
        eventually(lambda: [server.health()["redis"] for server in servers] == ["up", "up"])
        eventually(lambda: billed(one) == 3_000_000)
        click_everywhere(products)
        eventually(lambda: not shoes(one) and not shoes(other))
        assert billed(one) == billed(other) == 4_000_000

    shown = stored(third, "impressions", "user_id", "frequency").filter(user_id="ann")
    assert shown["frequency"].to_list() == ["0", "1", "2", "3-4"]
    costs = stored(third, "clicks", "cost_micros")["cost_micros"]
    assert sorted(costs) == [0] * 5 + [400_000] + [600_000] * 6
    spend = pl.read_csv(io.StringIO(dpa("spend").stdout)).select("impressions", "clicks", "billed").sum()
    assert spend.row(0) == (12, 12, 4.0)
    for log in (server.log.read_text() for server in servers):
        assert "Traceback" not in log and PASSWORD not in log


def test_with_redis_down_or_hung_budgets_fail_safe_and_nothing_acknowledged_is_lost(
    workspace, own_redis, monkeypatch
):
    workspace = with_redis(marketplace.fill(workspace, BUDGETED), own_redis.url)
    own_redis.stop()
    view = {"action": "view", "advertiser_id": "shoes", "product_id": "p0", "user_id": "bob"}
    with InProcess(workspace) as server:
        keeper = Keeper(workspace)

        def recover():
            keeper.mend()
            eventually(lambda: (server.health()["redis"], server.health()["failing"]) == ("up", []))

        eventually(lambda: server.health()["failing"])
        assert "dpa_redis_up 0.0" in server.get("/metrics").text
        assert server.report(**view).json()["accepted"] == server.health()["events_waiting"] == 1
        own_redis.start()
        recover()
        assert server.ads({"id": "bob"})[0]["dpa_type"] == "retargeting"
        assert server.get("/v1/choices", headers=server.keyed).json()["users"] == ["bob"]
        product = shoes(server, "ann")
        assert bids(server, bid_request(site={"keywords": "novel"}))

        with own_redis.hanging(), monkeypatch.context() as patch:
            patch.setattr(server.runtime.redis, "_wait_seconds", 0.1)
            ads = server.ads({**HERE, "id": "ann"}, count=2, text="novel")
            assert [ad["advertiser_id"] for ad in ads] == ["books"]  # which has no budget
            assert server.health()["redis"] == "down"
            assert not bids(server, bid_request(site={"keywords": "novel"}))
            assert server.get(product["click_url"]).headers["location"].startswith("https://shop.example/")
            refused = server.get("/v1/campaigns", headers=server.keyed)
            assert refused.status_code == 503 and str(own_redis.port) not in refused.text
        recover()
        assert shoes(server) and billed(server) == 600_000
        arrived = server.get(f"/v1/arrivals?impression_id={product['impression_id']}", headers=server.keyed)
        assert [each["kind"] for each in arrived.json()] == ["clicks", "impressions"]
    assert [stored(workspace, kind, "event_id").height for kind in ("pixel", "clicks")] == [1, 1]
