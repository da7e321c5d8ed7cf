"""The `[experiment]` table. Light to import."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dpa_core.campaigns.advertisers import DpaType
from dpa_core.section import Section
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.text import one_text

CHAMPION, NO_MODEL = "champion", "none"
MILLION = 1_000_000

EXAMPLE = """\
## An example, in which a tenth of users go without Trending-Prospecting. Another id deals users out afresh.
# id = "trending-off"
## The bucket that reports compare the others with.
# control = "control"

# [experiment.buckets.control]
## Of users, and of every campaign's budget. Users in no bucket are served as usual.
# share = 0.1

# [experiment.buckets.no-trending]
# share = 0.1
## The only DPA types that it is served. Default: all.
# dpa_types = ["retargeting", "cross_sell", "out_of_stock", "search", "location", "conversion"]
## The keys in which it differs from [auction].
# auction = {}
## In place of champions: aliases in the registry, or "none", as in { click = "next", translation = "none" }.
# models = {}
"""

_MOST_BUCKETS = 20


def _usable_name(name: str) -> str:
    """It must come back from the event store as it was logged, where "2.0" is 2."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or one_text(name) != name:
        raise ValueError('use up to 64 letters, digits, "-", "_" and ".", and no number that ends in ".0"')
    return name


def _usable_alias(alias: object) -> object:
    if not isinstance(alias, str) or not re.fullmatch(r"(?!(?i:latest|v\d+)$)[\w-]{1,64}", alias, re.ASCII):
        raise ValueError(f'give an alias of the registered model, such as "challenger", or "{NO_MODEL}"')
    return alias


Label = Annotated[str, AfterValidator(_usable_name)]
Alias = Annotated[str, BeforeValidator(_usable_alias)]


class BucketModels(Section):
    click: Alias = CHAMPION
    """An alias of dpa-click. With "none", every pCTR is `prior_pctr`."""
    conversion: Alias = CHAMPION
    """An alias of dpa-conversion, or "none"."""
    lookalike: Alias = CHAMPION
    """An alias of dpa-lookalike, or "none"."""
    recommendations: Alias = CHAMPION
    """An alias of dpa-recommendations, or "none"."""
    translation: Alias = CHAMPION
    """An alias of dpa-translation. With "none", searches and pages are matched by their own words."""


class BucketSettings(Section):
    share: float = Field(ge=0.0001, le=1)
    """Of users, and of every campaign's budget. 0.05 is 5%."""
    dpa_types: tuple[DpaType, ...] | None = None
    """The only DPA types that it is served. Default: all."""
    auction: AuctionSettings = AuctionSettings()
    """The keys in which it differs from [auction]."""
    models: BucketModels = BucketModels()
    """The models in which it differs from the champions."""

    @property
    def millionths(self) -> int:
        return round(self.share * MILLION)


class ExperimentSettings(Section):
    id: Label | None = None
    """Logged as `experiment_id`. Another id deals the users out afresh. Default: no experiment."""
    control: Label = "control"
    """The bucket that reports compare the others with."""
    buckets: dict[Label, BucketSettings] = Field({}, max_length=_MOST_BUCKETS)
    """One table for each bucket. Users in none are served as usual."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.id is None and self.buckets:
            raise ValueError('it has buckets and no id; add one, such as id = "spring-test"')
        if self.id is not None and not self.buckets:
            raise ValueError("it has no buckets; add [experiment.buckets.NAME] tables, each with a share")
        if self.buckets and self.control not in self.buckets:
            names = ", ".join(sorted(self.buckets))
            raise ValueError(f"no bucket is named {self.control}; set control to one of {names}")
        if (total := sum(bucket.millionths for bucket in self.buckets.values())) > MILLION:
            raise ValueError(f"the buckets' shares add up to {total / MILLION}; lower them to 1 or less")
        return self

    @property
    def aliases(self) -> list[tuple[str, str]]:
        """Each model and alias that a bucket serves in place of the champion."""
        chosen = {choice for bucket in self.buckets.values() for choice in bucket.models}
        return sorted((model, alias) for model, alias in chosen if alias not in (CHAMPION, NO_MODEL))


NO_EXPERIMENT = ExperimentSettings()
