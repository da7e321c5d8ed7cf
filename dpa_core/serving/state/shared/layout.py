"""The keys in Redis. Each follows the workspace's prefix, and users' text only ever ends a name.

| Key | Type | Holds |
| --- | --- | --- |
| about | hash | The server that was last restored, its generation, the count of commits, and cursors |
| u:USER | sorted set | History, as JSON arrays that sort by kind, time and id |
| shopped:ADVERTISER | sorted set | Products, by the time of their last shop event |
| once:ID, click:ID, bill:ID | string | What has been counted |
| spend:DAY | hash | By account and count. A null bucket stands for all those of its split |
| flight:MINUTE | hash | Reserves, by account |
| changed | sorted set | Campaigns, by the commit that last changed their spend |
| unsaved | sorted set | Days of accounts that are ahead of the ledger, likewise |
| journal | stream | Events on their way to the event store |
| forgotten | hash | Tombstones, and their salt |
"""

from collections.abc import Sequence

from pydantic_core import to_json

from dpa_core.clock import HOUR
from dpa_core.features.past import REMEMBERED

FORMAT_VERSION = 1

Command = Sequence[str]
"""A command's name, its key with no prefix, and its other arguments."""

KIND_NUMBERS = {kind: number for number, kind in enumerate(REMEMBERED)}

_GRACE = HOUR
"""Ids outlive their URLs by this much, for reports that have waited on a server's disk."""


def as_json(value: object) -> str:
    return to_json(value).decode()


def campaign_part(campaign: Sequence[object]) -> str:
    """With a `bucket_part`, it makes the JSON of an account."""
    return f"{as_json(campaign[:2])[:-1]},"


def bucket_part(account: Sequence[object]) -> str:
    return as_json(account)[1:]


def moment(kind: str, time: int) -> str:
    """How a member of a history starts. Spaces pad it, as they sort before digits and JSON allows them."""
    return f"[{KIND_NUMBERS[kind]},{max(time, 0):16d},"


def lifetime(expires_at: int, now: int) -> str:
    """In seconds from now, so that Redis's clock need not agree with ours."""
    return str((max(expires_at - now, 0) + _GRACE) // 1_000_000)
