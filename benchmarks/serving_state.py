"""What the serving state costs in Redis, beside SQLite: CPU for each operation, and memory.

It measures the whole server at `--redis`, so give it an empty one that nothing else uses.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import redis
import typer

from dpa_core import clock
from dpa_core.serving.delivery import request_id
from dpa_core.serving.state.history import read_profile
from dpa_core.serving.state.interface import Call, State
from dpa_core.serving.state.opening import open_state
from dpa_core.serving.state.spend import Budget
from dpa_core.serving.state.tickets import Ticket
from dpa_core.serving.state.tracking import record_click, record_events, record_impression
from dpa_core.workspace import Workspace

_IMPRESSIONS_EACH, _VIEWS_EACH = 20, 5
_TOGETHER = 20
"""Reports that share a commit, as under load."""


def main(url: str = typer.Option(..., "--redis"), users: int = 1000) -> None:
    client = redis.Redis.from_url(url)
    for name in ("SQLite", "Redis"):
        if name == "Redis":
            os.environ["DPA_STORES__REDIS"] = url
        with TemporaryDirectory() as home:
            (state := open_state(Workspace.create(Path(home)))).mend()
            _use(state, users, partial(_timed, client, name))
    for kind, pattern, count in (
        ("a user's history", "u:*", users),
        ("a counted id", "once:*", users * (_IMPRESSIONS_EACH + _VIEWS_EACH)),
        ("a waiting event", "journal", state.waiting()),
    ):
        keys = client.scan_iter(f"dpa:*:{pattern}", 1000)
        print(f"Bytes for {kind}: {sum(client.memory_usage(key, samples=0) for key in keys) / count:,.0f}")


def _use(state: State, users: int, timed: Callable) -> None:
    """Each user has 20 impressions, a click and 5 views, and an id of 36 characters."""
    now, ids = clock.now(), [f"{number:036x}" for number in range(users)]
    tickets = [_ticket(user, number, now) for number in range(_IMPRESSIONS_EACH) for user in ids]
    views = [_view(user, number, now) for number in range(_VIEWS_EACH) for user in ids]
    for what, calls in {
        "an impression": [Call(record_impression, (ticket, now)) for ticket in tickets],
        "a click": [Call(record_click, (ticket, Budget(10**12, None), now)) for ticket in tickets[:users]],
        "a shop event": [Call(record_events, ([("pixel", view, None)], now)) for view in views],
    }.items():
        with timed(what, len(calls)):
            for start in range(0, len(calls), _TOGETHER):
                state.record(calls[start : start + _TOGETHER])
    with timed("a profile", users):
        for user in ids:
            read_profile(state, user, now + 1)


def _ticket(user: str, number: int, now: int) -> Ticket:
    logged = {"user_id": user, "advertiser_id": f"shop-{number}", "campaign_id": "retargeting"}
    logged |= {"product_id": f"sku-{number:08}", "category": "Apparel > Shoes", "product_category": "Shoes"}
    logged |= {f"feature_{place}": "some value" for place in range(20)}
    return Ticket(f"{request_id(now)}-12-1", now, now + clock.DAY, "", 500_000, 0.01, None, None, logged)


def _view(user: str, number: int, now: int) -> dict[str, str]:
    seen = {"advertiser_id": f"shop-{number}", "product_id": f"sku-{number:08}", "action": "view"}
    return {"event_id": request_id(now), "timestamp": str(now), "user_id": user, **seen}


@contextmanager
def _timed(client: redis.Redis, name: str, what: str, count: int) -> Iterator[None]:
    def used() -> tuple[float, float]:
        info = client.info("cpu")
        return time.process_time(), info["used_cpu_user"] + info["used_cpu_sys"]

    before = used()
    yield
    own, theirs = ((end - start) / count * 1e6 for start, end in zip(before, used(), strict=True))
    print(f"{name}, {what}: {own:,.0f} µs of CPU" + (f", and {theirs:,.0f} in Redis" * (name == "Redis")))


if __name__ == "__main__":
    typer.run(main)
