"""The tables of `serving/state.db`, and its formats."""

from dpa_core.errors import DpaError
from dpa_core.serving.state.folder import SqliteFile

FORMAT_VERSION = 2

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


def bring_up_to_date(file: SqliteFile) -> None:
    (version,) = file.connection.execute("PRAGMA user_version").fetchone()
    if version == 0:
        file.connection.executescript(_TABLES)
    elif version == 1:
        file.connection.executescript(_FROM_FORMAT_1)
    elif version > FORMAT_VERSION:
        raise DpaError(
            f"{file.path} is in format {version}, and this dpa reads up to {FORMAT_VERSION}. Upgrade dpa."
        )
