"""What all workers have spent, which each of them reads several times a second."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from dpa_core.clock import DAY, MINUTE
from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.state.spend import ALL_DAYS, IN_FLIGHT_MINUTES, SPEND, CampaignKey, Spends

_OWN = "experiment_id = ? AND split = ? AND bucket = ?"
_CHANGED = (
    "(advertiser_id, campaign_id) IN (SELECT advertiser_id, campaign_id FROM spend_changes WHERE number > {})"
)


class _Reading(NamedTuple):
    minute: int
    change: int
    spends: Mapping[Bucket, Spends]


class SpendReader:
    """Any thread may read. Reserves lapse by the minute, and within one only changes are read again."""

    def __init__(self, numbers: Mapping[CampaignKey, int], buckets: Iterable[Bucket] = ()) -> None:
        self._numbers, self._buckets = numbers, {EVERYONE, *buckets}
        self._last: _Reading | None = None

    def read(self, connection: sqlite3.Connection, now: int) -> dict[Bucket, Spends]:
        """Of `EVERYONE`, and of each bucket."""
        last, size = self._last, len(self._numbers) + 1  # the last place is for campaigns that are gone
        if last and last.minute == now // MINUTE:
            where = f"{_OWN} AND {_CHANGED.format(last.change)}"
            spends = {bucket: own.view(np.int64).copy().view(SPEND) for bucket, own in last.spends.items()}
        else:
            where, spends = _OWN, {bucket: np.zeros(size, SPEND) for bucket in self._buckets}
        connection.execute("SAVEPOINT reading")  # so that the parts add up to the whole
        try:
            (change,) = connection.execute("SELECT max(number) FROM spend_changes").fetchone()
            for bucket, own in spends.items():
                self._fill(own, connection, bucket, where, now)
        finally:
            connection.execute("RELEASE reading")
        self._last = _Reading(now // MINUTE, change or 0, spends)
        return {bucket: own[:-1] for bucket, own in spends.items()}

    def _fill(
        self, spends: Spends, connection: sqlite3.Connection, bucket: Bucket, where: str, now: int
    ) -> None:
        # Listed, as a range would keep SQLite from using the rest of the key. The next may have just begun.
        minutes = tuple(range(now // MINUTE - IN_FLIGHT_MINUTES, now // MINUTE + 2))
        queries = {
            ("today_micros", "exchange_today_micros"): (
                f"billed_micros, exchange_micros FROM spend WHERE {where} AND day = {now // DAY}"
            ),
            ("total_micros",): f"billed_micros FROM spend WHERE {where} AND day = {ALL_DAYS}",
            ("in_flight_micros",): (
                f"sum(micros) FROM in_flight WHERE {where} AND minute IN {minutes} GROUP BY 1, 2"
            ),
        }
        for names, query in queries.items():
            found = connection.execute(f"SELECT advertiser_id, campaign_id, {query}", bucket.account)
            rows = found.fetchall()
            places = [self._numbers.get(row[:2], -1) for row in rows]
            for column, name in enumerate(names, 2):
                spends[name][places] = [row[column] for row in rows]
