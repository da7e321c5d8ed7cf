"""The list of commands, and how their errors reach the operator."""

import importlib
import logging
import sys
from pathlib import Path

import typer

from dpa_core.errors import DpaError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Dynamic product ads: from logs to promoted models."""


for _name in ("init", "demo", "up", "ingest", "run", "status", "score", "snapshot"):
    if Path(__file__).with_name(f"{_name}.py").exists():
        app.command()(getattr(importlib.import_module(f"dpa_tasks.cli.{_name}"), _name))


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("dpa_core", "dpa_tasks"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except DpaError as error:
        print(f"dpa: {error}", file=sys.stderr)
        sys.exit(1)
