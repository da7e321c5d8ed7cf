"""What `dpa move` leaves in a workspace: the old stores, and a note in the place of each."""

from collections.abc import Iterable
from pathlib import Path

from dpa_core.store.local_files import LocalFiles

MOVED = "moved"
"""The folder of the old stores."""

_NOTE = b"`dpa move` has moved this store. This file keeps dpa from starting an empty one.\n"


def has_moved(home: Path, store: str) -> bool:
    return (home / f"{store}.moved").exists()


def is_embedded(home: Path, store: str) -> bool:
    return (home / store).exists() and not has_moved(home, store)


def note_move(home: Path, store: str) -> None:
    with LocalFiles(home).create(f"{store}.moved") as file:
        file.write(_NOTE)


def set_aside(home: Path, names: Iterable[str]) -> None:
    """With SQLite's journals. Nothing is overwritten."""
    for name in (name + ending for name in names for ending in ("", "-wal", "-shm")):
        if (home / name).exists() and not (home / MOVED / name).exists():
            (home / MOVED).mkdir(exist_ok=True)
            (home / name).rename(home / MOVED / name)
