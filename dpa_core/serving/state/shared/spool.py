"""`serving/spool.db`: each report that this server has acknowledged, until the event store has it.

Reports that Redis has missed, or may have lost, are sent again. That is safe, as each counts once.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from pydantic import ConfigDict, validate_call
from pydantic_core import from_json, to_json

from dpa_core.serving.state.folder import Folder, SqliteFile
from dpa_core.serving.state.interface import Call
from dpa_core.serving.state.shared.link import Receipt
from dpa_core.serving.state.tracking import RULES

UNSENT = Receipt("", 0)

_REPORTS_AT_ONCE = 200
_TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS spool (
    number INTEGER PRIMARY KEY AUTOINCREMENT, generation TEXT NOT NULL, change INTEGER NOT NULL,
    reports INTEGER NOT NULL, calls BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS receipts ON spool (generation, change, reports);
"""


class Spool:
    def __init__(self, folder: Folder) -> None:
        self._file = SqliteFile(folder.path / "spool.db")
        with folder.lock("schema"):
            self._file.connection.executescript(_TABLES)

    def add(self, calls: Sequence[Call], receipt: Receipt) -> None:
        named = to_json([(call.rule.__name__, call.arguments) for call in calls])
        with self._file.write() as connection:
            connection.execute("INSERT INTO spool VALUES (NULL, ?, ?, ?, ?)", (*receipt, len(calls), named))

    def unsent(self) -> int:
        query = "SELECT sum(reports) FROM spool WHERE generation = ''"
        return self._file.connection.execute(query).fetchall()[0][0] or 0

    def drop_stored(self, stored: Callable[[str], int]) -> None:
        for generation, oldest in self._oldest().items():
            if generation and (change := stored(generation)) >= oldest:
                with self._file.write() as connection:
                    delete = "DELETE FROM spool WHERE generation = ? AND change <= ?"
                    connection.execute(delete, (generation, change))
                self._file.clear_log()

    def resend(self, generation: str, send: Callable[[Sequence[Call]], Receipt]) -> None:
        """Those that this generation has not had, oldest first."""
        after = 0
        while self._oldest().keys() - {generation}:
            numbers, calls = self._next(generation, after)
            if not numbers:
                return
            receipt, after = send(calls), numbers[-1]
            with self._file.write() as connection:
                update = "UPDATE spool SET generation = ?, change = ? WHERE number = ?"
                connection.executemany(update, [(*receipt, number) for number in numbers])

    def _oldest(self) -> dict[str, int]:
        """Each generation's first change. It steps through the index, as a grouping would read all of it."""
        query = "SELECT generation, change FROM spool WHERE generation {} ? ORDER BY 1, 2 LIMIT 1"
        found: dict[str, int] = {}
        execute = self._file.connection.execute
        while rows := execute(query.format(">" if found else ">="), [max(found, default="")]).fetchall():
            found.update(rows)
        return found

    def _next(self, generation: str, after: int) -> tuple[list[int], list[Call]]:
        query = "SELECT number, calls FROM spool WHERE number > ? AND generation != ? ORDER BY number"
        numbers, calls = [], list[Call]()
        rows = self._file.connection.execute(query, (after, generation))
        for number, named in rows:
            numbers.append(number)
            calls += [Call(_from_json(name), arguments) for name, arguments in from_json(named)]
            if len(calls) >= _REPORTS_AT_ONCE:
                break
        rows.close()
        return numbers, calls


@cache
def _from_json(name: str) -> Callable[..., Any]:
    """The rule, taking its arguments as JSON has left them."""
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(RULES[name])
