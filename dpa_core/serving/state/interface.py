"""What the rules of serving ask of a back end. It keeps and finds, and decides nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from dpa_core.serving.buckets import Bucket

P = ParamSpec("P")
T = TypeVar("T")

Event = Mapping[str, str]
"""A row as a log would hold it, with an `event_id`, and its `timestamp` in microseconds."""
CampaignKey = tuple[str, str]
"""An advertiser's id, and the campaign's."""
Account = tuple[str, str, str, int, str]
"""A campaign's key, and then its bucket's `account`."""
Row = Sequence[Any]
Mark = Literal["click", "bill"]
MARKS: tuple[Mark, ...] = ("click", "bill")


class Transaction(ABC):
    """It reads its own writes."""

    @abstractmethod
    def is_first(self, event_id: str, expires_at: int, now: int) -> bool:
        """Notes the id, until at least then."""

    @abstractmethod
    def first_of(self, mark: Mark, event_id: str, expires_at: int, now: int) -> int | None:
        """Puts the mark on a noted id, and gives the time when that was noted; None if it had the mark."""

    @abstractmethod
    def salt(self) -> int | None:
        """Of the tombstones. None while there are none."""

    @abstractmethod
    def buried(self, digests: Sequence[str]) -> Iterable[int]:
        """The places of those that are tombstones."""

    @abstractmethod
    def bury(self, salt: int, digests: Iterable[str]) -> None: ...

    @abstractmethod
    def append(self, kind: str, events: Sequence[Event]) -> None:
        """To the journal."""

    @abstractmethod
    def remember(self, kind: str, rows: Sequence[Row]) -> None:
        """Each is a user's id, the event's, its sweep, and the `REMEMBERED` cells. It replaces its like."""

    @abstractmethod
    def count(self, days: Sequence[int], accounts: Sequence[Account], amounts: Mapping[str, int]) -> None:
        """Adds to some of the `COUNTS` of one campaign's accounts."""

    @abstractmethod
    def reserve(self, minute: int, accounts: Sequence[Account], micros: int) -> None: ...

    @abstractmethod
    def billed(self, day: int, account: Account) -> tuple[int, int]:
        """To all the buckets of its split, and to this one."""

    @abstractmethod
    def allow_others(self, day: int, account: Account, micros: int) -> None:
        """The transaction stands only if others add no more than this to what `billed` has found."""


class Call(NamedTuple):
    """A rule of `tracking`, and its arguments after the transaction."""

    rule: Callable[..., Any]
    arguments: Sequence[Any]


class Deferred(Exception):
    """The reports are on this machine's disk, and will count once the back end answers again."""


class Figures(NamedTuple):
    bucket: Bucket
    names: Sequence[str]
    """Fields of `Spend`."""
    rows: Sequence[Row]
    """A campaign's key, and then those figures."""


class Reading(NamedTuple):
    generation: str
    change: int
    """Rises with each change of spend, within a generation."""
    figures: Sequence[Figures]


class Following(NamedTuple):
    """How far history has followed the event store."""

    batch: int = 0
    sweep: int = 0
    basis: str = ""


class State(ABC):
    """Any thread may use it."""

    rows_per_commit: int
    """For work in bulk, so that no request waits long."""
    generation = ""
    """Changes whenever the back end may have lost something."""

    @abstractmethod
    def commit(self, rule: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """All or nothing, and as if no one else wrote meanwhile. The rule may be run more than once."""

    @abstractmethod
    def record(self, calls: Sequence[Call]) -> list[Any]:
        """In one commit. Once it returns, or raises `Deferred`, the reports may be acknowledged."""

    @abstractmethod
    def mend(self) -> None:
        """Makes up for what the back end has lost or missed. It costs little when that is nothing."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[object]:
        """Among all who share the state. It dies with its holder."""

    @abstractmethod
    def secret(self, name: str) -> str:
        """Made at first use, and the same for all who share the state."""

    @abstractmethod
    def past(self, user_id: str, now: int) -> Mapping[str, Sequence[Row]]:
        """By kind and newest first, within `SPANS` and `MOST_READ`. It may be empty for a newcomer."""

    @abstractmethod
    def spends(self, buckets: Collection[Bucket], now: int, after: int | None) -> Reading:
        """At one instant. Of the campaigns that have changed `after` an earlier reading, or of all."""

    @abstractmethod
    def spend_rows(self) -> Sequence[Row]:
        """Each is a day, an `Account` and its `COUNTS`."""

    @abstractmethod
    def waiting(self) -> int:
        """How many events the journal holds."""

    @abstractmethod
    def take_waiting(self, most: int) -> Iterator[list[tuple[str, Event]]]:
        """The journal as it is now, with kinds. Each part is removed when the next is asked for."""

    @abstractmethod
    def newest_waiting(self, kinds: Collection[str], most: int) -> list[tuple[str, Event]]: ...

    @abstractmethod
    def following(self) -> Following: ...

    @abstractmethod
    def note_following(self, reached: Following) -> None:
        """Refused if anything may have been lost since `following` was asked."""

    @abstractmethod
    def drop_unswept(self, sweep: int) -> None:
        """The history that earlier sweeps copied."""

    @abstractmethod
    def erase(self, users: Sequence[str]) -> None:
        """Their history."""

    @abstractmethod
    def expire(self, now: int) -> None:
        """History, noted ids and reserves that no rule will read again."""

    @abstractmethod
    def shoppers(self, count: int) -> list[str]:
        """Some users who have shop events. Only a part of the users is searched, however many there are."""

    @abstractmethod
    def shopped_products(self, advertiser_id: str, most: int) -> list[str]:
        """Some of those that its pixel has named, with a user, in the last 30 days."""
