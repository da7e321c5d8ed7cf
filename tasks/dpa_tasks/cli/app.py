"""The list of commands, and how their errors reach the operator."""

import logging
import sys

import typer

from dpa_core.errors import DpaError
from dpa_tasks.cli.demo import demo
from dpa_tasks.cli.ingest import ingest
from dpa_tasks.cli.init import init
from dpa_tasks.cli.run import run
from dpa_tasks.cli.score import score
from dpa_tasks.cli.snapshot import snapshot
from dpa_tasks.cli.status import status
from dpa_tasks.cli.up import up

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Dynamic product ads: from logs to promoted models."""


for _command in (init, demo, up, ingest, run, status, score, snapshot):
    app.command()(_command)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("dpa_core", "dpa_tasks"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except DpaError as error:
        print(f"dpa: {error}", file=sys.stderr)
        sys.exit(1)
