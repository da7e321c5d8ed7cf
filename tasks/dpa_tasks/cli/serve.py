"""`dpa serve`."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from dpa_tasks.cli.options import Home
from dpa_tasks.services.addresses import LOOPBACK, Address, check_free

PORT = 8000


def serve(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = PORT,
    host: Annotated[str, typer.Option(help="The IPv4 address or name to listen on.")] = LOOPBACK,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer requests.")] = 1,
    home: Home = None,
) -> None:
    """Run the ad server until Ctrl-C."""
    from dpa_core.workspace import Workspace
    from dpa_tasks.demo.shops import open_shops
    from dpa_tasks.server.serving import run_server

    workspace, address = Workspace.open(home), Address(host, port)
    check_free({"--port": address})
    open_shops(workspace, address.url)
    print(
        f"Ad server starting at {address.url}. Its API is at /docs, and its preview at /preview.", flush=True
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_server(workspace, address, workers)
