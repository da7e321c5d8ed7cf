"""Ad requests, on their way to the journal. They wait in memory, so that serving an ad writes nothing."""

import threading
from collections import deque
from collections.abc import Sequence

from dpa_core.serving.state.forgetting import forgotten_among
from dpa_core.serving.state.interface import Event, State, Transaction

_MOST_WAITING = 100_000
"""While the journal cannot be written, the oldest beyond these are lost."""


class RequestLog:
    """Any thread may add, and any may flush."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._waiting: deque[Event] = deque(maxlen=_MOST_WAITING)
        self._unwritten: list[Event] = []
        self._flushing = threading.Lock()

    def add(self, event: Event) -> None:
        self._waiting.append(event)

    def flush(self) -> None:
        """If it fails, the next tries the same events again. A forgotten user's count as anonymous."""
        with self._flushing:
            events = self._unwritten + [self._waiting.popleft() for _ in range(len(self._waiting))]
            self._unwritten, at_once = events[-_MOST_WAITING:], self._state.rows_per_commit
            while self._unwritten:
                self._state.commit(_append, self._unwritten[:at_once])
                del self._unwritten[:at_once]


def _append(transaction: Transaction, events: Sequence[Event]) -> None:
    if gone := forgotten_among(transaction, [each["user_id"] for each in events if "user_id" in each]):
        events = [_anonymous(each) if each.get("user_id") in gone else each for each in events]
    transaction.append("requests", events)


def _anonymous(event: Event) -> Event:
    return {name: cell for name, cell in event.items() if name != "user_id"}
