"""The tables of `dpa.db`. Times are microseconds since 1970, UTC."""

from dpa_core.store.schema import events, ledger
from dpa_core.store.schema.base import metadata, store_format

FORMAT_VERSION = 1
"""Covers these tables and the event files that they list."""

__all__ = ["FORMAT_VERSION", "events", "ledger", "metadata", "store_format"]
