"""Immutable files under one root: events, checkpoints and reports."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


class FileStore:
    """Files are named relative to the root, and count only once the database lists them."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def path(self, name: str) -> Path:
        return self._root / name

    def open(self, name: str) -> BinaryIO:
        return self.path(name).open("rb")

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """The file is on disk when the block ends, so a transaction may list it. A failure removes it."""
        with self._adding(name) as path, path.open("wb") as file:
            yield file

    def take(self, name: str, local: Path) -> None:
        """Like `create`, for a finished file, which is moved here and gets the access that a new one has."""
        with self._adding(name) as path:
            path.touch()
            made, moved = path.stat(), local.stat()
            if (made.st_dev, made.st_gid) == (moved.st_dev, moved.st_gid):
                shutil.copystat(path, local)  # with the access list that the folder hands down
                shutil.move(local, path, shutil.copyfile)
            else:
                shutil.copyfile(local, path)
                local.unlink()

    def delete(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)

    @contextmanager
    def _adding(self, name: str) -> Iterator[Path]:
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
            _sync(path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
