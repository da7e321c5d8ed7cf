"""An ad request as callers write it, over HTTP or to `dpa explain`."""

import math
from collections.abc import Collection
from decimal import Decimal

from pydantic import ConfigDict, Field

from dpa_core.errors import DpaError
from dpa_core.features.history import HISTORY_FEATURES
from dpa_core.features.logged import FEATURES, source_columns
from dpa_core.feeds.kinds import FIELDS
from dpa_core.models.recipe import ModelSettings
from dpa_core.section import Section
from dpa_core.serving.cells import Cell, LongCell
from dpa_core.serving.delivery import request_id
from dpa_core.serving.inventory import OFFER_COLUMNS
from dpa_core.serving.request import AdRequest, Page, User

MOST_ADS = 100


def own_columns(*models: ModelSettings) -> frozenset[str]:
    """What a request's context may hold: a search, and the features' columns that only the caller knows."""
    wanted = source_columns(name for model in models for name in model.wanted_features)
    composed = {name for name, feature in FEATURES.items() if feature.compose}
    return frozenset({"query"}) | frozenset(wanted) - {
        *FIELDS,
        *HISTORY_FEATURES,
        *OFFER_COLUMNS,
        *composed,
        "location",
        "page_text",
        "bid",
        "pctr",
    }


class AskedUser(Section):
    id: Cell = None
    """The `user_id` of their shop events."""
    age: Cell = None
    """Years, or a band such as "25-29"."""
    gender: Cell = None
    """Such as "female", "male", "f" or "m"."""
    location: Cell = None
    """An id from advertisers' location feeds."""
    device: Cell = None
    """Such as "phone", "tablet" or "desktop"."""


class AskedPage(Section):
    site: Cell = None
    """The publisher's domain, which decides its floors and block lists."""
    section: Cell = None
    """Logged as `page_section`."""
    language: Cell = None
    """Products in another language are not shown."""
    text: LongCell = None
    """Its title or keywords, for the search type."""
    floor_price: Decimal | None = Field(None, ge=0, lt=10**9)
    """For a click, in the workspace's currency. The higher of this and the publisher's own holds."""
    carousel: bool | None = True
    """With false, an ad has one product."""


class Asked(Section):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"user": {"age": 34, "gender": "female"}, "page": {"section": "news"}}]
        }
    )

    user: AskedUser | None = None
    page: AskedPage | None = None
    count: int = Field(1, ge=0, le=MOST_ADS)
    """The most ads wanted."""
    context: dict[str, Cell] = Field(default_factory=dict)
    """`query` on a page of search results, and columns of your own that `dpa.toml` names as features."""

    def request(self, now: int, own_columns: Collection[str], personal: bool = True) -> AdRequest:
        if unknown := self.context.keys() - own_columns:
            raise DpaError(
                f"context.{min(unknown)[:100]} is not a feature of your own in dpa.toml. Leave it out."
            )
        user, page = self.user or _NOBODY, self.page or _NOWHERE
        return AdRequest(
            request_id(now),
            now,
            User(user.id, user.age, user.gender, user.location, user.device) if personal else User(),
            Page(
                page.site,
                page.section,
                (page.language,) if page.language else (),
                page.text,
                floor_price_micros=math.ceil((page.floor_price or 0) * 1_000_000),
                carousel=page.carousel is not False,
            ),
            self.count,
            {name: cell for name, cell in self.context.items() if cell and personal},
        )


_NOBODY, _NOWHERE = AskedUser(), AskedPage()
