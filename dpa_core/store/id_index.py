"""Index files that tell which row groups may hold an event id.

An index is a 2 × n array: sorted hashes of ids, and each id's row group. A look-up maps the file and
searches it by halves, so it touches a few pages however many ids are stored. Small event files share
an index, and the newest few have none until there are enough of them. A small index is taken into the next
one, so that a server's trickle of files leaves few to search.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from uuid import uuid4

import numpy as np
import polars as pl
import sqlalchemy as sa

from dpa_core.hashing import Hashes, in_both, stable_hash
from dpa_core.side_by_side import side_by_side
from dpa_core.store.database import Database
from dpa_core.store.files import FileStore, Rows
from dpa_core.store.schema.events import event_files, event_row_groups
from dpa_core.store.sorting import Order, sort_order

MAX_UNINDEXED_FILES = 32
MAX_UNINDEXED_ROWS = 50_000


def search_indexes(files: FileStore, indexes: Iterable[str], event_ids: pl.Series) -> list[int]:
    """The row groups that hold an id with the hash of one of these."""
    groups: list[int] = np.unique(matches_in_indexes(files, indexes, stable_hash(event_ids))[1]).tolist()
    return groups


def matches_in_indexes(files: FileStore, indexes: Iterable[str], wanted: Hashes) -> tuple[Order, Hashes]:
    """For each match, its place among the wanted hashes, and its row group."""
    order = np.argsort(wanted)
    ordered, places, found = wanted[order], [order[:0]], [wanted[:0]]
    for hashes, groups in _mapped(files, indexes):
        at, asked, asking = np.searchsorted(hashes, ordered), ordered, order
        while len(at):  # a hash can repeat: a click may share its id with an implied one
            match = (at < len(hashes)) & (hashes.take(at, mode="clip") == asked)
            found.append(groups[at[match]])
            at, asked, asking = at[match] + 1, asked[match], asking[match]
            places.append(asking)
    return np.concatenate(places), np.concatenate(found)


def known_ids(database: Database, files: FileStore, kind: str, hashes: Hashes) -> Hashes:
    """Those of the sorted hashes that are an id's in a listed file."""
    file = event_files.c
    with_ids = (file.kind == kind, file.has_ids)
    with database.read() as connection:
        indexes = connection.scalars(sa.select(file.id_index).where(*with_ids).distinct()).all()
        waiting = connection.execute(
            sa.select(file.name, file.rows).where(*with_ids, file.id_index.is_(None))
        ).all()
    known = [in_both(index[0], hashes) for index in _mapped(files, filter(None, indexes))]
    for name, rows in waiting:
        read = _remembered_hashes if rows < MAX_UNINDEXED_ROWS else _id_hashes
        known.append(in_both(read(files, name), hashes))
    return np.concatenate([hashes[:0], *known])


def extend_indexes(database: Database, files: FileStore, kind: str) -> None:
    """Indexes the files that wait for it. Look-ups are right without this, only slower."""
    file, group = event_files.c, event_row_groups.c
    with database.lock(f"index-{kind}"):
        with database.read() as connection:
            listed = connection.execute(
                sa.select(file.id, file.name, group.id, group.rows)
                .join_from(event_files, event_row_groups)
                .where(file.kind == kind, file.has_ids, file.id_index.is_(None))
                .order_by(file.id, group.first_row)
            ).all()
        waiting = defaultdict(list)
        for file_id, name, group_id, rows in listed:
            waiting[file_id, name].append((group_id, rows))
        large = []
        covered: dict[tuple[int, str], list[tuple[int, int]]] = {}
        for unindexed, groups in waiting.items():
            covered[unindexed] = groups
            rows = sum(rows for groups in covered.values() for _, rows in groups)
            if rows >= MAX_UNINDEXED_ROWS:
                large.append(covered)
                covered = {}
            elif len(covered) >= MAX_UNINDEXED_FILES:
                _index(database, files, kind, covered, _small_indexes(database, kind))
                covered = {}
        side_by_side(lambda covered: _index(database, files, kind, covered, []), large)


def _mapped(files: FileStore, indexes: Iterable[str]) -> Iterator[Hashes]:
    return (np.asarray(np.load(path, mmap_mode="r")) for path in files.cached(list(indexes)))


def _read_ids(files: FileStore, names: Iterable[str]) -> pl.Series:
    return files.read_rows([Rows(name) for name in names], pl.Schema({"event_id": pl.String})).to_series()


def _id_hashes(files: FileStore, name: str) -> Hashes:
    return np.sort(stable_hash(_read_ids(files, [name])))


_remembered_hashes = lru_cache(maxsize=4 * MAX_UNINDEXED_FILES)(_id_hashes)
"""A file never changes, and a server asks about the same few each time that it stores."""


def _small_indexes(database: Database, kind: str) -> list[str]:
    """One at most, as a rule: each new index of small files takes in those before it."""
    file = event_files.c
    query = sa.select(file.id_index).where(file.kind == kind, file.has_ids, file.id_index.is_not(None))
    with database.read() as connection:
        small = query.group_by(file.id_index).having(sa.func.sum(file.rows) < MAX_UNINDEXED_ROWS)
        return list(connection.scalars(small))


def _index(
    database: Database,
    files: FileStore,
    kind: str,
    covered: Mapping[tuple[int, str], list[tuple[int, int]]],
    absorbed: list[str],
) -> None:
    index = _write_index(files, kind, {name: groups for (_, name), groups in covered.items()}, absorbed)
    file = event_files.c
    sharing = (file.kind == kind) & file.has_ids & file.id_index.in_(absorbed)
    with database.write() as connection:
        for which in (file.id.in_([file_id for file_id, _ in covered]), sharing):
            connection.execute(event_files.update().where(which).values(id_index=index))


def _write_index(
    files: FileStore, kind: str, covered: Mapping[str, list[tuple[int, int]]], absorbed: list[str]
) -> str:
    """`covered` gives each event file's row groups, as (id, rows)."""
    ids = _read_ids(files, covered)
    group_ids, rows = zip(*(group for groups in covered.values() for group in groups), strict=True)
    entries = np.stack([stable_hash(ids), np.repeat(np.array(group_ids, np.uint64), rows)])
    if ids.has_nulls():
        entries = entries[:, ids.is_not_null().to_numpy()]
    entries = np.hstack([entries, *map(np.load, files.cached(absorbed))])
    name = f"events/{kind}/ids/{uuid4().hex}.npy"
    with files.create(name) as file:
        np.save(file, entries.take(sort_order(entries[0]), axis=1))
    return name
