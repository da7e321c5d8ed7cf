"""The ad server for tests: in this process, or as the real `dpa serve`."""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import httpx
import polars as pl
from fastapi.testclient import TestClient

from dpa_core.store.events import Selection
from dpa_core.workspace import MODELS, Workspace
from dpa_tasks.ingest import store_served_events
from dpa_tasks.registry.tracking import CHAMPION, Tracking, registered_name
from dpa_tasks.server.app import create_app
from dpa_tasks.server.champions import LocalChampions
from dpa_tasks.server.runtime import Runtime
from tests import marketplace
from tests.servers.programs import free_port

PATIENCE_SECONDS = 300
_BEHIND = """
from dpa_core import clock
from dpa_tasks.cli.app import main
clock.now = lambda now=clock.now: now() - {}
main()
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def copy_champions(workspace, champions):
    """As the keeper would, from a registry."""
    local = LocalChampions(workspace.home)
    for model in MODELS:
        if snapshot := getattr(champions, model):
            local.add(model, champions.versions[model], "test", snapshot.save)


def promote(workspace, model, seed, damage=lambda: None, alias=CHAMPION):
    from dpa_tasks.registry.models import register

    tracking, snapshot = Tracking.connect(workspace), getattr(marketplace.champions(seed), model)
    tracking.registry_id(model)
    run = tracking.client.create_run(tracking.experiment(model)).info.run_id
    version = register(tracking, model, run, snapshot, uuid4().hex, {})
    damage()
    tracking.client.set_registered_model_alias(registered_name(model), alias, version)
    return version


def stored(workspace, kind, *columns):
    store_served_events(workspace)
    events = workspace.events.read(kind, columns, Selection(workspace.events.newest_batch()))
    return events.sort("timestamp", pl.col(columns[0]))


class Calls:
    """What a publisher and a shop send."""

    @property
    def keyed(self):
        return {"Authorization": f"Bearer {(self.workspace.home / 'serving/api_key').read_text().strip()}"}

    def ads(self, user=None, count=1, **page):
        response = self.post("/v1/ads", json={"user": user, "page": page, "count": count})
        assert response.status_code == 200, response.text
        return response.json()["ads"]

    def report(self, keyed=True, **event):
        return self.post("/v1/events", json=event, headers=self.keyed if keyed else {})

    def health(self):
        return self.get("/health").json()


class InProcess(Calls, TestClient):
    """With no keeper. Inside a `with` block, it follows catalogs and champions."""

    def __init__(self, workspace):
        self.workspace = Workspace.open(workspace.home)
        self.runtime = Runtime(self.workspace)
        super().__init__(create_app(self.runtime), follow_redirects=False)


class Served(Calls, httpx.Client):
    def __init__(self, workspace, port, options, behind, variables):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE_SECONDS, trust_env=False)
        self.workspace, self.port, self.log = workspace, port, workspace.home / "serve.log"
        inherited = {name: value for name, value in os.environ.items() if not re.match("DPA_|MLFLOW_", name)}
        command = [
            sys.executable,
            "-c",
            _BEHIND.format(behind),
            "serve",
            f"--home={workspace.home}",
            f"--port={port}",
        ]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *options],
                env=inherited | variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.get("/health").is_success


@contextmanager
def served(workspace, *options, port=None, behind=0, **variables):
    """Its clock may be `behind`, so that a test need not wait for the end of a window."""
    server = Served(workspace, port or free_port(), options, behind, variables)
    try:
        eventually(server.is_up)
        yield server
    finally:
        server.close()
        server.process.terminate()
        server.process.wait()


@contextmanager
def serving_page(html):
    """A publisher's page, at another origin."""

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f"<!doctype html>{html}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{site.server_port}"
        finally:
            site.shutdown()
