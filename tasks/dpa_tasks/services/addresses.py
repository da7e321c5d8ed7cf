"""Where a server listens, and how to reach it."""

import ipaddress
import socket
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from dpa_core.errors import DpaError

LOOPBACK = "127.0.0.1"
_EVERY_INTERFACE = "0.0.0.0"


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def local_host(self) -> str:
        """The host to connect to from this machine."""
        return LOOPBACK if self.host == _EVERY_INTERFACE else self.host

    @property
    def url(self) -> str:
        return f"http://{self.local_host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(socket.gethostbyname(self.host)).is_loopback

    def fetch(self, path: str) -> bytes | None:
        """The page, or None while the server does not give it. Proxy settings do not apply."""
        with closing(HTTPConnection(self.local_host, self.port, timeout=5)) as connection:
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.read() if response.status == HTTPStatus.OK else None
            except (OSError, HTTPException):
                return None


def check_free(addresses: Mapping[str, Address]) -> None:
    """Takes each address by the option that sets its port. All are held at once, so a clash shows too."""
    with ExitStack() as held:
        for option, address in addresses.items():
            listener = held.enter_context(socket.socket())
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                listener.bind((address.host, address.port))
                listener.listen()
            except OSError as error:
                raise DpaError(
                    f"Cannot listen on port {address.port} of {address.host}: {error.strerror}. "
                    f"Stop what uses that port, or choose another address with {option} or --host."
                ) from None
