"""Copies of stored files on this machine. Any number of processes share them, and any may be deleted."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

UNUSED_SECONDS = 24 * 3600
"""A copy goes when none has asked for it this long, which is longer than a reader runs."""


@dataclass(frozen=True)
class FileCache:
    folder: Path

    def find(self, name: str, version: str) -> Path | None:
        try:
            os.utime(path := self._path(name, version))
        except FileNotFoundError:
            return None
        return path

    def add(self, name: str, version: str, download: Callable[[str, Path], None]) -> Path:
        path = self._path(name, version)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(uuid4().hex)
        try:
            download(name, unfinished)
            with unfinished.open("rb") as file:
                os.fsync(file.fileno())
            return unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def drop(self, name: str) -> None:
        self._path(name, "").unlink(missing_ok=True)

    def drop_unused(self) -> None:
        before = time.time() - UNUSED_SECONDS
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file() and path.stat().st_mtime < before:
                    path.unlink()

    def _path(self, name: str, version: str) -> Path:
        return self.folder / f"{name}{version}"
