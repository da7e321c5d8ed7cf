"""`dpa export`."""

import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from dpa_core.clock import to_micros
from dpa_core.errors import DpaError
from dpa_core.feeds.kinds import KINDS
from dpa_tasks.cli.ingest import EventKind
from dpa_tasks.cli.options import Home, time_option


def export(
    kind: EventKind,
    output: Annotated[
        Path | None,
        typer.Option(
            dir_okay=False, help="A .csv, .jsonl or .parquet file. Default: CSV on standard output."
        ),
    ] = None,
    start: Annotated[datetime | None, time_option("Only events at or after this time.", "--from")] = None,
    until: Annotated[datetime | None, time_option("Only events before this time.")] = None,
    batch: Annotated[str | None, typer.Option(help="Only this batch, by number or file name.")] = None,
    home: Home = None,
) -> None:
    """Write stored events in time order, in the columns that ingest reads."""
    from dpa_core.feeds import export as events
    from dpa_core.store.events import Selection
    from dpa_core.store.local_files import LocalFiles
    from dpa_core.workspace import Workspace
    from dpa_tasks.ingest import store_served_events

    workspace = Workspace.open(home)
    store_served_events(workspace)
    store = workspace.events
    first, end = (None if time is None else to_micros(time) for time in (start, until))
    if first is not None and end is not None and first >= end:
        raise typer.BadParameter("--from must be before --until.")
    selection = Selection(store.newest_batch(), first, end)
    if batch is not None:
        chosen = store.batch(store.find_batch(batch))
        if chosen.retracted_at is not None:
            raise DpaError(f"Batch {chosen.number} is retracted, so its events are no longer stored.")
        if chosen.kind != kind:
            raise DpaError(f"Batch {chosen.number} holds {chosen.kind}. Export that kind.")
        selection = replace(selection, batch=chosen.number, after_batch=chosen.number - 1)
    if output is None:
        events.export(store, KINDS[kind], selection, events.write_csv, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    write = events.writer_for(output)
    unfinished = f"{output.name}.part"  # so that half an export is never taken for a whole one
    try:
        with LocalFiles(output.parent).create(unfinished) as file:
            count = events.export(store, KINDS[kind], selection, write, file)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise DpaError(f"{output} cannot be written ({error.strerror}). Choose another place.") from error
    output.with_name(unfinished).replace(output)
    print(f"Wrote {count:,} events to {output}.", file=sys.stderr)
