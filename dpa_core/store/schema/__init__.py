"""The tables of `dpa.db`. Times are microseconds since 1970, UTC."""

from dpa_core.store.schema import bids, descriptions, editions, events, feeds, ledger, reports, serving
from dpa_core.store.schema.base import alembic_version, metadata

FORMAT_VERSION = 4
"""Covers these tables and the event files that they list. It is the id of the newest migration."""

__all__ = [
    "FORMAT_VERSION",
    "alembic_version",
    "bids",
    "descriptions",
    "editions",
    "events",
    "feeds",
    "ledger",
    "metadata",
    "reports",
    "serving",
]
