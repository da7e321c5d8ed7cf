"""Asking Redis from the event loop, which never waits for it.

After one request has waited in vain, no other does, until a probe in the background gets an answer.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, cast

from dpa_core.errors import Unavailable
from dpa_core.serving.delivery import UNREACHED, Delivery, Lookup
from dpa_core.serving.state.history import ANONYMOUS
from dpa_core.serving.state.interface import State, T
from dpa_core.settings import Settings

if TYPE_CHECKING:
    from dpa_core.serving.state.shared.state import SharedState

_THREADS = 8


class Reach:
    def __init__(self, state: "SharedState", wait_seconds: float) -> None:
        self._state, self._link, self._wait_seconds = state, state.link, wait_seconds
        self._threads = ThreadPoolExecutor(_THREADS, "redis")

    @property
    def is_up(self) -> bool:
        return self._link.trouble is None

    def probe(self) -> None:
        self._link.probe()

    async def look_up(self, delivery: Delivery, user_id: str | None, now: int) -> Lookup:
        if user_id is None and self.is_up and delivery.knows_spend(now):
            return Lookup(ANONYMOUS)
        return await self._ask(lambda: delivery.look_up(user_id, now)) or UNREACHED

    async def waiting(self) -> int:
        """In the journal, if that can be asked, and on this server's disk."""
        return (await self._ask(self._state.waiting) or 0) + await asyncio.to_thread(self._state.spool.unsent)

    async def _ask(self, question: Callable[[], T]) -> T | None:
        if not self.is_up:
            return None
        try:
            async with asyncio.timeout(self._wait_seconds):
                return await asyncio.wrap_future(self._threads.submit(question))
        except TimeoutError:
            self._link.trouble = f"{self._link.name} is slow."
        except Unavailable:
            pass
        return None


def reach_for(state: State, settings: Settings) -> Reach | None:
    """None for the embedded state, which answers at once."""
    return (
        Reach(cast("SharedState", state), settings.serving.redis_wait_seconds)
        if settings.stores.redis
        else None
    )
