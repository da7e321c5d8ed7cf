"""`dpa report`."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from dpa_core.clock import to_micros
from dpa_core.errors import DpaError
from dpa_tasks.cli.options import AsJson, Home, time_option
from dpa_tasks.printing import printable

logger = logging.getLogger(__name__)


def report(
    start: Annotated[datetime | None, time_option("Start here. Default: the first event.", "--from")] = None,
    until: Annotated[datetime | None, time_option("End before this. Default: after the last event.")] = None,
    experiment: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Compare its buckets. Default: that of dpa.toml, else the latest."),
    ] = None,
    control: Annotated[
        str | None,
        typer.Option(
            metavar="BUCKET", help="The baseline. Default: that of dpa.toml, else going by the names."
        ),
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="BUCKET", help="Compare only this one. Default: each of the others.")
    ] = None,
    shares: Annotated[
        list[str] | None,
        typer.Option("--share", metavar="BUCKET=SHARE", help="Of users, such as test=0.1; give it for each."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(file_okay=False, help="Also write the page, JSON and CSV into this folder.")
    ] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Report delivery, spend, CPA and happiness, and compare the buckets of an experiment."""
    first, end = (None if time is None else to_micros(time) for time in (start, until))
    if first is not None and end is not None and first >= end:
        raise typer.BadParameter("--from must be before --until.")
    given = dict(map(_read_share, shares or ()))

    from dpa_core.reporting import build_report
    from dpa_core.workspace import Workspace
    from dpa_tasks.ingest import store_served_events
    from dpa_tasks.reports.publishing import PAGE, keep, report_files
    from dpa_tasks.reports.run_log import log_report
    from dpa_tasks.reports.wording import summary

    workspace = Workspace.open(home)
    store_served_events(workspace)
    made = build_report(
        workspace, first, end, experiment=experiment, control=control, test=test, shares=given
    )
    files = report_files(made)
    print(files["report.json"].rstrip() if as_json else "\n".join(map(printable, summary(made))), flush=True)
    filed = keep(workspace, made, files)
    if output:
        _write(files, output)
    logger.info("The page is %s", output / PAGE if output else workspace.files.locate(filed.name_of(PAGE)))
    logger.info("Logged to %s", log_report(workspace, made, filed.key))


def _read_share(text: str) -> tuple[str, float]:
    bucket, _, share = text.rpartition("=")
    try:
        if bucket and 0 < float(share) <= 1:
            return bucket, float(share)
    except ValueError:
        pass
    raise typer.BadParameter(f"{text!r} is not a bucket and its share of up to 1, such as test=0.1")


def _write(files: dict[str, str], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_bytes(text.encode())
    except (PermissionError, NotADirectoryError, IsADirectoryError) as error:
        raise DpaError(
            f"{error.filename} cannot be written ({error.strerror}). Choose another place."
        ) from error
