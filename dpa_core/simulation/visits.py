"""Page views, each of which asks for ads."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from dpa_core.simulation.draws import Draws, Flags, Floats, Integers
from dpa_core.simulation.population import PAGES
from dpa_core.simulation.world import ID_PREFIX, World

NO_TOPIC = -1

_READS_UP_ON_WISH = 0.3
_RIVAL_CPM, _RIVAL_SPREAD = 20, 0.7
_HEADLINES = pl.Series(["How to choose: ", "Tried and tested: ", "Our readers ask about ", "What is new in "])


@dataclass(frozen=True)
class Visits:
    """Columns. `person` is a row of the people, `page` of `PAGES`, and the last two of the products."""

    serial: Integers
    time: Integers
    person: Integers
    page: Integers
    wish: Integers
    topic: Integers
    """The page is about products of this one's kind."""

    @classmethod
    def between(cls, world: World, start: int, end: int, per_hour: float) -> Self:
        return cls.numbered(world, world.arrivals(start, end, per_hour, "visit"))

    @classmethod
    def numbered(cls, world: World, serial: Integers) -> Self:
        draws, time = Draws(world.seed, serial), world.times(serial, "visit")
        person = draws.weighted("visitor", world.person["activity"])
        page, wish = draws.weighted("page", PAGES["share"].to_numpy()), world.wish(person, time)
        topic = np.where(
            draws.chance("reads up", _READS_UP_ON_WISH), wish, draws.below("topic", world.products.height)
        )
        topical = draws.chance("topical", PAGES["topical"].to_numpy()[page])
        return cls(serial, time, person, page, wish, np.where(topical, topic, NO_TOPIC))

    @classmethod
    def named(cls, world: World, request_ids: pl.Series) -> Self:
        return cls.numbered(world, request_ids.str.strip_prefix(ID_PREFIX).cast(pl.Int64).to_numpy())

    def __getitem__(self, rows: Integers | Flags | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.serial)

    def context(self, world: World) -> pl.DataFrame:
        """All that their requests tell."""
        draws = Draws(world.seed, self.serial)
        text = _HEADLINES.gather(draws.below("headline", len(_HEADLINES))) + world.words(
            np.maximum(self.topic, 0), draws
        )
        return pl.DataFrame(
            [
                (ID_PREFIX + pl.Series(self.serial).cast(pl.String)).alias("request_id"),
                *world.people["user_id", "age", "gender", "location", "device"][self.person],
                *PAGES["site", "page_section"][self.page],
                text.set(pl.Series(self.topic == NO_TOPIC), None).alias("page_text"),
            ]
        )

    def rival_cpm(self, world: World) -> Floats:
        """The best bid of ads other than dpa's, for a thousand impressions. dpa is never told it."""
        rivalry = PAGES["rivalry"].to_numpy()[self.page]
        return np.asarray(
            _RIVAL_CPM * rivalry * Draws(world.seed, self.serial).factor("rival", _RIVAL_SPREAD)
        )
