"""`dpa demo`."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from dpa_core.clock import now
from dpa_tasks.cli.options import Home
from dpa_tasks.cli.serve import PORT
from dpa_tasks.cli.up import AIRFLOW_PORT, MLFLOW_PORT, AirflowPort, Host, MlflowPort, Port
from dpa_tasks.services.addresses import LOOPBACK, Address

if TYPE_CHECKING:
    from dpa_core.workspace import Workspace
    from dpa_tasks.demo.traffic import DemoTraffic

log = logging.getLogger(__name__)

_DELIVERY_SECONDS = 60


def demo(
    home: Home = None,
    up: Annotated[bool, typer.Option(help="After training, run the servers until Ctrl-C.")] = True,
    host: Host = LOOPBACK,
    airflow_port: AirflowPort = AIRFLOW_PORT,
    mlflow_port: MlflowPort = MLFLOW_PORT,
    port: Port = PORT,
) -> None:
    """Fill a workspace with simulated traffic, train the models, and do `dpa up`."""
    from dpa_core.workspace import Workspace
    from dpa_tasks.services.stack import claim_stack

    workspace = Workspace.create(home)
    if not up:
        _train(_fill_and_train(workspace, Address(host, port)), until=now(), plots=True)
        return
    with claim_stack(workspace, host, airflow_port, mlflow_port, port) as stack:
        # The day that dpa has served is left untrained, so that each DAG's first run has real work to show.
        traffic = _fill_and_train(workspace, Address(host, port))
        with stack.running() as servers:
            log.info("More simulated requests are served every minute.")
            while True:
                traffic.deliver(now())
                servers.watch(_DELIVERY_SECONDS)


def _fill_and_train(workspace: "Workspace", ad_server: Address) -> "DemoTraffic":
    from dpa_tasks.demo.shops import open_shops
    from dpa_tasks.demo.traffic import DemoTraffic

    start = now()
    traffic = DemoTraffic(workspace, start)
    print(f"Demo workspace: {workspace.home}. Its shops, people and traffic are all simulated.", flush=True)
    traffic.store_log()
    open_shops(workspace, ad_server.url)
    _train(traffic, until=traffic.serves_from, plots=False)  # the next runs draw them
    traffic.catch_up(until=start)
    return traffic


def _train(traffic: "DemoTraffic", until: int, plots: bool) -> None:
    from dpa_core.workspace import MODELS

    for trouble in traffic.network.train(MODELS, until, plots):
        log.warning("%s The demo goes on without it.", trouble)
