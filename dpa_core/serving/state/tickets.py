"""A ticket is all that tracking needs of one served product, so that serving an ad writes nothing.

It travels in the tracking URLs, encrypted as well as signed, as it holds the user's features and the bid.
"""

import base64
import hashlib
import hmac
import os
from collections.abc import Mapping
from typing import Literal, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
from pydantic_core import from_json, to_json

from dpa_core.serving.buckets import EVERYONE, Bucket

Purpose = Literal["impression", "click", "win", "bill"]

_NONCE_BYTES, _SIGNATURE_CHARACTERS = 12, 24


class Ticket(NamedTuple):
    id: str
    """The `event_id` of its impression, and of its click."""
    time: int
    """Of the request, which its features are as of."""
    expires_at: int
    link: str
    bid_micros: int
    pctr: float
    daily_budget_micros: int | None
    total_budget_micros: int | None
    """As they were, should the campaign be gone by the time of the click."""
    logged: Mapping[str, str]
    bucket: Bucket = EVERYONE
    """Whose part of the budget pays for it, whatever has become of the experiment by then."""

    @property
    def campaign(self) -> tuple[str, str]:
        return self.logged["advertiser_id"], self.logged["campaign_id"]

    @property
    def expected_micros(self) -> int:
        return round(self.pctr * self.bid_micros)


class Seal:
    """A token is the encrypted ticket, and a signature that ties it to one purpose."""

    def __init__(self, secret: str) -> None:
        keys = hashlib.sha512(secret.encode()).digest()
        self._cipher, self._signer = AESGCMSIV(keys[:32]), hashlib.blake2s(key=keys[32:], digest_size=12)

    def close(self, ticket: Ticket, *purposes: Purpose) -> list[str]:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = _as_text(nonce + self._cipher.encrypt(nonce, to_json(ticket), None))
        return [sealed + self._signature(nonce, purpose) for purpose in purposes]

    def open(self, token: str, purpose: Purpose) -> Ticket | None:
        """None unless this server made it, for this purpose."""
        try:
            sealed = base64.urlsafe_b64decode(f"{token[:-_SIGNATURE_CHARACTERS]}==")
            nonce = sealed[:_NONCE_BYTES]
            if not hmac.compare_digest(
                token.encode(), (_as_text(sealed) + self._signature(nonce, purpose)).encode()
            ):
                return None
            ticket = Ticket(*from_json(self._cipher.decrypt(nonce, sealed[_NONCE_BYTES:], None)))
            return ticket._replace(bucket=Bucket(*ticket.bucket))
        except (InvalidTag, ValueError):
            return None

    def _signature(self, nonce: bytes, purpose: Purpose) -> str:
        signer = self._signer.copy()
        signer.update(purpose.encode() + nonce)
        return signer.hexdigest()


def _as_text(sealed: bytes) -> str:
    return base64.urlsafe_b64encode(sealed).rstrip(b"=").decode()
