"""Making a Redis trustworthy that is new, or was restarted, replaced or flushed, or has evicted keys.

Whatever it has kept, it is brought up to the last drain at least: spend comes from the ledger, and counted
ids and tombstones from the event store. Each server then sends what it has acknowledged since, from its
spool.
"""

import logging
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from dpa_core.errors import DpaError
from dpa_core.serving.state.interface import Mark, Row
from dpa_core.serving.state.journal import SOURCE
from dpa_core.serving.state.shared import scripts
from dpa_core.serving.state.shared.layout import FORMAT_VERSION, Command, as_json, campaign_part, lifetime
from dpa_core.serving.state.shared.link import Link
from dpa_core.serving.state.shared.saved import Saved
from dpa_core.serving.state.shared.transaction import split_field
from dpa_core.serving.state.spend import COUNTS
from dpa_core.store.events import EventStore, Selection

log = logging.getLogger(__name__)

_COMMANDS_AT_ONCE = 2000
_MARKS: dict[str, Mark | None] = {"impressions": None, "clicks": "click"}


class Status(NamedTuple):
    server: str
    """Its run id, and how many keys it has evicted."""
    about: Mapping[str, str]

    @property
    def generation(self) -> str | None:
        """None until this server has been restored."""
        return self.about["generation"] if self.about.get("server") == self.server else None

    def is_current(self, saved: Saved) -> bool:
        """A Redis that the workspace has left and come back to has lost nothing, but is behind."""
        return self.generation is not None and self.generation == saved.fact("generation")

    @property
    def whole(self) -> bool:
        """Whether what it holds is of one instant, however old."""
        return "server" in self.about and self.server.endswith(" 0")


def read_status(link: Link) -> Status:
    server, fields = link.run(scripts.STATUS)
    about = dict(zip(*[iter(fields)] * 2, strict=True))
    if int(about.get("format", 0)) > FORMAT_VERSION:
        raise DpaError(
            f"{link.name} is in format {about['format']}, and this dpa reads up to {FORMAT_VERSION}. "
            "Upgrade dpa."
        )
    return Status(server, about)


def restore(link: Link, saved: Saved, store: EventStore, tracked_for: int, now: int) -> Status:
    """Under the journal's lock. If it is cut short, Redis stays untrusted, and it is safe to repeat."""
    if (status := read_status(link)).is_current(saved):
        return status
    generation, batch, spend = secrets.token_hex(8), saved.batch(), saved.spend()
    if spend or status.about:
        evicted = (
            "" if status.server.endswith(" 0") else " It evicts keys: set maxmemory-policy to noeviction."
        )
        log.warning("%s was restarted or has lost keys, and is being restored.%s", link.name, evicted)

    def write(commands: Iterable[Command]) -> None:
        for some in in_parts(commands):
            link.apply_while("restoring", generation, some, restoring=True)

    about = status.about if status.whole else {}
    distrust = ("HSET", "about", "server", "") if about else ("DEL", "about")
    link.apply([distrust, ("HSET", "about", "restoring", generation)], restoring=True)
    if not about:
        write(("UNLINK", key) for keys in link.keys("") for key in keys if key != "about")
    write(_spend(spend))
    since = Selection(batch, now - tracked_for, after_batch=int(about.get("batch", 0)))
    write(_counted(store, since, tracked_for, now))
    write(_tombstones(link, store, int(about.get("erased", 0))))
    saved.note("generation", generation)
    done = {"server": status.server, "generation": generation, "batch": batch, "format": FORMAT_VERSION}
    write([("HSET", "about", *(str(part) for pair in done.items() for part in pair))])
    return read_status(link)


def settled(mark: Mark | None, ids: Iterable[tuple[str, int]], now: int) -> Iterator[Command]:
    """Notes ids that were counted elsewhere. Their time is 0, so a click releases no reserve here."""
    return (("SET", f"{mark or 'once'}:{id}", "0", "NX", "EX", lifetime(expiry, now)) for id, expiry in ids)


def in_parts(commands: Iterable[Command]) -> Iterator[list[Command]]:
    remaining = iter(commands)
    while some := list(islice(remaining, _COMMANDS_AT_ONCE)):
        yield some


def _spend(rows: Sequence[Row]) -> Iterator[Command]:
    """Every figure only ever rises, so the higher of Redis's and the ledger's is the later."""
    splits = Counter[tuple[str, str]]()
    for row in rows:
        key, account, counts = f"spend:{row[0]}", list(row[1:6]), dict(zip(COUNTS, row[6:], strict=True))
        yield from (("RAISE", key, as_json(account) + name, str(n)) for name, n in counts.items() if n)
        splits[key, split_field(account)] += counts["billed_micros"]
    yield from (("RAISE", *place, str(micros)) for place, micros in splits.items())
    yield from (("TOUCH", "changed", part) for part in {campaign_part(list(row[1:3])) for row in rows})


def _counted(store: EventStore, since: Selection, tracked_for: int, now: int) -> Iterator[Command]:
    served = pl.Series([batch.number for batch in store.batches() if batch.source == SOURCE], dtype=pl.Int64)
    for kind, mark in _MARKS.items():
        for events in store.scan(kind, ["event_id"], since, ordered=False):
            own = events.filter(pl.col("_batch").is_in(served.implode())).drop_nulls("event_id")
            yield from settled(mark, own.select("event_id", pl.col("timestamp") + tracked_for).rows(), now)


def _tombstones(link: Link, store: EventStore, erased: int) -> Iterator[Command]:
    """An older snapshot holds the history of those who were forgotten since."""
    tombstones = store.tombstones("impressions")
    if len(digests := tombstones.hashes.get("user_id", ())) == erased:
        return
    yield "HSET", "forgotten", "salt", str(tombstones.salt)
    yield from (("HSET", "forgotten", str(digest), "1") for digest in digests)
    for keys in filter(None, link.keys("u:")):
        users = pl.DataFrame({"user_id": [key.removeprefix("u:") for key in keys]})
        yield from (("UNLINK", f"u:{user}") for user in users.filter(tombstones.cover(users))["user_id"])
    yield "HSET", "about", "erased", str(len(digests))
