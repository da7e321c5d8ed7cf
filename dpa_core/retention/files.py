"""Files that go by their age on the clock."""

from collections.abc import Iterable

from dpa_core import clock
from dpa_core.store.files import FileStore, StoredFile

ABANDONED_AFTER = clock.HOUR
"""A file is listed moments after it is written. One that still is not was left by a kill."""


def older_than(files: Iterable[StoredFile], age: int) -> set[str]:
    """The names of those that have lain in their place for so long."""
    before = clock.now() - age
    return {file.name for file in files if file.placed_at < before}


def delete_old_files(files: FileStore, folder: str, days: int | None) -> int:
    """From anywhere below the folder. Returns how many."""
    if days is None:
        return 0
    old = older_than(files.walk(folder), days * clock.DAY)
    files.delete(*old)
    return len(old)
