"""The list of commands, and how their errors reach the operator."""

import logging
import sys

import typer

from dpa_core.errors import DpaError
from dpa_tasks.cli.batches import batches
from dpa_tasks.cli.bids import bids
from dpa_tasks.cli.campaigns import campaigns
from dpa_tasks.cli.catalog import catalog
from dpa_tasks.cli.demo import demo
from dpa_tasks.cli.doctor import doctor
from dpa_tasks.cli.evaluate import evaluate
from dpa_tasks.cli.explain import explain
from dpa_tasks.cli.export import export
from dpa_tasks.cli.feeds import feeds
from dpa_tasks.cli.forget import forget
from dpa_tasks.cli.held import held
from dpa_tasks.cli.ingest import ingest
from dpa_tasks.cli.init import init
from dpa_tasks.cli.maintain import maintain
from dpa_tasks.cli.match import match
from dpa_tasks.cli.move import move
from dpa_tasks.cli.report import report
from dpa_tasks.cli.retract import retract
from dpa_tasks.cli.rollback import release, rollback
from dpa_tasks.cli.run import run
from dpa_tasks.cli.score import score
from dpa_tasks.cli.serve import serve
from dpa_tasks.cli.simulate import simulate
from dpa_tasks.cli.snapshot import snapshot
from dpa_tasks.cli.spend import spend
from dpa_tasks.cli.status import status
from dpa_tasks.cli.up import up
from dpa_tasks.full_disk import full_disk

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Dynamic product ads: from logs to promoted models."""


for _command in (
    init,
    demo,
    simulate,
    up,
    serve,
    explain,
    spend,
    bids,
    ingest,
    feeds,
    batches,
    campaigns,
    match,
    export,
    forget,
    run,
    status,
    score,
    snapshot,
    evaluate,
    report,
    retract,
    rollback,
    release,
    doctor,
    maintain,
    move,
):
    app.command()(_command)
app.add_typer(held, name="held")
app.add_typer(catalog, name="catalog")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("dpa_core", "dpa_tasks"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except Exception as error:
        refusal = error if isinstance(error, DpaError) else full_disk(error)
        if refusal is None:
            raise
        print(f"dpa: {refusal}", file=sys.stderr)
        sys.exit(1)
