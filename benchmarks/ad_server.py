"""`dpa serve` over loopback, beside its own empty route. The worker and the load have a core each."""

import json
import os
import selectors
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle

import httpx
import numpy as np
import polars as pl
import psutil
import typer

from benchmarks import serving_world
from benchmarks.measuring import dpa_command, scratch_workspace
from dpa_core import clock
from dpa_core.campaigns.loading import load_campaigns
from dpa_core.catalog.updating import update_catalog
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.workspace import MODELS, Workspace
from dpa_tasks.server.champions import LocalChampions

_CONNECTIONS = 16
_ROUNDS = 3
_IMPRESSIONS_EACH = 12
_PING = b"GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n"


def main(products: int = 1_000_000, users: int = 20_000, seconds: float = 5, redis: str = "") -> None:
    """`--redis` takes the URL of a Redis for the serving state. Its keys are left there."""
    if redis:
        os.environ["DPA_STORES__REDIS"] = redis
    with scratch_workspace() as workspace:
        world = serving_world.build(workspace, products)
        for model in MODELS:
            LocalChampions(workspace.home).add(model, 1, "simulated", getattr(world.champions, model).save)
        bodies = _visitors(workspace, world, users)
        requests = [_post(body) for body in bodies]
        with _server(workspace) as (client, process):
            address = ("127.0.0.1", client.base_url.port)
            replies = [client.post("/v1/ads", json=body).json()["ads"] for body in bodies[:2000]]
            print("Winning types:", dict(Counter(ad["dpa_type"] for ads in replies for ad in ads)))
            print("Products a reply:", np.mean([sum(len(ad["products"]) for ad in ads) for ads in replies]))

            rounds = [
                [len(_load(address, each, seconds)) / seconds for each in ([_PING], requests)]
                for _ in range(_ROUNDS)
            ]
            empty, ads = np.median(rounds, axis=0)
            print(f"Requests a second: empty route {empty:,.0f}, /v1/ads {ads:,.0f} ({ads / empty:.3f}).")
            median, p90, p99 = (
                np.percentile(_load(address, requests, 4 * seconds, ads / 2), [50, 90, 99]) * 1000
            )
            print(f"At half load, ms: p50 {median:.2f}, p90 {p90:.2f}, p99 {p99:.2f} ({p99 / median:.1f}x).")
            _changes(workspace, client, world)
            print(f"The worker's memory: {psutil.Process(process.pid).memory_info().rss / 2**30:.2f} GiB.")


def _visitors(workspace: Workspace, world: serving_world.World, count: int) -> list[dict[str, object]]:
    """Stores their history, and gives a request body for each."""
    bodies, events = [], {"pixel": [], "searches": [], "impressions": []}
    for request, profile in world.visits(count, clock.now()):
        user, page, earlier = request.user, request.page, request.time - clock.HOUR
        own = {"timestamp": earlier, "user_id": user.id}
        seen = [
            {**own, "advertiser_id": each.advertiser_id, "product_id": each.product_id}
            for each in profile.shop_events
        ]
        events["pixel"] += [
            row | {"action": each.action} for row, each in zip(seen, profile.shop_events, strict=True)
        ]
        events["searches"] += [own | {"query": query} for query in profile.queries]
        events["impressions"] += [
            row | {"campaign_id": "back", "clicked": place == 0}
            for place, row in zip(range(_IMPRESSIONS_EACH), cycle(seen), strict=False)
        ]
        who = {name: getattr(user, name) for name in ("id", "age", "gender", "location", "device")}
        bodies.append(
            {
                "user": who,
                "page": {"site": page.site, "section": page.section, "language": "en", "text": page.text},
            }
        )
    for kind, rows in events.items():
        ingest_frame(workspace.events, kind, pl.DataFrame(rows))
    return bodies


def _post(body: object) -> bytes:
    content = json.dumps(body).encode()
    head = "POST /v1/ads HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length:"
    return f"{head} {len(content)}\r\n\r\n".encode() + content


@contextmanager
def _server(workspace: Workspace) -> Iterator[tuple[httpx.Client, subprocess.Popen[bytes]]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = time.perf_counter()
    with (
        subprocess.Popen(dpa_command(workspace, "serve", f"--port={port}")) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/health")
                    break
                time.sleep(0.1)
            print(f"Started in {time.perf_counter() - start:.0f} s.")
            yield client, process
        finally:
            process.terminate()


def _load(
    address: tuple[str, int], requests: Sequence[bytes], seconds: float, rate: float | None = None
) -> list[float]:
    """Each reply's latency. With a `rate`, requests fall due evenly, and latency counts from then."""
    latencies, pending, sent = [], cycle(requests), 0
    with ExitStack() as connections, selectors.SelectSelector() as busy:
        idle = [connections.enter_context(socket.create_connection(address)) for _ in range(_CONNECTIONS)]
        start = time.perf_counter()
        while (now := time.perf_counter()) < start + seconds:
            while idle and (due := start + sent / rate if rate else now) <= now:
                connection, sent = idle.pop(), sent + 1
                connection.sendall(next(pending))
                busy.register(connection, selectors.EVENT_READ, (due, bytearray()))
            for key, _ in busy.select(
                max(due - time.perf_counter(), 0) if idle else 1
            ):  # spinning takes a core
                due, reply = key.data
                reply += key.fileobj.recv(1 << 16)
                if _is_whole(reply):
                    latencies.append(time.perf_counter() - due)
                    idle.append(busy.unregister(key.fileobj).fileobj)
    return latencies


def _is_whole(reply: bytearray) -> bool:
    head, ended, body = reply.partition(b"\r\n\r\n")
    if ended and not head.startswith(b"HTTP/1.1 20"):
        raise RuntimeError(reply.decode())
    return bool(ended) and len(body) == int(head.partition(b"content-length: ")[2].partition(b"\r")[0] or 0)


def _changes(workspace: Workspace, client: httpx.Client, world: serving_world.World) -> None:
    """From the commit until the server has it."""
    sold = world.active.filter(advertiser_id="a0").select("product_id", availability=pl.lit("out_of_stock"))
    campaigns = workspace.home / "campaigns.toml"
    campaigns.write_text(campaigns.read_text().replace("bid = 0.", "bid = 1."))
    for name, change in {
        f"{sold.height:,} products sell out": lambda: update_catalog(
            workspace.catalogs, "a0", [sold], partial=True
        ),
        "Every bid changes": lambda: load_campaigns(workspace.catalogs, campaigns),
    }.items():
        change()
        start, version = time.perf_counter(), workspace.editions.newest()
        while client.get("/health").json()["catalog_version"] < version:
            time.sleep(0.05)
        print(f"{name}: served after {time.perf_counter() - start:.1f} s.")


if __name__ == "__main__":
    typer.run(main)
