"""An advertiser's product sets, campaigns and product groups, as the campaigns file gives them.

Amounts are in the workspace's currency.
"""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dpa_core.campaigns.dates import read_end, read_start
from dpa_core.campaigns.filters import read_filter
from dpa_core.clock import to_micros
from dpa_core.section import Section
from dpa_core.text import SEPARATOR

DpaType = Literal["retargeting", "cross_sell", "out_of_stock", "search", "location", "conversion", "trending"]
# Stored in one spelling, so that 200 and 200.0 make no new edition.
Money = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount.normalize():f}", when_used="json")]
Amount = Annotated[Money, Field(gt=0, lt=10**12, decimal_places=6)]

DPA_TYPES: dict[str, tuple[DpaType, ...]] = {
    "retargeting": ("retargeting", "cross_sell", "out_of_stock"),
    "prospecting": ("search", "location", "conversion", "trending"),
    "broad": get_args(DpaType),
}


def micros(amount: Decimal) -> int:
    return int(amount * 1_000_000)


def _usable_name(name: str) -> str:
    """Names become the cells of events."""
    if not name or name != name.strip() or SEPARATOR in name or not name.isprintable():
        raise ValueError(f'a name is printable text with no "{SEPARATOR}" and no space at either end')
    return name


Name = Annotated[str, AfterValidator(_usable_name)]
Filter = Annotated[dict[str, Any], BeforeValidator(read_filter)]


class ProductSet(Section):
    filter: Filter = Field(default_factory=dict)
    """Meta's JSON form, as text or as a table. Default: every product."""


class ProductGroup(Section):
    bid: Amount | None = None
    """The most that a click may cost. Only a broad campaign's groups may leave it out."""
    product_set: str | None = None
    """Default: every product."""
    filter: Filter = Field(default_factory=dict)
    """Narrows the set."""


class Targeting(Section):
    """An empty list admits everyone. Any other admits only those who are known to be in it."""

    min_age: int | None = Field(None, ge=0)
    max_age: int | None = Field(None, ge=0)
    genders: tuple[Literal["female", "male"], ...] = ()
    devices: tuple[str, ...] = ()
    locations: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    excluded_sites: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()

    @field_validator("max_age")
    @classmethod
    def _not_below_min_age(cls, age: int | None, info: ValidationInfo) -> int | None:
        if age is not None and age < (info.data.get("min_age") or 0):
            raise ValueError("it is below min_age, so nobody would be admitted")
        return age


class Campaign(Section):
    goal: Literal["retargeting", "prospecting", "broad"]
    product_groups: dict[Name, ProductGroup] = Field(min_length=1)
    """A product belongs to the first that holds it."""
    dpa_types: tuple[DpaType, ...] = ()
    """Default: all of its goal's."""
    paused: bool = False
    start: Annotated[datetime, BeforeValidator(read_start)] | None = None
    end: Annotated[datetime, BeforeValidator(read_end)] | None = None
    """It runs over [start, end)."""
    daily_budget: Amount | None = None
    """For each UTC day."""
    total_budget: Amount | None = None
    targeting: Targeting = Targeting()
    target_cpa: Amount | None = None
    """What a conversion is worth. Default: the advertiser's in `dpa.toml`, else from its measured CPA."""
    audience_share: float | None = Field(None, gt=0, le=1, strict=True)
    """The share of users that trending products are shown to."""

    @property
    def types(self) -> tuple[DpaType, ...]:
        return self.dpa_types or DPA_TYPES[self.goal]

    def bid_micros(self, group: ProductGroup) -> int:
        """The most that a click may cost. With no bid, that is what a conversion may."""
        return micros(group.bid or self.target_cpa or Decimal())

    def state(self, time: int) -> Literal["ended", "paused", "scheduled", "running"]:
        if self.end is not None and to_micros(self.end) <= time:
            return "ended"
        if self.paused:
            return "paused"
        return "scheduled" if self.start is not None and to_micros(self.start) > time else "running"

    def runs_within(self, start: int, end: int) -> bool:
        """Whether it is running at any time in [start, end)."""
        return self.state(start) not in ("ended", "paused") and self.state(end - 1) != "scheduled"

    @field_validator("dpa_types")
    @classmethod
    def _of_its_goal(cls, types: tuple[DpaType, ...], info: ValidationInfo) -> tuple[DpaType, ...]:
        if (goal := info.data.get("goal")) and (others := [t for t in types if t not in DPA_TYPES[goal]]):
            raise ValueError(f"{others[0]} is not a type of {goal}, which has {', '.join(DPA_TYPES[goal])}")
        return types

    @field_validator("end")
    @classmethod
    def _after_start(cls, end: datetime | None, info: ValidationInfo) -> datetime | None:
        if end and (start := info.data.get("start")) and end <= start:
            raise ValueError("it is not after the start")
        return end

    @model_validator(mode="after")
    def _has_what_broad_needs(self) -> Self:
        if self.goal == "broad" and not (self.target_cpa and (self.daily_budget or self.total_budget)):
            raise ValueError("a broad campaign needs a target_cpa, and a daily_budget or a total_budget")
        return self


class Advertiser(Section):
    name: str | None = None
    """Shown as the ad's sponsor. Default: its id."""
    domain: str | None = None
    """For publishers' and exchanges' block lists."""
    categories: tuple[str, ...] = ()
    """IAB content categories, such as "IAB18", for the same lists."""
    product_sets: dict[Name, ProductSet] = Field(default_factory=dict)
    campaigns: dict[Name, Campaign] = Field(default_factory=dict)

    @property
    def product_groups(self) -> dict[str, ProductGroup]:
        """Of all its campaigns."""
        return {
            name: group for each in self.campaigns.values() for name, group in each.product_groups.items()
        }
