"""The connection to Redis. Nothing is ever sent twice here, and no message holds the password."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import redis
from pydantic_core import from_json, to_json
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from dpa_core.errors import DpaError, Unavailable
from dpa_core.serving.state.shared import scripts
from dpa_core.serving.state.shared.layout import Command
from dpa_core.store.settings import StoreSettings

_TIMEOUT_SECONDS = 2
_KEYS_AT_ONCE = 500

Guard = Sequence[str]
"""A test ("=", "<=", or "" for none), a value, and the `Command` whose reply must pass it. Nil is ""."""


class Receipt(NamedTuple):
    generation: str
    change: int


class Conflict(Exception):
    """A guard did not hold, so nothing was written."""

    def __init__(self, found: list[str]) -> None:
        self.found = found


class Link:
    def __init__(self, settings: StoreSettings, workspace_id: str) -> None:
        self._client = _client(settings)
        given = self._client.connection_pool.connection_kwargs
        self.name = f"Redis at {given['host']}:{given.get('port', 6379)}"
        self.prefix = f"dpa:{workspace_id}:"
        self.trouble: str | None = None
        """What last went wrong, until `probe` succeeds. Requests leave Redis alone meanwhile."""
        self._password, self._scripts = given.get("password"), dict[str, Script]()

    @contextmanager
    def reaching(self) -> Iterator[Any]:
        """Gives the client."""
        try:
            yield self._client
        except redis.RedisError as error:
            # After a failover the name leads elsewhere, but the old primary keeps its connections open.
            self._client.connection_pool.disconnect(inuse_connections=False)
            reason = " ".join(str(error).split())
            reason = reason.replace(self._password, "***") if self._password else reason
            self.trouble = trouble = (
                f"{self.name} is new, or was restarted or has lost keys. An ad server restores it by itself."
                if scripts.UNTRUSTED in reason
                else f"{self.name} failed: {reason[:200].rstrip('.')}. Check the server, stores.redis and "
                "its password, and try again."
            )
            raise Unavailable(trouble) from None

    def run(self, script: str, **given: object) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._client.register_script(script)
        with self.reaching():
            return from_json(self._scripts[script](args=[self.prefix, to_json(given)]))

    def apply(self, commands: Sequence[Command], guards: Sequence[Guard] = (), **how: bool) -> Receipt:
        reply = self.run(scripts.APPLY, commands=commands, guards=guards, **how)
        if "found" in reply:
            raise Conflict(reply["found"])
        return Receipt(reply["generation"], int(reply["change"]))

    def apply_while(self, field: str, value: str, commands: Sequence[Command], **how: bool) -> None:
        """For one step of several, which is void if Redis has lost the earlier ones."""
        try:
            self.apply(commands, [("=", value, "HGET", "about", field)], **how)
        except Conflict:
            raise Unavailable(f"{self.name} was restarted or has lost keys meanwhile. Try again.") from None

    def probe(self) -> None:
        """It writes, as a Redis that is full or a replica can be read but cannot bill."""
        self.apply([("HSET", "about", "probed", "1")])
        self.trouble = None

    def keys(self, start: str) -> Iterator[list[str]]:
        """Those that start so, with no prefix, a few at a time. A page may be empty, and a key may repeat."""
        cursor = None
        while cursor != 0:
            with self.reaching() as client:
                cursor, keys = client.scan(cursor or 0, f"{self.prefix}{start}*", _KEYS_AT_ONCE)
            yield [key.decode().removeprefix(self.prefix) for key in keys]


def _client(settings: StoreSettings) -> redis.Redis:
    """A password with a stray character would be read as a host or a path, and shown."""
    assert settings.redis
    url, password = settings.redis.get_secret_value(), settings.redis_password
    with suppress(ValueError, TypeError, redis.RedisError):
        parts = urlsplit(url)
        if (
            parts.hostname
            and re.fullmatch(r"/?[0-9]*", parts.path)
            and "@" not in parts.query + parts.fragment
        ):
            client = redis.Redis.from_url(
                url,
                password=password.get_secret_value() if password else None,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                socket_keepalive=True,
                retry=Retry(NoBackoff(), 0),
            )
            pool = client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # which refuses an unknown option
            return client
    raise DpaError(
        "stores.redis is not like redis://HOST:PORT/NUMBER, or has an option that redis-py does not know. "
        "Give the password in DPA_STORES__REDIS_PASSWORD, or percent-encode it."
    )
