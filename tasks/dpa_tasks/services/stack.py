"""Everything that `dpa up` runs, in the order it starts."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from filelock import FileLock, Timeout

from dpa_core.errors import DpaError
from dpa_core.serving.state.keys import api_key
from dpa_core.serving.state.opening import open_state
from dpa_core.workspace import Workspace
from dpa_tasks.services.addresses import Address, check_free
from dpa_tasks.services.airflow_services import USER, EmbeddedAirflow
from dpa_tasks.services.supervisor import Service, Supervisor, python_module

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stack:
    workspace: Workspace
    airflow: Address
    mlflow: Address | None
    """None when MLFLOW_TRACKING_URI names an MLflow of the operator's."""
    ad_server: Address

    @contextmanager
    def running(self) -> Iterator[Supervisor]:
        """Starts every server and prints its address. Ctrl-C or SIGTERM ends the block quietly."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        home = self.workspace.home
        environment = self._environment()
        airflow = EmbeddedAirflow(home, self.airflow, environment)
        with suppress(KeyboardInterrupt), Supervisor(home) as supervisor:
            log.info("Starting the servers. Their logs are in %s", supervisor.logs)
            if self.mlflow:
                supervisor.start(_mlflow_server(self.workspace, self.mlflow, environment))
            supervisor.complete(airflow.migration())
            for service in airflow.services():
                supervisor.start(service)
            supervisor.start(_ad_server(self.ad_server, environment))
            supervisor.wait_until_ready()

            print(f"Airflow  {self.airflow.url}  user: {USER}  password: {airflow.password}")
            if self.mlflow:
                print(f"MLflow   {self.mlflow.url}")
            print(f"Ads      {self.ad_server.url}/preview  user: any  key: {self._api_key()}")
            print("Ready. Ctrl-C stops everything.", flush=True)
            try:
                yield supervisor
            finally:
                log.info("Stopping the servers.")

    def _api_key(self) -> str:
        """One that the operator has set is theirs to know."""
        settings = self.workspace.settings.serving
        return "serving.api_key" if settings.api_key else api_key(open_state(self.workspace), settings)

    def _environment(self) -> dict[str, str]:
        """What every server inherits."""
        environment = {**os.environ, "DPA_HOME": str(self.workspace.home)}
        if self.mlflow and not self.workspace.settings.mlflow_url:
            environment["DPA_MLFLOW_URL"] = self.mlflow.url
        # Tasks report to Airflow over HTTP, which a proxy could not bring back to this machine.
        unproxied = environment.get("no_proxy") or environment.get("NO_PROXY")
        environment["no_proxy"] = ",".join(filter(None, [unproxied, self.airflow.local_host]))
        return environment


@contextmanager
def claim_stack(
    workspace: Workspace, host: str, airflow_port: int, mlflow_port: int, port: int
) -> Iterator[Stack]:
    """Refuses a second stack on one workspace, and a busy port, before anything slow is done."""
    lock = FileLock(workspace.home / "locks" / "up.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        raise DpaError(f"dpa is already up on {workspace.home}. Stop that one first.") from None
    with held:
        addresses = {"--airflow-port": Address(host, airflow_port), "--port": Address(host, port)}
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            addresses["--mlflow-port"] = Address(host, mlflow_port)
        check_free(addresses)
        stack = Stack(
            workspace, addresses["--airflow-port"], addresses.get("--mlflow-port"), addresses["--port"]
        )
        if not stack.airflow.is_loopback:
            log.warning("Other machines can reach %s. Nothing is encrypted, and MLflow has no login.", host)
        yield stack


def _ad_server(address: Address, environment: dict[str, str]) -> Service:
    command = python_module("dpa_tasks.cli", "serve", "--host", address.host, "--port", str(address.port))
    return Service("ad-server", command, environment, lambda: address.fetch("/health") is not None)


def _mlflow_server(workspace: Workspace, address: Address, environment: dict[str, str]) -> Service:
    from dpa_tasks.registry.tracking import initialise_store

    command = python_module(
        *("mlflow", "server", "--host", address.host, "--port", str(address.port), "--workers", "1"),
        *("--backend-store-uri", initialise_store(workspace)),
        *("--default-artifact-root", (workspace.home / "mlartifacts").as_uri(), "--no-serve-artifacts"),
    )
    defaults = {
        "MLFLOW_ENABLE_AI_GATEWAY": "false",  # a proxy to other hosts
        "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": address.url,  # off loopback, MLflow would refuse its own pages
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # job workers that dpa never uses
    }
    return Service("mlflow", command, defaults | environment, lambda: address.fetch("/health") is not None)
