"""The inbox: files dropped in `inbox/KIND/` are loaded, then moved out of the way."""

import logging
import os
import shutil
import time
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from dpa_core.errors import DpaError, Unavailable
from dpa_core.feeds.ingest import FileChangedError
from dpa_core.feeds.kinds import KINDS
from dpa_core.feeds.mapping import load_mapping
from dpa_core.workspace import Workspace
from dpa_tasks.ingest import ingest_file, summary

MAPPING_FILE = "mapping.toml"
SETTLE_SECONDS = 3

_UNFINISHED = (".tmp", ".part")
_REASON = ".reason.txt"
_MAX_NAME_BYTES = 230  # leaves room for a number and _REASON

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InboxReport:
    """One message for each file."""

    loaded: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def load_inbox(workspace: Workspace) -> InboxReport:
    """Loads every finished file. Callers take turns, so each returns with all those files stored.

    A crash between loading and moving is harmless: the same file twice is loaded once.
    """
    report = InboxReport()
    with workspace.database.lock("inbox"):
        for kind in KINDS:
            _load_folder(workspace, kind, report)
    return report


def _load_folder(workspace: Workspace, kind: str, report: InboxReport) -> None:
    inbox = workspace.home / "inbox"
    paths = sorted(filter(_is_ready, (inbox / kind).glob("*")))
    mapping_file = inbox / kind / MAPPING_FILE
    try:
        mapping = load_mapping(mapping_file) if paths and mapping_file.exists() else None
    except DpaError as error:
        report.refused.append(f"{error} The files in {inbox / kind} wait until it is corrected.")
        return
    for path in paths:
        if not _is_ready(path):  # the files before it may have taken minutes
            continue
        try:
            loaded = ingest_file(workspace, kind, path, mapping)
        except FileChangedError:
            logger.info("%s is still being written, and waits for the next run.", path)
        except Unavailable:
            raise  # no fault of the file's
        except DpaError as error:
            target = _free_name(path, inbox / "refused" / kind)
            Path(f"{target}{_REASON}").write_text(f"{error}\n", "utf-8", errors="replace")
            shutil.move(path, target)
            report.refused.append(f"{error} It is now {target}.")
        else:
            if loaded.forgotten or loaded.forgotten_rejects:
                path.unlink()
            else:
                shutil.move(path, _free_name(path, inbox / "done" / kind))
            report.loaded.append(" ".join(summary(loaded)))


def delete_copies(workspace: Workspace) -> int:
    """Empties inbox/done and inbox/refused, and returns the number of logs that they held."""
    inbox = workspace.home / "inbox"
    paths = [path for name in ("done", "refused") for path in (inbox / name).rglob("*") if not path.is_dir()]
    for path in paths:
        path.unlink()
    return sum(not path.name.endswith(_REASON) for path in paths)


def _is_ready(path: Path) -> bool:
    if path.name.startswith(".") or path.name == MAPPING_FILE or path.suffix.lower() in _UNFINISHED:
        return False
    try:
        # A time far ahead is another machine's clock, not a writer at work.
        return path.is_file() and abs(time.time() - path.stat().st_mtime) >= SETTLE_SECONDS
    except FileNotFoundError:
        return False


def _free_name(path: Path, folder: Path) -> Path:
    """`a.csv`, or `2-a.csv` if that is taken."""
    folder.mkdir(parents=True, exist_ok=True)
    name = os.fsdecode(os.fsencode(path.name)[-_MAX_NAME_BYTES:])
    targets = (folder / (name if copy == 1 else f"{copy}-{name}") for copy in count(1))
    return next(each for each in targets if not (each.exists() or Path(f"{each}{_REASON}").exists()))
