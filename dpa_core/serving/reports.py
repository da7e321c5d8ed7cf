"""Events as shops report them over HTTP. What passes here passes ingest, so it can be acknowledged."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self
from uuid import uuid4

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from dpa_core import clock
from dpa_core.feeds.times import EARLIEST
from dpa_core.section import Section
from dpa_core.serving.cells import Cell, Id
from dpa_core.serving.state.interface import Event

MOST_EVENTS = 1000
_MOST_FIELDS = 50
_CLOCKS_DIFFER_BY = clock.HOUR


def _possible(moment: datetime) -> datetime:
    if not (
        1990 <= moment.year < 9999 and EARLIEST <= clock.to_micros(moment) <= clock.now() + _CLOCKS_DIFFER_BY
    ):
        raise ValueError("is before 1990 or in the future; check the clock, and give an offset")
    return moment


Value = Annotated[Decimal, Field(ge=0, lt=10**11)]


class Report(Section):
    stored_as: ClassVar[str]

    event_id: Id | None = None
    """The same id twice is one event."""
    timestamp: Annotated[datetime, AfterValidator(_possible)] | None = None
    """ISO 8601, or Unix seconds or milliseconds. Default, and always without the key: now."""
    user_id: Cell = None

    @property
    def needs_key(self) -> bool:
        return False

    def event(self, now: int, keyed: bool) -> Event:
        cells = self.model_dump(exclude={"kind"}, exclude_none=True)
        if "value" in cells:
            cells["value"] = f"{cells['value']:.6f}"
        cells["event_id"] = self._stored_id(cells) if self.event_id else uuid4().hex
        cells["timestamp"] = str(clock.to_micros(self.timestamp) if keyed and self.timestamp else now)
        return cells

    def _stored_id(self, cells: Event) -> str:
        """Shops number their orders alike, so those ids get a prefix, which no other id can imitate."""
        own = cells["event_id"].replace("%", "%25").replace(":", "%3A")
        return f"{cells.get('advertiser_id') or cells['click_id']}:{own}" if self.needs_key else own


class PixelEvent(Report):
    stored_as = "pixel"

    kind: Literal["pixel"] = "pixel"
    advertiser_id: Id
    product_id: Id
    action: Literal["view", "add_to_cart", "purchase"]
    """A purchase needs the key, as it becomes a conversion of the user's last click."""
    age: Cell = None
    gender: Cell = None
    product_set_id: Cell = None
    order_id: Id | None = None
    value: Value | None = None

    @property
    def needs_key(self) -> bool:
        return self.action == "purchase"


class Search(Report):
    stored_as = "searches"

    kind: Literal["search", "searches"] = "search"
    user_id: Id
    query: Id
    advertiser_id: Id | None = None


class Conversion(Report):
    """Needs the key."""

    stored_as = "conversions"

    kind: Literal["conversion", "conversions"] = "conversion"
    click_id: Id | None = None
    advertiser_id: Id | None = None
    product_id: Id | None = None
    order_id: Id | None = None
    value: Value | None = None

    @property
    def needs_key(self) -> bool:
        return True

    @model_validator(mode="after")
    def _names_an_ad(self) -> Self:
        if not (self.click_id or (self.advertiser_id and self.product_id)):
            raise ValueError("give click_id, or else advertiser_id and product_id")
        return self


def kind_of(given: Any) -> str | None:
    """Without a `kind`, its fields tell. A conversion is never a guess."""
    if not isinstance(given, dict) or len(given) > _MOST_FIELDS:
        return None
    kinds = {"searches": "search", "conversions": "conversion"}
    if isinstance(kind := given.get("kind"), str):
        return kinds.get(kind, kind)
    return "search" if "query" in given else "conversion" if "click_id" in given else "pixel"


AnyReport = Annotated[
    Annotated[PixelEvent, Tag("pixel")]
    | Annotated[Search, Tag("search")]
    | Annotated[Conversion, Tag("conversion")],
    Discriminator(
        kind_of,
        custom_error_type="kind",
        custom_error_message="must be an object whose kind is pixel, search or conversion",
    ),
]


class Reports(Section):
    events: list[AnyReport] = Field(max_length=MOST_EVENTS, fail_fast=True)

    @model_validator(mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and "events" in given):
            return {"events": given if isinstance(given, list) else [given]}
        if len(given) > 1:
            raise ValueError("give `events` alone")
        return given
