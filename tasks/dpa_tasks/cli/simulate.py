"""`dpa simulate`."""

import gc
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import ValidationError

from dpa_core.clock import iso
from dpa_core.simulation.scenario import Scenario
from dpa_tasks.cli.options import Home

if TYPE_CHECKING:
    from dpa_core.simulation.truth import Truth

_USUAL = Scenario.model_construct()
_TROUBLES_SHOWN = 5


def _option(field: str, **more: Any) -> Any:
    return typer.Option(help=Scenario.model_fields[field].description, **more)


def simulate(
    home: Home = None,
    seed: Annotated[int, _option("seed")] = _USUAL.seed,
    days: Annotated[int, _option("days")] = _USUAL.days,
    warm_days: Annotated[int, _option("warm_days")] = _USUAL.warm_days,
    start: Annotated[str, _option("start", metavar="DATE")] = f"{_USUAL.start}",
    requests_per_hour: Annotated[int, _option("requests_per_hour")] = _USUAL.requests_per_hour,
    advertisers: Annotated[int, _option("advertisers")] = _USUAL.advertisers,
    newcomers: Annotated[int, _option("newcomers")] = _USUAL.newcomers,
    products: Annotated[int, _option("products")] = _USUAL.products,
    users: Annotated[int, _option("users")] = _USUAL.users,
    train_every_hours: Annotated[int, _option("train_every_hours")] = _USUAL.train_every_hours,
) -> None:
    """Fill an empty workspace by serving, logging and training in a simulated marketplace."""
    given = {name: value for name, value in locals().items() if name in Scenario.model_fields}
    try:
        scenario = Scenario.model_validate(given)
    except ValidationError as error:
        mistake = error.errors()[0]
        option = "".join(f"--{name}".replace("_", "-") for name in mistake["loc"])
        raise typer.BadParameter(
            mistake["msg"].removeprefix("Value error, "), param_hint=option or None
        ) from None

    gc.set_threshold(50_000)  # MLflow's many lasting objects would be searched over and over
    from dpa_core.workspace import Workspace
    from dpa_tasks.simulation import loop

    workspace = Workspace.create(home)
    for chatty in ("dpa_core", "dpa_tasks.pipeline", "dpa_tasks.server"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    truth = loop.simulate(workspace, scenario)
    _summarise(truth, scenario, workspace.home / "simulated-truth.csv")


def _summarise(truth: "Truth", scenario: Scenario, path: Path) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    print(f"All simulated, with seed {scenario.seed}, from {iso(truth.start)} to {iso(truth.end)}.")
    table = Table("type", box=box.SIMPLE_HEAD)
    for heading in ("impressions", "clicks", "spend", "conversions", "expected", "CPA"):
        table.add_column(heading, justify="right")
    for row in truth.totals("dpa_type").iter_rows(named=True):
        spend, expected = row["spend_micros"] / 1e6, row["expected_conversions"]
        counts = (f"{row[name]:,}" for name in ("impressions", "clicks"))
        cpa = f"{spend / expected:.2f}" if expected else ""
        table.add_row(
            row["dpa_type"], *counts, f"{spend:,.2f}", f"{row['conversions']:,}", f"{expected:,.0f}", cpa
        )
    Console().print(table)
    print("Expected conversions include those yet to come, and the CPA is by them.")
    if truth.troubles:
        print(
            f"Held windows and failed runs: {len(truth.troubles)}",
            *truth.troubles[:_TROUBLES_SHOWN],
            sep="\n  ",
        )
    truth.totals().write_csv(path)
    print(f"The truth by day, bucket, advertiser and type is in {path}. Next: `dpa report` or `dpa up`.")
