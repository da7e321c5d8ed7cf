"""Time inside dpa: whole microseconds since 1970, in UTC."""

import time
from calendar import timegm
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_stops: list[int] = []


def to_micros(moment: datetime) -> int:
    """A time with no offset is UTC."""
    return timegm(moment.utctimetuple()) * SECOND + moment.microsecond


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def iso(micros: int) -> str:
    return to_datetime(micros).strftime("%Y-%m-%dT%H:%M:%SZ")


def now() -> int:
    return _stops[-1] if _stops else time.time_ns() // 1000


@contextmanager
def stopped_at(moment: int) -> Iterator[None]:
    """For simulations: inside, `now` is that moment, on every thread of this process."""
    _stops.append(moment)
    try:
        yield
    finally:
        _stops.pop()
