"""Ages in the data's time, and the rule that versions and checkpoints share."""

from collections.abc import Mapping
from typing import TypeVar

from dpa_core.clock import DAY
from dpa_core.store.ledger import Head

T = TypeVar("T")


def data_time(head: Head) -> int:
    """Not its end mark, which empty windows carry along with the clock."""
    newest = head.position.newest_window
    return head.position.start if newest is None else newest


def thin(heads: Mapping[T, Head], newest: int, days: int) -> set[T]:
    """Of things in the order they were made, the `newest` ones and the last of each of the last `days`."""
    last_of_day = {data_time(head) // DAY: name for name, head in heads.items()}
    today = max(last_of_day, default=0)
    return {*list(heads)[-newest:], *(name for day, name in last_of_day.items() if day > today - days)}
