"""The serving state in Redis. The ledger, the event store and each server's spool stand behind it."""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import islice
from typing import Any, Concatenate

from pydantic_core import from_json

from dpa_core import clock
from dpa_core.errors import Unavailable
from dpa_core.features.history import LONGEST_SPAN
from dpa_core.features.past import REMEMBERED
from dpa_core.serving.buckets import Bucket
from dpa_core.serving.state.folder import Folder
from dpa_core.serving.state.interface import (
    Call,
    Deferred,
    Event,
    Following,
    Mark,
    P,
    Reading,
    Row,
    State,
    T,
    Transaction,
)
from dpa_core.serving.state.keys import new_secret
from dpa_core.serving.state.shared import scripts
from dpa_core.serving.state.shared.layout import KIND_NUMBERS, Command, as_json, moment
from dpa_core.serving.state.shared.link import Conflict, Link, Receipt
from dpa_core.serving.state.shared.reading import read_journal, read_past, read_spends, read_unsaved
from dpa_core.serving.state.shared.restoring import in_parts, read_status, restore, settled
from dpa_core.serving.state.shared.saved import Saved
from dpa_core.serving.state.shared.spool import UNSENT, Spool
from dpa_core.serving.state.shared.transaction import SALT, Read, SharedTransaction
from dpa_core.serving.state.tracking import record_all
from dpa_core.workspace import Workspace

_TRIES = 50
_EXPIRED_WITHIN_SECONDS = 3000
_PAGES_FOR_SHOPPERS = 100


class SharedState(State):
    rows_per_commit = 500

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self.saved = workspace, Saved(workspace.database)
        self.link = Link(workspace.settings.stores, self.saved.agree("prefix", secrets.token_hex(4)))
        self._secrets: dict[str, str] = {}
        self._salt = self._followed_in = ""

    @cached_property
    def spool(self) -> Spool:
        return Spool(Folder(self._workspace.home))

    def commit(self, rule: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self._commit(lambda transaction: rule(transaction, *args, **kwargs))[0]

    def record(self, calls: Sequence[Call]) -> list[Any]:
        results, receipt = list[Any](), UNSENT
        if not self.link.trouble:
            with suppress(Unavailable):
                results, receipt = self._record(calls)
        self.spool.add(calls, receipt)
        if receipt == UNSENT:
            raise Deferred
        return results

    def mend(self) -> None:
        if (status := read_status(self.link)).generation == self.generation:
            self._resend()  # at once, as all that follows needs the ledger, which may be down
        if not status.is_current(self.saved):
            tracked_for = int(self._workspace.settings.serving.tracking_hours * clock.HOUR)
            with self.lock("journal"):
                status = restore(self.link, self.saved, self._workspace.events, tracked_for, clock.now())
        self.spool.drop_stored(self.saved.stored)
        self.generation = status.about.get("generation", "")
        self._resend()

    def lock(self, name: str) -> AbstractContextManager[None]:
        return self._workspace.database.lock(f"serving-{name}")

    def secret(self, name: str) -> str:
        if name not in self._secrets:
            folder = Folder(self._workspace.home)
            secret = self.saved.agree(name, (own := folder.read_secret(name)) or new_secret())
            if secret != own:
                folder.write_secret(name, secret)  # where the operator looks for it
            self._secrets[name] = secret
        return self._secrets[name]

    def past(self, user_id: str, now: int) -> Mapping[str, Sequence[Row]]:
        return read_past(self.link, user_id, now)

    def spends(self, buckets: Collection[Bucket], now: int, after: int | None) -> Reading:
        return read_spends(self.link, buckets, now, after)

    def spend_rows(self) -> Sequence[Row]:
        # Redis first, as a drain may come between. Figures only rise, so the later of two rows sorts last.
        rows = [*read_unsaved(self.link).spend, *self.saved.spend()]
        return list({tuple(row[:6]): row for row in sorted(map(tuple, rows))}.values())

    def waiting(self) -> int:
        with self.link.reaching() as client:
            return int(client.xlen(f"{self.link.prefix}journal"))

    def take_waiting(self, most: int) -> Iterator[list[tuple[str, Event]]]:
        """The ledger learns of it last, in one write. Until then the spools answer for all of it."""
        generation, change, newest, spend = read_unsaved(self.link)
        while newest and (pages := list(read_journal(self.link, "XRANGE", "-", newest, most))):
            yield [event for _, events in pages for event in events]
            time, _, number = pages[-1][0].partition("-")
            trim = ("XTRIM", "journal", "MINID", f"{time}-{int(number) + 1}")
            self.link.apply_while("generation", generation, [trim])
        batch = self._workspace.events.newest_batch()
        self.saved.note_drain(generation, change, batch, spend)
        self.spool.drop_stored(self.saved.stored)
        done: list[Command] = [
            ("ZREMRANGEBYSCORE", "unsaved", "-inf", str(change)),
            ("HSET", "about", "batch", str(batch)),
        ]
        self.link.apply_while("generation", generation, done)

    def newest_waiting(self, kinds: Collection[str], most: int) -> list[tuple[str, Event]]:
        pages = read_journal(self.link, "XREVRANGE", "+", "-", most)
        return [(kind, event) for _, events in pages for kind, event in events if kind in kinds]

    def following(self) -> Following:
        about = read_status(self.link).about
        self._followed_in = about.get("generation", "")
        return Following(*from_json(about.get("following", "[]")))

    def note_following(self, reached: Following) -> None:
        note = ("HSET", "about", "following", as_json(reached))
        self.link.apply_while("generation", self._followed_in, [note])

    def drop_unswept(self, sweep: int) -> None:
        for keys in filter(None, self.link.keys("u:")):
            self.link.run(scripts.DROP_UNSWEPT, keys=keys, sweep=sweep)

    def erase(self, users: Sequence[str]) -> None:
        self._apply(("UNLINK", f"u:{user}") for user in users)

    def expire(self, now: int) -> None:
        """Whole keys expire by themselves. One server an hour trims those that stay in use."""
        with self.link.reaching() as client:
            if client.exists(f"{self.link.prefix}expired"):
                return
        since = now - LONGEST_SPAN
        old = [(f"[{moment(kind, 0)}", f"({moment(kind, since)}") for kind in REMEMBERED]
        for keys in self.link.keys("u:"):
            self._apply(("ZREMRANGEBYLEX", key, *span) for key in keys for span in old)
        for keys in self.link.keys("shopped:"):
            self._apply(("ZREMRANGEBYSCORE", key, "-inf", f"({since}") for key in keys)
        self._apply([("SET", "expired", "1", "EX", str(_EXPIRED_WITHIN_SECONDS))])

    def shoppers(self, count: int) -> list[str]:
        found, pixel = dict[str, None](), f"[{KIND_NUMBERS['pixel']}"
        for keys in islice(self.link.keys("u:"), _PAGES_FOR_SHOPPERS):
            with self.link.reaching() as client, client.pipeline(transaction=False) as each:
                for key in keys:
                    each.zlexcount(self.link.prefix + key, f"[{pixel},", f"({pixel}-")
                found |= {key[2:]: None for key, events in zip(keys, each.execute(), strict=True) if events}
            if len(found) >= count:
                break
        return sorted(found)[:count]

    def shopped_products(self, advertiser_id: str, most: int) -> list[str]:
        with self.link.reaching() as client:
            newest = client.zrevrange(f"{self.link.prefix}shopped:{advertiser_id}", 0, most - 1)
        return sorted(product.decode() for product in newest)

    def note_settled(self, mark: Mark | None, ids: Iterable[tuple[str, int]], now: int) -> None:
        self._apply(settled(mark, ids, now))

    def _apply(self, commands: Iterable[Command]) -> None:
        for some in in_parts(commands):
            self.link.apply(some)

    def _resend(self) -> None:
        self.spool.resend(self.generation, lambda calls: self._record(calls)[1])

    def _record(self, calls: Sequence[Call]) -> tuple[list[Any], Receipt]:
        return self._commit(lambda transaction: record_all(transaction, calls))

    def _commit(self, rule: Callable[[Transaction], T]) -> tuple[T, Receipt]:
        known: dict[Read, str] = {SALT: self._salt}
        for _ in range(_TRIES):
            transaction = SharedTransaction(known)
            result = rule(transaction)
            try:
                return result, self.link.apply(transaction.commands, transaction.guards, numbered=True)
            except Conflict as conflict:
                known = dict(zip(transaction.reads, conflict.found, strict=True))
                self._salt = known.get(SALT, self._salt)
        raise Unavailable(f"Other servers kept changing the same figures in {self.link.name}. Try again.")
