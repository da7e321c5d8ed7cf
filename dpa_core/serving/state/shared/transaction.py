"""A transaction that takes no lock and asks Redis nothing until it commits.

Whatever it has not been told, it takes to be absent. The commit checks each such guess, and either writes
everything, or writes nothing and says what it found, and the rule is run again with that. So a new impression
costs one round trip and a click two, and servers that bill one campaign clash only as its budget ends.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dpa_core.clock import DAY, SECOND
from dpa_core.features.history import LONGEST_SPAN
from dpa_core.serving.state.interface import Account, Event, Mark, Row, Transaction
from dpa_core.serving.state.shared.layout import Command, as_json, campaign_part, lifetime, moment
from dpa_core.serving.state.shared.link import Guard

Read = tuple[str, ...]

SALT: Read = ("HGET", "forgotten", "salt")
_HISTORY_SECONDS = str((LONGEST_SPAN + DAY) // SECOND)
_RESERVE_SECONDS = "3600"


class SharedTransaction(Transaction):
    def __init__(self, known: Mapping[Read, str]) -> None:
        self._known = known
        self._tests: dict[Read, tuple[str, str]] = {}
        self._written: dict[Read, str] = {}
        self._commands: list[Command] = []
        self._sums = Counter[tuple[str, str]]()
        self._afterwards: dict[Command, None] = {}
        """Each once, when the keys exist."""

    @property
    def reads(self) -> list[Read]:
        return list(self._tests)

    @property
    def guards(self) -> list[Guard]:
        return [(*test, *read) for read, test in self._tests.items()]

    @property
    def commands(self) -> list[Command]:
        sums = [("HINCRBY", key, field, str(amount)) for (key, field), amount in self._sums.items()]
        return [*self._commands, *sums, *self._afterwards]

    def is_first(self, event_id: str, expires_at: int, now: int) -> bool:
        return self._set_once(f"once:{event_id}", str(now), lifetime(expires_at, now))

    def first_of(self, mark: Mark, event_id: str, expires_at: int, now: int) -> int | None:
        first = self._set_once(f"{mark}:{event_id}", "0", lifetime(expires_at, now))
        return int(self._read(("GET", f"once:{event_id}"))) if first else None

    def salt(self) -> int | None:
        return int(salt) if (salt := self._read(SALT)) else None

    def buried(self, digests: Sequence[str]) -> Iterable[int]:
        return [place for place, digest in enumerate(digests) if self._read(("HGET", "forgotten", digest))]

    def bury(self, salt: int, digests: Iterable[str]) -> None:
        for field, value in {"salt": str(salt), **dict.fromkeys(digests, "1")}.items():
            self._written["HGET", "forgotten", field] = value
            self._commands.append(("HSET", "forgotten", field, value))

    def append(self, kind: str, events: Sequence[Event]) -> None:
        self._commands += [("XADD", "journal", "*", "e", as_json((kind, event))) for event in events]

    def remember(self, kind: str, rows: Sequence[Row]) -> None:
        for user_id, event_id, sweep, time, *cells in rows:
            key, identity = f"u:{user_id}", moment(kind, int(time)) + as_json(event_id)
            self._commands += [
                ("ZREMRANGEBYLEX", key, f"[{identity},", f"({identity}-"),  # "-" follows ","
                ("ZADD", key, "0", f"{identity},{as_json([sweep, *cells])[1:]}"),
            ]
            self._afterwards["EXPIRE", key, _HISTORY_SECONDS] = None
            if kind == "pixel":
                self._commands.append(("ZADD", f"shopped:{cells[0]}", "GT", str(time), cells[1]))

    def count(self, days: Sequence[int], accounts: Sequence[Account], amounts: Mapping[str, int]) -> None:
        for account in accounts:
            text = as_json(account)
            for day in days:
                for name, amount in amounts.items():
                    self._sums[f"spend:{day}", text + name] += amount
                if billed := amounts.get("billed_micros"):
                    self._sums[f"spend:{day}", split_field(account)] += billed
                self._afterwards["TOUCH", "unsaved", f"{day} {text}"] = None
        self._afterwards["TOUCH", "changed", campaign_part(accounts[0])] = None

    def reserve(self, minute: int, accounts: Sequence[Account], micros: int) -> None:
        for account in accounts:
            self._sums[f"flight:{minute}", as_json(account)] += micros
        self._afterwards["EXPIRE", f"flight:{minute}", _RESERVE_SECONDS] = None
        self._afterwards["TOUCH", "changed", campaign_part(accounts[0])] = None

    def billed(self, day: int, account: Account) -> tuple[int, int]:
        key = f"spend:{day}"
        return self._sum(key, split_field(account)), self._sum(key, f"{as_json(account)}billed_micros")

    def allow_others(self, day: int, account: Account, micros: int) -> None:
        read = ("HGET", f"spend:{day}", split_field(account))
        test, most = self._tests[read]
        if test != "=":
            limit = int(self._known[read] or 0) + micros
            self._tests[read] = "<=", str(min(limit, int(most or limit)))

    def _read(self, read: Read) -> str:
        if read in self._written:
            return self._written[read]
        return self._tests.setdefault(read, ("=", self._known.get(read, "")))[1]

    def _sum(self, key: str, field: str) -> int:
        """A guess must be right. What Redis has told may grow, as far as `allow_others` says."""
        read = ("HGET", key, field)
        self._tests.setdefault(read, ("" if read in self._known else "=", ""))
        return int(self._known.get(read) or 0) + self._sums[key, field]

    def _set_once(self, key: str, value: str, seconds: str) -> bool:
        if self._read(("GET", key)):
            return False
        self._written["GET", key] = value
        self._commands.append(("SET", key, value, "EX", seconds))
        return True


def split_field(account: Sequence[object]) -> str:
    return f"{as_json([*account[:4], None])}billed_micros"
