"""The real `dpa serve`, with a real registry."""

import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import psutil

from dpa_core.serving.state.opening import open_state
from dpa_core.serving.state.spend import daily_spend
from tests import marketplace
from tests.ad_server import eventually, promote, served, stored
from tests.servers.programs import free_port

WOMAN = {"age": 22, "gender": "f"}
BUDGETED = marketplace.CAMPAIGNS.replace(
    '{ goal = "prospecting", product_groups.all = { bid = 0.6',
    '{ total_budget = 25, goal = "prospecting", product_groups.all = { bid = 0.6',
)


class Traffic:
    """Visitors who click all they see, and a record of what the server acknowledged."""

    def __init__(self, url):
        self.url, self.stop = url, threading.Event()
        self.acknowledged = {"impressions": set(), "clicks": set(), "pixel": set()}
        self.pctrs, self.failures = set(), []

    def run(self):
        with httpx.Client(base_url=self.url, timeout=300, trust_env=False) as client:
            while not self.stop.wait(0.01):
                try:
                    self._visit(client)
                except httpx.HTTPError as error:
                    self.failures.append(error)

    def _visit(self, client):
        reply = client.post("/v1/ads", json={"user": WOMAN, "count": 2}).raise_for_status().json()
        for ad in reply["ads"]:
            product = ad["products"][0]
            self.pctrs.add(
                (reply["champions"]["click"], ad["advertiser_id"], product["product_id"], ad["pctr"])
            )
            client.get(product["impression_url"]).raise_for_status()
            self.acknowledged["impressions"].add(product["impression_id"])
            assert client.get(product["click_url"]).status_code == 302
            self.acknowledged["clicks"].add(product["impression_id"])
        view = {"event_id": uuid4().hex, "advertiser_id": "books", "product_id": "p1", "action": "view"}
        client.post("/v1/events", json=view).raise_for_status()
        self.acknowledged["pixel"].add(view["event_id"])

    def goes_on(self, clicks=40):
        goal = len(self.acknowledged["clicks"]) + clicks
        eventually(lambda: len(self.acknowledged["clicks"]) >= goal)


def test_under_load_swaps_fail_no_request_and_a_kill_loses_no_event_and_overruns_no_budget(tracked):
    marketplace.fill(tracked, BUDGETED)
    promote(tracked, "lookalike", 0), promote(tracked, "click", 0)
    port = free_port()
    traffic = Traffic(f"http://127.0.0.1:{port}")
    with ThreadPoolExecutor(6) as pool:
        try:
            with served(tracked, "--workers=2", port=port) as server:
                visitors = [pool.submit(traffic.run) for _ in range(6)]
                for seed in (1, 0):
                    version = promote(tracked, "click", seed)
                    eventually(lambda: any(each[0] == version for each in traffic.pctrs.copy()))  # noqa: B023
                assert not traffic.failures
                os.killpg(server.process.pid, signal.SIGKILL)
                eventually(lambda: traffic.failures)
            with served(tracked, port=port, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{free_port()}") as server:
                assert server.health()["champions"] == {"click": 3, "lookalike": 1}
                eventually(lambda: server.health()["failing"] == ["Copying the champions"])
                traffic.goes_on()
                keeper = psutil.Process(server.process.pid).children()
                server.process.kill()
                assert not psutil.wait_procs(keeper, 60)[1]
        finally:
            traffic.stop.set()
    assert [visitor.result() for visitor in visitors] == [None] * 6

    for kind, ids in traffic.acknowledged.items():
        copies = Counter(stored(tracked, kind, "event_id")["event_id"])
        assert ids <= copies.keys() and set(copies.values()) == {1}
    billed = (
        stored(tracked, "clicks", "advertiser_id", "cost_micros")
        .filter(advertiser_id="shoes")["cost_micros"]
        .sum()
    )
    spend = daily_spend(open_state(tracked)).filter(advertiser_id="shoes")
    assert 20_000_000 < billed == spend["billed_micros"].sum() <= 25_000_000
    # Versions 1 and 3 are one model, and no reply mixes it with version 2.
    scores = {(version == 2, *product): set() for version, *product, _ in traffic.pctrs}
    for version, *product, pctr in traffic.pctrs:
        scores[version == 2, *product].add(pctr)
    assert {len(each) for each in scores.values()} == {1}
    assert scores[True, "books", "p4"] != scores[False, "books", "p4"]


def test_a_corrupt_champion_is_refused_and_the_next_is_taken(tracked):
    def damage():
        newest = max(tracked.home.glob("mlartifacts/**/scorer.npz"), key=lambda path: path.stat().st_mtime_ns)
        newest.write_bytes(newest.read_bytes()[:1000])

    marketplace.fill(tracked)
    promote(tracked, "click", 0)
    with served(tracked) as server:
        (before,) = server.ads({"location": "44418"})
        promote(tracked, "click", 1, damage)
        eventually(lambda: server.health()["failing"])
        assert (server.health()["champions"], server.ads({"location": "44418"})[0]["pctr"]) == (
            {"click": 1},
            before["pctr"],
        )
        assert "Version 2 of dpa-click is refused" in server.log.read_text()

        promote(tracked, "click", 1)
        eventually(lambda: (server.health()["champions"], server.health()["failing"]) == ({"click": 3}, []))
        assert 'dpa_ads_total{dpa_type="location"} 2.0' in server.get("/metrics").text
        server.get(before["products"][0]["click_url"])
        server.process.terminate()
        assert server.process.wait() == 0
    assert "Traceback" not in server.log.read_text()
    assert [batch.kind for batch in tracked.events.batches() if batch.kind != "requests"] == [
        "impressions",
        "clicks",
    ]
    assert [path.name[:7] for path in tracked.home.glob("serving/champions/*/")] == ["click-3"]
