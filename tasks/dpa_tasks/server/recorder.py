"""Writes to the serving state, off the event loop. Those that wait together share one write to disk."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate

from dpa_core.serving.state.interface import Call, P, State, T, Transaction


class Recorder:
    def __init__(self, state: State) -> None:
        self._state = state
        self._thread = ThreadPoolExecutor(1, "recorder")
        self._waiting: list[tuple[Call, asyncio.Future[Any]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def record(self, rule: Callable[Concatenate[Transaction, P], T], *args: P.args, **_: P.kwargs) -> T:
        """Returns, or raises `Deferred`, once the report is on disk, and so may be acknowledged."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((Call(rule, args), done))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        return await asyncio.shield(done)

    async def _write_all(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            calls = [call for call, _ in group]
            try:
                results = await asyncio.wrap_future(self._thread.submit(self._state.record, calls))
            except Exception as error:
                for _, done in group:
                    done.set_exception(error)
            else:
                for (_, done), result in zip(group, results, strict=True):
                    done.set_result(result)
