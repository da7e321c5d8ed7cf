"""Writing to `serving/state.db`, with all other writers kept out."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence

from pydantic_core import to_json

from dpa_core.features.past import REMEMBERED
from dpa_core.serving.state.interface import Account, Event, Mark, Row, Transaction

ACCOUNT = "advertiser_id, campaign_id, experiment_id, split, bucket"

_REMEMBER = {
    kind: f"INSERT OR REPLACE INTO history (kind, user_id, id, sweep, {', '.join(columns)}) "
    f"VALUES ('{kind}', ?, ?, ?{', ?' * len(columns)})"
    for kind, columns in REMEMBERED.items()
}


class EmbeddedTransaction(Transaction):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute, self._execute_many = connection.execute, connection.executemany

    def is_first(self, event_id: str, expires_at: int, now: int) -> bool:
        insert = "INSERT OR IGNORE INTO counted (id, expires_at, counted_at) VALUES (?, ?, ?)"
        return self._execute(insert, (event_id, expires_at, now)).rowcount == 1

    def first_of(self, mark: Mark, event_id: str, expires_at: int, now: int) -> int | None:
        update = f"UPDATE counted SET {mark} = 1 WHERE id = ? AND NOT {mark} RETURNING counted_at"
        return next((time for (time,) in self._execute(update, [event_id]).fetchall()), None)

    def salt(self) -> int | None:
        salted = self._execute("SELECT salt FROM forgotten LIMIT 1").fetchone()
        return int(salted[0]) if salted else None

    def buried(self, digests: Sequence[str]) -> Iterable[int]:
        query = "SELECT key FROM json_each(?) WHERE value IN (SELECT hash FROM forgotten)"
        return [place for (place,) in self._execute(query, [to_json(digests).decode()]).fetchall()]

    def bury(self, salt: int, digests: Iterable[str]) -> None:
        rows = [(digest, str(salt)) for digest in digests]
        self._execute_many("INSERT OR IGNORE INTO forgotten VALUES (?, ?)", rows)

    def append(self, kind: str, events: Sequence[Event]) -> None:
        if len(events) == 1:
            self._execute("INSERT INTO journal (kind, event) VALUES (?, ?)", (kind, to_json(events[0])))
        else:  # in one statement, as a thread would wait for the GIL after each row, holding the lock
            insert = "INSERT INTO journal (kind, event) SELECT ?, CAST(value AS BLOB) FROM json_each(?)"
            self._execute(insert, (kind, to_json(events).decode()))

    def remember(self, kind: str, rows: Sequence[Row]) -> None:
        self._execute_many(_REMEMBER[kind], rows)

    def count(self, days: Sequence[int], accounts: Sequence[Account], amounts: Mapping[str, int]) -> None:
        sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in amounts)
        self._execute_many(
            f"INSERT INTO spend (day, {ACCOUNT}, {', '.join(amounts)}) "
            f"VALUES (?, ?, ?, ?, ?, ?{', ?' * len(amounts)}) ON CONFLICT DO UPDATE SET {sums}",
            [(day, *account, *amounts.values()) for day in days for account in accounts],
        )
        self._note_change(accounts[0])

    def reserve(self, minute: int, accounts: Sequence[Account], micros: int) -> None:
        self._execute_many(
            f"INSERT INTO in_flight (minute, {ACCOUNT}, micros) VALUES (?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET micros = micros + excluded.micros",
            [(minute, *account, micros) for account in accounts],
        )
        self._note_change(accounts[0])

    def billed(self, day: int, account: Account) -> tuple[int, int]:
        query = """SELECT bucket, billed_micros FROM spend
            WHERE day = ? AND advertiser_id = ? AND campaign_id = ? AND experiment_id = ? AND split = ?"""
        by_bucket = dict(self._execute(query, (day, *account[:4])).fetchall())
        return sum(by_bucket.values()), by_bucket.get(account[4], 0)

    def allow_others(self, day: int, account: Account, micros: int) -> None:
        """There are none."""

    def _note_change(self, account: Account) -> None:
        """The campaign's one row takes the next number, so that readers can pass over the other campaigns."""
        self._execute("REPLACE INTO spend_changes (advertiser_id, campaign_id) VALUES (?, ?)", account[:2])
