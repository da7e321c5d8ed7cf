"""One request, with what every stage needs to know of it worked out once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dpa_core.clock import DAY
from dpa_core.features.history import NOTHING
from dpa_core.hashing import Hashes, hash_under
from dpa_core.models.recipe import OUTCOMES
from dpa_core.offset.kernel import Ints, Numbers
from dpa_core.search.query import context_texts
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.buckets import EVERYONE, LABELS, Bucket
from dpa_core.serving.filters import Limits
from dpa_core.serving.inventory import OFFER_COLUMNS, Inventory
from dpa_core.serving.keys import keys_of
from dpa_core.serving.request import AdRequest, Profile
from dpa_core.text import one_text

REFERENCE_SLOT = "1"
"""Slots count from 1. A product's slot is not known when it is ranked, so all are scored as the first."""
NO_HISTORY = {"frequency": "0", "recency": NOTHING}
"""Of a known user, with a campaign or a product that they have not seen."""

_OURS = frozenset(
    {*OFFER_COLUMNS, *OUTCOMES, *NO_HISTORY, *LABELS, "dpa_type"}
    | {"user_id", "request_id", "slot", "slot_device", "dpa_type_experiment_id"}
)
"""Columns that a request's context cannot set."""
_PAGE_BYTES = 2000
"""The page's text travels in tracking URLs, and proxies commonly refuse one of over 8 KB."""
_LOT_SEED = np.zeros(1, np.uint64)
_NO_KEYS = np.empty(0, np.uint64)


@dataclass(frozen=True, slots=True)
class Shopping:
    """The products of the user's shop events, each once, newest first."""

    keys: Hashes
    rows: Ints
    """ABSENT for one that is not in the catalog."""
    bought: Hashes
    """The keys of their purchases."""
    just_bought: Hashes

    @classmethod
    def of(cls, profile: Profile, inventory: Inventory, since: float) -> "Shopping":
        if not profile.shop_events:
            return _NO_SHOPPING
        products = dict.fromkeys(event[1:3] for event in profile.shop_events)
        purchases = [event for event in profile.shop_events if event.action == "purchase"]
        bought = dict.fromkeys(event[1:3] for event in purchases)
        recent = len({event[1:3] for event in purchases if event.time > since})
        keys = keys_of([*products, *bought])
        keys, bought_keys = keys[: len(products)], keys[len(products) :]
        return cls(keys, inventory.shelves.find(keys), bought_keys, bought_keys[:recent])


_NO_SHOPPING = Shopping(_NO_KEYS, np.empty(0, np.int32), _NO_KEYS, _NO_KEYS)


@dataclass(frozen=True, slots=True)
class Visit:
    request: AdRequest
    profile: Profile
    columns: Mapping[str, str]
    """What its impressions log, whatever their product."""
    shopping: Shopping
    limits: Limits
    lot: int
    """A hash of the request's id, to break ties."""
    in_bucket: bool

    @classmethod
    def of(
        cls,
        request: AdRequest,
        profile: Profile,
        allowance_micros: Numbers,
        inventory: Inventory,
        settings: AuctionSettings,
        bucket: Bucket = EVERYONE,
    ) -> Self:
        columns = _columns(request, profile, bucket)
        shopping = Shopping.of(profile, inventory, since=request.time - settings.just_bought_days * DAY)
        limits = Limits.of(request, columns, allowance_micros, shopping.just_bought, inventory)
        lot = hash_under(request.id, _LOT_SEED).item() >> 1
        return cls(request, profile, columns, shopping, limits, lot, bool(bucket.name))


def type_columns(in_bucket: bool) -> tuple[str, ...]:
    """Those that hold an impression's DPA type.

    Joined to a new experiment's id, every type would be unknown to the champions. So a bucket's impressions
    have that feature ready-made, with the value that it has outside the experiment.
    """
    return ("dpa_type", "dpa_type_experiment_id") if in_bucket else ("dpa_type",)


def _columns(request: AdRequest, profile: Profile, bucket: Bucket) -> dict[str, str]:
    """Cells are as the event store will hold them, so that training reads what was scored."""
    user, page, context = request.user, request.page, request.context
    text = page.text and page.text[:_PAGE_BYTES].encode(errors="replace")[:_PAGE_BYTES].decode(
        errors="ignore"
    )
    query, page_text = context_texts([context.get("query", ""), *profile.queries], text)
    given = {
        "user_id": user.id,
        "age": user.age,
        "gender": user.gender,
        "location": user.location,
        "device": user.device,
        "site": page.site,
        "page_section": page.section,
        "query": query,
        "page_text": page_text,
        "request_id": request.id,
        **bucket.labels(context),
    }
    further = [(name, text) for name, text in context.items() if name not in _OURS and name[:1] != "_"]
    columns = {name: cell for name, text in (*further, *given.items()) if text and (cell := one_text(text))}
    columns.update(profile.features, slot=REFERENCE_SLOT)
    if profile.known:
        columns.update(NO_HISTORY)
    return columns
