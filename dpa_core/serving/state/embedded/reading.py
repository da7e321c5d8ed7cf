"""What requests read of `serving/state.db`."""

import sqlite3
from collections.abc import Collection, Mapping, Sequence

from dpa_core.clock import DAY
from dpa_core.features.past import REMEMBERED
from dpa_core.serving.buckets import Bucket
from dpa_core.serving.state.history import MOST_READ, SPANS
from dpa_core.serving.state.interface import Figures, Reading, Row
from dpa_core.serving.state.spend import ALL_DAYS, minutes_in_flight

_PAST = {
    kind: f"SELECT {', '.join(columns)} FROM history WHERE user_id = ?1 AND kind = '{kind}' "
    f"AND timestamp >= ?2 - {SPANS[kind]} AND timestamp < ?2 ORDER BY timestamp DESC LIMIT {MOST_READ[kind]}"
    for kind, columns in REMEMBERED.items()
}
_OWN = "experiment_id = ? AND split = ? AND bucket = ?"
_CHANGED = (
    "(advertiser_id, campaign_id) IN (SELECT advertiser_id, campaign_id FROM spend_changes WHERE number > {})"
)


def read_past(connection: sqlite3.Connection, user_id: str, now: int) -> Mapping[str, Sequence[Row]]:
    if not connection.execute("SELECT 1 FROM history WHERE user_id = ? LIMIT 1", [user_id]).fetchall():
        return {}
    with connection:
        connection.execute("BEGIN")
        return {kind: connection.execute(query, (user_id, now)).fetchall() for kind, query in _PAST.items()}


def read_spends(
    connection: sqlite3.Connection, buckets: Collection[Bucket], now: int, after: int | None
) -> Reading:
    where = _OWN if after is None else f"{_OWN} AND {_CHANGED.format(after)}"
    # Listed, as a range would keep SQLite from using the rest of the key.
    minutes = tuple(minutes_in_flight(now))
    queries = {
        ("today_micros", "exchange_today_micros"): (
            f"billed_micros, exchange_micros FROM spend WHERE {where} AND day = {now // DAY}"
        ),
        ("total_micros",): f"billed_micros FROM spend WHERE {where} AND day = {ALL_DAYS}",
        (
            "in_flight_micros",
        ): f"sum(micros) FROM in_flight WHERE {where} AND minute IN {minutes} GROUP BY 1, 2",
    }
    with connection:
        connection.execute("BEGIN")  # so that the parts add up to the whole
        (change,) = connection.execute("SELECT max(number) FROM spend_changes").fetchone()
        figures = []
        for bucket in buckets:
            for names, query in queries.items():
                found = connection.execute(f"SELECT advertiser_id, campaign_id, {query}", bucket.account)
                figures.append(Figures(bucket, names, found.fetchall()))
    return Reading("", change or 0, figures)
