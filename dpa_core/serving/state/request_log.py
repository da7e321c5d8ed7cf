"""Ad requests, on their way to the journal. They wait in memory, so that serving an ad writes nothing."""

import threading
from collections import deque

from pydantic_core import to_json

from dpa_core.serving.state.database import State
from dpa_core.serving.state.forgetting import forgotten_among
from dpa_core.serving.state.journal import Event

_MOST_WAITING = 100_000
"""While the journal cannot be written, the oldest beyond these are lost."""
# One statement, as a thread that inserted row by row would wait for the GIL after each, holding the lock.
_APPEND = "INSERT INTO journal (kind, event) SELECT 'requests', CAST(value AS BLOB) FROM json_each(?)"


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
            self._unwritten = events = events[-_MOST_WAITING:]
            if not events:
                return
            with self._state.write() as connection:
                if gone := forgotten_among(
                    connection, [each["user_id"] for each in events if "user_id" in each]
                ):
                    events = [_anonymous(each) if each.get("user_id") in gone else each for each in events]
                connection.execute(_APPEND, [to_json(events).decode()])
            self._unwritten = []


def _anonymous(event: Event) -> Event:
    return {name: cell for name, cell in event.items() if name != "user_id"}
