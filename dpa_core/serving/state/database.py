"""`serving/state.db`, which all workers share.

It is apart from `dpa.db`, so that no training run can keep a click waiting, and it is used through sqlite3
alone, as it is read on every request.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from dpa_core.errors import DpaError

FORMAT_VERSION = 2
_BUSY_SECONDS = 30
_SLICE_ROWS = 20_000

_SPEND_TABLES = """
CREATE TABLE spend (
    day INTEGER, advertiser_id TEXT, campaign_id TEXT,
    impressions INTEGER NOT NULL DEFAULT 0, clicks INTEGER NOT NULL DEFAULT 0,
    billed_micros INTEGER NOT NULL DEFAULT 0, waived_micros INTEGER NOT NULL DEFAULT 0,
    exchange_micros INTEGER NOT NULL DEFAULT 0,
    experiment_id TEXT, split INTEGER, bucket TEXT,
    PRIMARY KEY (day, experiment_id, split, advertiser_id, campaign_id, bucket)
) WITHOUT ROWID;
CREATE TABLE in_flight (
    minute INTEGER, advertiser_id TEXT, campaign_id TEXT, micros INTEGER NOT NULL,
    experiment_id TEXT, split INTEGER, bucket TEXT,
    PRIMARY KEY (minute, experiment_id, split, advertiser_id, campaign_id, bucket)
) WITHOUT ROWID;
CREATE TABLE spend_changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, advertiser_id TEXT, campaign_id TEXT,
    UNIQUE (advertiser_id, campaign_id)
);
"""

_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE journal (number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, event BLOB NOT NULL);
CREATE TABLE counted (
    id TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, counted_at INTEGER NOT NULL,
    click INTEGER NOT NULL DEFAULT 0, bill INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TABLE history (
    user_id TEXT, kind TEXT, timestamp INTEGER, id TEXT, sweep INTEGER,
    advertiser_id TEXT, campaign_id TEXT, product_id TEXT, category TEXT, product_category TEXT,
    action TEXT, query TEXT,
    PRIMARY KEY (user_id, kind, timestamp, id)
) WITHOUT ROWID;
CREATE TABLE shopped (
    advertiser_id TEXT, product_id TEXT, timestamp INTEGER NOT NULL, PRIMARY KEY (advertiser_id, product_id)
) WITHOUT ROWID;
CREATE TRIGGER shopping AFTER INSERT ON history WHEN new.kind = 'pixel' BEGIN
    INSERT INTO shopped VALUES (new.advertiser_id, new.product_id, new.timestamp)
    ON CONFLICT DO UPDATE SET timestamp = max(timestamp, excluded.timestamp);
END;
CREATE TABLE following (batch INTEGER NOT NULL, sweep INTEGER NOT NULL, basis TEXT NOT NULL);
INSERT INTO following VALUES (0, 0, '');
CREATE TABLE forgotten (hash TEXT PRIMARY KEY, salt TEXT NOT NULL) WITHOUT ROWID;
{_SPEND_TABLES}
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

_FROM_FORMAT_1 = f"""
BEGIN IMMEDIATE;
ALTER TABLE spend RENAME TO old_spend;
ALTER TABLE in_flight RENAME TO old_in_flight;
{_SPEND_TABLES}
INSERT INTO spend SELECT *, '', 0, '' FROM old_spend;
INSERT INTO in_flight SELECT *, '', 0, '' FROM old_in_flight;
DROP TABLE old_spend;
DROP TABLE old_in_flight;
PRAGMA user_version = 2;
COMMIT;
"""


def serving_folder(home: Path) -> Path:
    return home / "serving"


class State:
    def __init__(self, home: Path) -> None:
        self.folder = serving_folder(home)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._thread = threading.local()
        with self.lock("schema"):
            (version,) = self.connection.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self.connection.executescript(_TABLES)
            elif version == 1:
                self.connection.executescript(_FROM_FORMAT_1)
        if version > FORMAT_VERSION:
            raise DpaError(
                f"{self.folder} is in format {version}, and this dpa reads up to {FORMAT_VERSION}. "
                "Upgrade dpa."
            )

    @classmethod
    def find(cls, home: Path) -> "State | None":
        """None where the ad server has never run."""
        return cls(home) if (serving_folder(home) / "state.db").exists() else None

    @property
    def connection(self) -> sqlite3.Connection:
        """This thread's."""
        if not hasattr(self._thread, "connection"):
            opened = sqlite3.connect(self.folder / "state.db", _BUSY_SECONDS, isolation_level=None)
            opened.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
            self._thread.connection = opened
        connection: sqlite3.Connection = self._thread.connection
        return connection

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Excludes other writers from its first read, and is on disk when the block ends."""
        with self.connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder / f"{name}.lock")

    def delete(self, table: str, key: str, condition: str, *values: object) -> None:
        """A slice of the primary key's first column at a time, so that tracking never waits long."""
        after: str | None = ""
        while after is not None:
            query = f"SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_SLICE_ROWS}"
            (last,) = self.connection.execute(f"SELECT max({key}) FROM ({query})", [after]).fetchone()
            with self.write() as connection:
                where = f"{key} > ? AND {key} <= ? AND {condition}"
                connection.execute(f"DELETE FROM {table} WHERE {where}", [after, last, *values])
            after = last
