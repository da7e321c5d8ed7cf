"""The databases, the files that they list, the disk and the inbox."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from posixpath import dirname
from uuid import uuid4

import polars as pl
import sqlalchemy as sa

from dpa_core.errors import DpaError, Unavailable
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.refitting.fits import read_snapshot
from dpa_core.store.ledger import Head
from dpa_core.store.schema import FORMAT_VERSION
from dpa_core.store.schema.events import event_files
from dpa_core.store.schema.ledger import steps, versions
from dpa_core.store.sqlite import DATABASE_FILE
from dpa_core.workspace import MODELS, REFITS, Workspace
from dpa_tasks.doctor.findings import Finding
from dpa_tasks.feeds.scheduled import failing_feeds
from dpa_tasks.inbox import refused_files

_GIB = 2**30
_LOW_DISK, _FULL_DISK = 5 * _GIB, _GIB // 4


def check_ledger(workspace: Workspace) -> Iterator[Finding]:
    path = workspace.home / DATABASE_FILE
    if workspace.settings.stores.database:
        batches = (
            workspace.events.newest_batch()
        )  # opening it checks its format, and that the files are its own
        workspace.database.confirm_locks()  # a standby server takes no writes
        message = f"{workspace.database.name} is in format {FORMAT_VERSION}, and at batch {batches:,}."
        yield Finding("stores", "ok", message)
    elif not (path.exists() and path.stat().st_size) and any((workspace.home / "events").glob("*")):
        yield Finding(
            "stores", "problem", "There are events, but dpa.db is missing or empty.", _restore(path.name)
        )
    elif damage := _find_damage(path):
        yield damage
    else:
        batches = workspace.events.newest_batch()  # opening it refuses a newer format
        yield Finding(
            "stores", "ok", f"dpa.db is sound, in format {FORMAT_VERSION}, and at batch {batches:,}."
        )


def check_file_store(workspace: Workspace) -> Iterator[Finding]:
    files, probe = workspace.files, f"reports/.doctor-{uuid4().hex}"
    if workspace.settings.stores.files:
        with files.create(probe) as file:
            file.write(b"dpa doctor")
        files.delete(probe)
        yield Finding("stores", "ok", f"Files can be written to {files.locate()}, and deleted.")


def check_mlflow_store(workspace: Workspace) -> Iterator[Finding]:
    path = workspace.home / "mlflow.db"
    if path.exists():
        yield _find_damage(path) or Finding("stores", "ok", "mlflow.db is sound.")


def check_event_files(workspace: Workspace) -> Iterator[Finding]:
    query = sa.union(sa.select(event_files.c.name), sa.select(event_files.c.id_index))
    with workspace.events.writing():  # so that none is swept meanwhile
        with workspace.database.read() as connection:
            names = sorted(name for name in connection.scalars(query) if name)
        missing = workspace.files.missing(names)
    if missing:
        yield Finding(
            "stores",
            "problem",
            f"Event files are missing: {len(missing):,} of {len(names):,}, such as {missing[0]}.",
            "Restore them from a backup. Or find their batches with `dpa batches`, withdraw each with "
            "`dpa retract BATCH`, and load its file again.",
        )
    else:
        yield Finding("stores", "ok", f"Event files are in place: {len(names):,}.")


def check_checkpoints(workspace: Workspace) -> Iterator[Finding]:
    for model in MODELS:
        if (head := workspace.ledger(model).head()) is None or head.checkpoint is None:
            continue
        if model in REFITS:
            yield _check_fit(workspace, model, head)
            continue
        remedy = (
            f"Restore checkpoints/{model} from a backup. Or rebuild from a time before the oldest one that "
            f"is lost: `dpa run {model} --restate-from TIME`."
        )
        # Looked for between two readings of the list, as maintenance may be at work.
        gone = _checkpoints(workspace, model)
        gone -= {dirname(file.name) for file in workspace.files.walk(f"checkpoints/{model}")}
        if missing := sorted(gone & _checkpoints(workspace, model)):
            message = f"Checkpoints of the {model} model are missing: {len(missing):,}, from {missing[0]}."
            yield Finding("stores", "problem", message, remedy)
            continue
        try:
            Checkpoint.load(workspace.files, head.checkpoint, workspace.recipe(model).settings.offset)
        except Unavailable:
            raise
        except (DpaError, OSError) as error:
            yield Finding("stores", "problem", f"{head.checkpoint} does not load: {error}", remedy)
        else:
            yield Finding(
                "stores", "ok", f"The {model} model's checkpoints are in place, and the newest loads."
            )


def check_disk(workspace: Workspace) -> Iterator[Finding]:
    free = shutil.disk_usage(workspace.home).free
    message = f"The disk has {free / _GIB:,.1f} GiB free."
    if free >= _LOW_DISK:
        yield Finding("stores", "ok", message)
    else:
        remedy = "Add space, or shorten [retention] in dpa.toml and run `dpa maintain`."
        yield Finding("stores", "problem" if free < _FULL_DISK else "warning", message, remedy)


def check_inbox(workspace: Workspace) -> Iterator[Finding]:
    if refused := refused_files(workspace):
        yield Finding(
            "stores",
            "warning",
            f"Inbox files were refused: {len(refused):,}, such as {refused[0]!r}.",
            "Read the .reason.txt beside each. Correct the file and move it back, or delete it.",
        )


def check_feeds(workspace: Workspace) -> Iterator[Finding]:
    for failure in failing_feeds(workspace):
        yield Finding("stores", "warning", failure, "What it last loaded stays live. Try `dpa feeds NAME`.")


def _check_fit(workspace: Workspace, model: str, head: Head) -> Finding:
    try:
        read_snapshot(workspace.files, workspace.refit(model), head)
    except Unavailable:
        raise
    except (DpaError, OSError, ValueError, pl.exceptions.PolarsError) as error:
        remedy = f"Delete that folder, if it is there. `dpa run {model}` then fits the model again."
        return Finding("stores", "problem", f"{head.checkpoint} does not load: {error}", remedy)
    return Finding("stores", "ok", f"The {model} model's newest fit loads.")


def _checkpoints(workspace: Workspace, model: str) -> set[str]:
    named = [
        sa.select(table.c.head["checkpoint"].as_string()).where(
            table.c.model == model, table.c.head.is_not(None)
        )
        for table in (steps, versions)
    ]
    with workspace.database.read() as connection:
        return {name for name in connection.scalars(sa.union(*named)) if name}


def _find_damage(path: Path) -> Finding | None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        remedy = "Check its permissions and the disk, and run `dpa doctor` again."
        return Finding("stores", "problem", f"{path.name} cannot be read: {error}.", remedy)
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict == "ok":
        return None
    return Finding(
        "stores", "problem", f"{path.name} is damaged: {' '.join(verdict.split())}.", _restore(path.name)
    )


def _restore(name: str) -> str:
    return f"Stop dpa, and restore {name} from a backup. The checks that need it were left out."
