"""Locks that save duplicate work. Each dies with its holder."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from dpa_core.workspace import Workspace


class Busy(Exception):
    """Another process has the lock, and the caller asked not to wait. Nothing was done."""


@contextmanager
def hold(workspace: Workspace, name: str, wait: bool = True) -> Iterator[None]:
    lock = workspace.database.lock(name)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise Busy(name) from None
    try:
        yield
    finally:
        lock.release()
