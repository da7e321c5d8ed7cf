"""Running the ad server: its workers, and the keeper beside them."""

import logging
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import uvicorn

from dpa_core.errors import Unavailable
from dpa_core.serving.state.folder import serving_folder
from dpa_core.serving.state.opening import open_state
from dpa_core.workspace import Workspace
from dpa_tasks.ingest import store_served_events
from dpa_tasks.server.jobs import Jobs
from dpa_tasks.services.addresses import Address
from dpa_tasks.services.supervisor import python_module

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 20
"""How long a start waits for MLflow and for users' history, before it serves from what it has."""


def run_server(workspace: Workspace, address: Address, workers: int) -> None:
    """Until Ctrl-C or SIGTERM."""
    open_state(workspace)  # so that a refusal is said once, and not by each process
    Jobs(workspace.home).forget_failures()
    with TemporaryDirectory(prefix="dpa-metrics-") as metrics, _keeper(workspace) as caught_up:
        os.environ.update(DPA_HOME=str(workspace.home), PROMETHEUS_MULTIPROC_DIR=metrics)
        if not caught_up.wait(_PATIENCE_SECONDS):
            log.warning("The champions or the users' history are still on their way. Starting without them.")
        uvicorn.run(
            "dpa_tasks.server.app:worker_app",
            factory=True,
            host=address.host,
            port=address.port,
            workers=workers,
            log_level="warning",
            access_log=False,  # its URLs are tickets
            server_header=False,
            timeout_keep_alive=75,  # longer than a load balancer's usual 60
            timeout_graceful_shutdown=3,
            timeout_worker_healthcheck=60,
        )
    try:
        store_served_events(workspace)
    except Unavailable as error:
        log.warning(
            "%s Keep %s, and start the server again to store its events.",
            error,
            serving_folder(workspace.home),
        )


@contextmanager
def _keeper(workspace: Workspace) -> Iterator[threading.Event]:
    """Starts it again if it dies. The event is set once it has caught up."""
    caught_up, stop = threading.Event(), threading.Event()
    lifeline, held = os.pipe()
    command, environment = (
        python_module("dpa_tasks.server.keeper"),
        {**os.environ, "DPA_HOME": str(workspace.home)},
    )

    def run() -> None:
        while not stop.is_set():
            with subprocess.Popen(
                command, stdin=lifeline, stdout=subprocess.PIPE, env=environment
            ) as process:
                assert process.stdout
                for _ in process.stdout:
                    caught_up.set()
            if not stop.wait(1):
                log.warning("The keeper stopped with exit code %d, and is started again.", process.returncode)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield caught_up
    finally:
        stop.set()
        os.close(held)
        thread.join()
        os.close(lifeline)
