"""Serving states for tests, and tickets to count in them."""

import pytest

from dpa_core import clock
from dpa_core.serving.buckets import EVERYONE
from dpa_core.serving.state.tickets import Ticket
from dpa_core.workspace import Workspace

on_both_back_ends = pytest.mark.parametrize("market", ["embedded", "redis"], indirect=True)


def unsynced(state):
    state.file.connection.execute("PRAGMA synchronous = OFF")
    return state


def with_redis(workspace, url):
    settings = workspace.home / "dpa.toml"
    settings.write_text(f'stores.redis = "{url}"\nserving.redis_wait_seconds = 60\n')
    return Workspace.open(workspace.home)


def ticket(number, bid=10, user="ann", bucket=EVERYONE):
    logged = {"user_id": user, "advertiser_id": "shop", "campaign_id": "sale", "product_id": "p"}
    now = clock.now()
    return Ticket(f"t{number}", now, now + clock.DAY, "", bid, 0.25, None, None, logged, bucket)
