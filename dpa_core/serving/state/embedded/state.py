"""`serving/state.db`, which all workers share.

It is apart from `dpa.db`, so that no training run can keep a click waiting.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Concatenate, Self

from filelock import FileLock
from pydantic_core import from_json

from dpa_core.clock import MINUTE
from dpa_core.errors import Unavailable
from dpa_core.features.history import LONGEST_SPAN
from dpa_core.serving.buckets import Bucket
from dpa_core.serving.state.embedded.reading import read_past, read_spends
from dpa_core.serving.state.embedded.tables import bring_up_to_date
from dpa_core.serving.state.embedded.transaction import ACCOUNT, EmbeddedTransaction
from dpa_core.serving.state.folder import Folder, SqliteFile, serving_folder
from dpa_core.serving.state.interface import (
    Call,
    Event,
    Following,
    Mark,
    P,
    Reading,
    Row,
    State,
    T,
    Transaction,
)
from dpa_core.serving.state.keys import new_secret
from dpa_core.serving.state.spend import COUNTS, minutes_in_flight
from dpa_core.serving.state.tracking import record_all

_FILE = "state.db"
_SLICE_ROWS = 20_000


class EmbeddedState(State):
    rows_per_commit = 5000

    def __init__(self, home: Path) -> None:
        self.folder = Folder(home)
        self.file = SqliteFile(self.folder.path / _FILE)
        with self.lock("schema"):
            bring_up_to_date(self.file)

    @classmethod
    def find(cls, home: Path) -> Self | None:
        return cls(home) if (serving_folder(home) / _FILE).exists() else None

    def commit(self, rule: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.file.write() as connection:
            return rule(EmbeddedTransaction(connection), *args, **kwargs)

    def record(self, calls: Sequence[Call]) -> list[Any]:
        return self.commit(record_all, calls)

    def mend(self) -> None:
        """It loses nothing."""

    def lock(self, name: str) -> FileLock:
        return self.folder.lock(name)

    def secret(self, name: str) -> str:
        with self.lock("schema"):
            if not (secret := self.folder.read_secret(name)):
                self.folder.write_secret(name, secret := new_secret())
        return secret

    def past(self, user_id: str, now: int) -> Mapping[str, Sequence[Row]]:
        return read_past(self.file.connection, user_id, now)

    def spends(self, buckets: Collection[Bucket], now: int, after: int | None) -> Reading:
        return read_spends(self.file.connection, buckets, now, after)

    def spend_rows(self) -> Sequence[Row]:
        return self._rows(f"SELECT day, {ACCOUNT}, {', '.join(COUNTS)} FROM spend")

    def waiting(self) -> int:
        # Numbers have no gaps, so this need not count.
        query = "SELECT (SELECT max(number) FROM journal) - (SELECT min(number) FROM journal) + 1"
        return self._rows(query)[0][0] or 0

    def take_waiting(self, most: int) -> Iterator[list[tuple[str, Event]]]:
        ((newest,),) = self._rows("SELECT max(number) FROM journal")
        query = "SELECT number, kind, event FROM journal WHERE number <= ? ORDER BY number LIMIT ?"
        while rows := self._rows(query, newest, most):
            yield [(kind, from_json(event)) for _, kind, event in rows]
            with self.file.write() as connection:
                connection.execute("DELETE FROM journal WHERE number <= ?", [rows[-1][0]])

    def newest_waiting(self, kinds: Collection[str], most: int) -> list[tuple[str, Event]]:
        among = ", ".join("?" * len(kinds))
        query = f"SELECT kind, event FROM journal WHERE kind IN ({among}) ORDER BY number DESC LIMIT ?"
        return [(kind, from_json(event)) for kind, event in self._rows(query, *kinds, most)]

    def following(self) -> Following:
        return Following(*self._rows("SELECT * FROM following")[0])

    def note_following(self, reached: Following) -> None:
        with self.file.write() as connection:
            connection.execute("UPDATE following SET batch = ?, sweep = ?, basis = ?", reached)

    def drop_unswept(self, sweep: int) -> None:
        self._delete("history", "user_id", "sweep < ?", sweep)

    def erase(self, users: Sequence[str]) -> None:
        with self.file.write() as connection:
            connection.executemany("DELETE FROM history WHERE user_id = ?", [[user] for user in users])
        if not self.file.clear_log():
            raise Unavailable(
                f"The users are forgotten, but the log in {self.folder.path} is busy. Run this again."
            )

    def expire(self, now: int) -> None:
        self._delete("history", "user_id", "timestamp < ?", now - LONGEST_SPAN)
        self._delete("shopped", "advertiser_id", "timestamp < ?", now - LONGEST_SPAN)
        self._delete("counted", "id", "expires_at < ?", now - MINUTE)  # a worker may have just let it in
        with self.file.write() as connection:
            connection.execute("DELETE FROM in_flight WHERE minute < ?", [minutes_in_flight(now).start])

    def shoppers(self, count: int) -> list[str]:
        start = "SELECT user_id, kind FROM history LIMIT 100000"
        query = f"SELECT DISTINCT user_id FROM ({start}) WHERE kind = 'pixel' LIMIT ?"
        return [user_id for (user_id,) in self._rows(query, count)]

    def shopped_products(self, advertiser_id: str, most: int) -> list[str]:
        query = "SELECT product_id FROM shopped WHERE advertiser_id = ? LIMIT ?"
        return [product_id for (product_id,) in self._rows(query, advertiser_id, most)]

    def holds_data(self) -> bool:
        return any(self._rows(f"SELECT 1 FROM {table} LIMIT 1") for table in ("spend", "journal", "history"))

    def counted(self, mark: Mark | None, now: int) -> Iterator[tuple[str, int]]:
        """The ids that are still known, or those with that mark, and when each expires."""
        query = f"SELECT id, expires_at FROM counted WHERE expires_at > ? AND {mark or 'true'}"
        return self.file.connection.execute(query, [now])

    def close(self) -> None:
        self.file.connection.close()

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self.file.connection.execute(query, values).fetchall()

    def _delete(self, table: str, key: str, condition: str, *values: object) -> None:
        """A slice of the primary key's first column at a time, so that tracking never waits long."""
        after: str | None = ""
        while after is not None:
            query = f"SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_SLICE_ROWS}"
            ((last,),) = self._rows(f"SELECT max({key}) FROM ({query})", after)
            with self.file.write() as connection:
                where = f"{key} > ? AND {key} <= ? AND {condition}"
                connection.execute(f"DELETE FROM {table} WHERE {where}", [after, last, *values])
            after = last
