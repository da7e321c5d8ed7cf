"""How the embedded Airflow connects to SQLite, so that it accepts backfills while its scheduler runs.

Airflow makes each run of a backfill in a savepoint that reads and then writes. SQLite refuses that write,
without waiting, if anyone has written since the read. So a savepoint takes the write lock first.
"""

import sqlite3
from typing import Any, Self


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        super().execute(sql, parameters)
        if sql.startswith("SAVEPOINT"):
            super().execute("DELETE FROM alembic_version WHERE false")
        return self


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


CONNECT_ARGS: dict[str, Any] = {"factory": _Connection, "timeout": 60}
