"""Telling a finished file from one that is still being written."""

import os
import time
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import psutil

from dpa_core.clock import SECOND
from dpa_core.feeds.settings import InboxSettings
from dpa_core.store.files import FileStore, StoredFile
from dpa_core.store.local_files import LocalFiles

_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_IN_LINES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")


def finished_files(
    files: FileStore, found: Iterable[StoredFile], settings: InboxSettings
) -> list[StoredFile]:
    """A writer may pause for any time, so the files that a process has open for writing are left out."""
    settled = [file for file in found if has_settled(files, file, settings)]
    if not (settled and isinstance(files, LocalFiles)):
        return settled
    being_written = _open_for_writing()
    return [file for file in settled if os.path.realpath(files.path(file.name)) not in being_written]


def has_settled(files: FileStore, file: StoredFile, settings: InboxSettings) -> bool:
    """Only a disk shows part of a file. A bucket's waits too, as its time is told to the second."""
    name = PurePosixPath(file.name)
    if name.name.startswith(".") or name.suffix.lower() in _UNFINISHED:
        return False
    # A time far ahead is another machine's clock, not a writer at work.
    if (quiet := abs(time.time() - file.written_at / SECOND)) < settings.settle_seconds:
        return False
    if quiet >= settings.unended_seconds or not isinstance(files, LocalFiles):
        return True
    try:
        return _has_ended(files.path(file.name))
    except OSError:  # it has gone, or loading it will say what is wrong
        return files.path(file.name).exists()


def _has_ended(path: Path) -> bool:
    """Writers flush whole buffers, which seldom end with a line."""
    with path.open("rb") as file:
        if not (size := file.seek(0, os.SEEK_END)):
            return False
        file.seek(size - 1)
        return path.suffix.lower() not in _IN_LINES or file.read() in b"\r\n"


def _open_for_writing() -> set[str]:
    """By the processes that this user may look at. Only Linux tells writers from readers."""
    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "w") != "r"
    }
