"""`dpa spend`."""

import sys
from typing import Annotated

import typer

from dpa_tasks.cli.options import Home


def spend(
    by_bucket: Annotated[
        bool, typer.Option("--by-bucket", help="A row for each bucket of an experiment.")
    ] = False,
    home: Home = None,
) -> None:
    """Print what the ad server has billed each campaign on each UTC day, as CSV."""
    from dpa_core.feeds.export import without_formulas
    from dpa_core.models.snapshot import with_decimal_money
    from dpa_core.serving.state.opening import open_state
    from dpa_core.serving.state.spend import daily_spend
    from dpa_core.workspace import Workspace

    state = open_state(Workspace.open(home))
    state.mend()
    table = daily_spend(state, by_bucket)
    sys.stdout.write(without_formulas(with_decimal_money(table)).write_csv())
