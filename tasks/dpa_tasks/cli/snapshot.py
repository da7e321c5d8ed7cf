import sys
from typing import Annotated

import typer

from dpa_tasks.cli.options import Home, Model


def snapshot(model: Annotated[Model, typer.Argument(show_default=False)], home: Home = None) -> None:
    """Print the champion's products, as CSV."""
    import polars as pl

    from dpa_core.workspace import Workspace
    from dpa_tasks.registry.models import load_champion
    from dpa_tasks.registry.tracking import Tracking

    table = load_champion(Tracking.connect(Workspace.open(home)), model.value).table()
    # A spreadsheet would run an id that starts like a formula. A plain negative number is safe.
    text = pl.col(pl.String)
    risky = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^-\d+$")
    sys.stdout.write(
        table.with_columns(pl.when(risky).then("'" + text).otherwise(text).name.keep()).write_csv()
    )
