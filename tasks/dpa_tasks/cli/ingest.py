"""`dpa ingest`."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpa_core.errors import DpaError
from dpa_core.feeds.kinds import KINDS
from dpa_tasks.cli.options import AsJson, Home

if TYPE_CHECKING:
    from dpa_core.feeds.ingest import IngestReport, Progress

_COUNTS = ("accepted", "duplicates", "rejected", "forgotten", "conflicts")


def _known_kind(kind: str) -> str:
    if kind not in KINDS:
        raise typer.BadParameter(f"{kind!r} is not one of {', '.join(KINDS)}.")
    return kind


EventKind = Annotated[str, typer.Argument(help=f"One of {', '.join(KINDS)}.", callback=_known_kind)]


def ingest(
    kind: EventKind,
    files: Annotated[list[Path], typer.Argument(help="CSV, TSV, JSON Lines or Parquet, plain or gzipped.")],
    mapping: Annotated[
        Path | None, typer.Option(help="A TOML file that maps the log's columns to ours.")
    ] = None,
    advertiser: Annotated[
        str | None, typer.Option(help="The advertiser that all the rows belong to.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Store nothing; show how the rows are read.")
    ] = False,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Load event files. Each is loaded whole or refused, and bad rows are set aside."""
    from dpa_core.workspace import Workspace
    from dpa_tasks.ingest import loader

    reports, refused = [], []
    with loader(Workspace.open(home), kind, mapping, advertiser, dry_run) as load:
        for path in files:
            try:
                with _progress_bar(path) as progress:
                    reports.append(load(path, progress))
            except DpaError as error:
                refused.append(str(error))
                print(f"dpa: {error}", file=sys.stderr)
                continue
            if not as_json:
                _print_report(reports[-1], dry_run)
    if as_json:
        print(json.dumps(_as_json(reports, refused, dry_run), indent=2))
    if refused:
        raise typer.Exit(1)


@contextmanager
def _progress_bar(path: Path) -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bars:
        stages: dict[str, progress.TaskID] = {}

        def show(stage: str, share: float) -> None:
            if stage not in stages:
                for earlier in stages.values():
                    bars.update(earlier, total=1, completed=1)
                stages[stage] = bars.add_task(f"{path.name}: {stage}", total=None)
            bars.update(stages[stage], total=1 if share else None, completed=share)

        yield show


def _print_report(report: "IngestReport", dry_run: bool) -> None:
    from dpa_tasks.ingest import summary

    print("\n  ".join(summary(report)))
    if not dry_run:
        return
    print("  Dry run: nothing was stored." + (" The first rows read as:" if len(report.preview) else ""))
    # One line for each column, since logs are wider than terminals.
    lines = [[_shown(name), *map(_shown, cells)] for name, cells in _preview(report).items()]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        print("    " + "  ".join(map(str.ljust, line, widths)).rstrip())


def _preview(report: "IngestReport") -> dict[str, list[str | None]]:
    """Each column's first cells, with money in units of the currency."""
    columns: dict[str, list[str | None]] = {}
    for column in report.preview if len(report.preview) else ():
        if column.name in ("cost_micros", "value_micros"):
            amounts = [None if micros is None else f"{Decimal(micros) / 10**6:f}" for micros in column]
            columns[column.name.removesuffix("_micros")] = amounts
        else:
            columns[column.name] = column.cast(str).to_list()
    return columns


def _shown(cell: str | None) -> str:
    """Control characters are escaped, so a cell cannot drive the terminal."""
    if cell is None:
        return "-"
    return (cell if cell.isprintable() else repr(cell)) if len(cell) <= 32 else _shown(cell[:31] + "…")


def _as_json(reports: list["IngestReport"], refused: list[str], dry_run: bool) -> dict[str, object]:
    """Totals over the files, then each file's own figures."""
    files = [
        {
            "file": report.source,
            **{name: getattr(report, name) for name in _COUNTS},
            "reasons": report.reasons,
            "batch": report.batch,
            "rejects_file": report.rejects_file and str(report.rejects_file),
            "notes": report.notes,
            **({"preview": _preview(report)} if dry_run else {}),
        }
        for report in reports
    ]
    return {
        **{name: sum(getattr(report, name) for report in reports) for name in _COUNTS},
        "reasons": sum((Counter(report.reasons) for report in reports), Counter[str]()),
        "dry_run": dry_run,
        "files": files,
        "refused": refused,
    }
