"""The size and the timetable of a simulated run. Light to import."""

from datetime import date, datetime, time
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from dpa_core import clock
from dpa_core.clock import DAY, HOUR
from dpa_core.section import Section

if TYPE_CHECKING:
    from dpa_core.simulation.traffic import Market

Model = Literal["click", "conversion", "lookalike", "recommendations", "translation"]

_MOST_REQUESTS = 5_000_000
_BUDGET_PER_REQUEST = 0.08


class Scenario(Section):
    seed: int = Field(0, ge=0)
    """Decides the world, and all its luck."""
    start: date = Field(date(2025, 3, 3), ge=date(2000, 1, 1), le=date(2200, 1, 1))
    """The first day that dpa serves, in UTC."""
    days: int = Field(14, ge=1, le=365)
    """How many days dpa serves."""
    warm_days: int = Field(7, ge=0, le=60)
    """Days of an earlier network's log, which the first models learn from."""
    requests_per_hour: int = Field(300, ge=1, le=50_000)
    """Ad requests in an average hour."""
    advertisers: int = Field(12, ge=1, le=100)
    """Shops, newcomers included."""
    newcomers: int = Field(2, ge=0)
    """Shops with no ad history. Their pixels start at noon, on days spread up to the middle of the run."""
    products: int = Field(16, ge=1, le=1000)
    """Products in each shop."""
    users: int = Field(20_000, ge=1, le=1_000_000)
    """People, anonymous ones included."""
    train_every_hours: Literal[1, 2, 3, 6, 12, 24] = 12
    """How often the click model trains and broad bids move. No model trains more often than its DAG runs."""
    models: tuple[Model, ...] = ("click", "conversion", "lookalike", "recommendations", "translation")
    """Those that are trained."""
    shadow_share: float = Field(0.1, ge=0, le=1)
    """Of the requests, on which bidders that know the true rates are tried too."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.newcomers >= self.advertisers:
            raise ValueError("give fewer newcomers than advertisers")
        if self.days * 24 * self.requests_per_hour > _MOST_REQUESTS:
            raise ValueError(f"it has over {_MOST_REQUESTS:,} requests; give fewer days or requests per hour")
        if self.ends_at > clock.now():
            raise ValueError("it would end in the future; give an earlier start or fewer days")
        return self

    @property
    def serves_from(self) -> int:
        return clock.to_micros(datetime.combine(self.start, time()))

    @property
    def ends_at(self) -> int:
        return self.serves_from + self.days * DAY

    @property
    def newcomers_at(self) -> list[int]:
        days = [self.days * turn // (2 * self.newcomers) for turn in range(1, self.newcomers + 1)]
        return [self.serves_from + day * DAY + 12 * HOUR for day in days]

    @property
    def daily_budget(self) -> float:
        """A shop's usual one grows with its share of the traffic."""
        return max(_BUDGET_PER_REQUEST * 24 * self.requests_per_hour / self.advertisers, 10)

    def market(self) -> "Market":
        from dpa_core.simulation.traffic import Market

        opens_at, products = self.serves_from - self.warm_days * DAY, self.products * self.advertisers
        return Market(self.seed, self.advertisers, products, self.users, opens_at, self.newcomers_at)

    def moments(self) -> list[int]:
        """When serving pauses for the rest of dpa, from the start to the end."""
        return sorted(
            {*range(self.serves_from, self.ends_at + 1, self.train_every_hours * HOUR), *self.newcomers_at}
        )

    def is_due(self, model: str, now: int) -> bool:
        hours = max(self.train_every_hours, {"click": 1, "conversion": 6}.get(model, 24))
        return model in self.models and now % (hours * HOUR) == 0
