"""The true rates of the simulated market, and what comes of an impression.

Each rate is a saturating product of factors, with a bell curve over age. OFFSET is a logistic function of
dot products, so it can approach them but not express them. Neither depends on the DPA type: a type does well
only by finding the right product. They are far above real rates, so that a small run can tell things apart.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpa_core.clock import DAY, HOUR, MINUTE, SECOND
from dpa_core.simulation.draws import Draws, Flags, Floats, Integers
from dpa_core.simulation.population import PAGES
from dpa_core.simulation.visits import NO_TOPIC, Visits
from dpa_core.simulation.world import World

LONGEST_CLICK_DELAY, LONGEST_CONVERSION_DELAY = 2 * HOUR, 7 * DAY


class _Fit(NamedTuple):
    """What multiplies a rate when the product is one of these."""

    wish: float
    kind_of_wish: float
    complement_of_wish: float
    on_topic: float
    nearby: float


_CLICKING = _Fit(wish=4, kind_of_wish=2.5, complement_of_wish=1.8, on_topic=2, nearby=1.6)
_BUYING = _Fit(wish=3.5, kind_of_wish=2, complement_of_wish=1.8, on_topic=1, nearby=1.3)
_SLOT_DECAY, _FATIGUE = 0.6, 0.15
_DELAY_PER_UNIT_OF_PRICE = 2 * MINUTE
_PAGE = {name: PAGES[name].to_numpy() for name in ("clicking", "buying")}


@dataclass(frozen=True)
class Fates:
    """Of impressions. The times hold only where there is such an event."""

    clicked: Flags
    clicked_at: Integers
    converted: Flags
    converted_at: Integers


def click_rate(
    world: World, visits: Visits, product: Integers, slot: Integers | int = 1, views: Floats | float = 0
) -> Floats:
    """`views` are the ads of the product's shop that the person has lately seen."""
    pull = 0.07 * world.product["appeal"][product] * world.vogue(product, visits.time) ** 0.3
    pull *= world.taste(visits.person, product) * _fit(world, visits, product, _CLICKING)
    pull *= world.person["clicking"][visits.person] * _PAGE["clicking"][visits.page]
    return np.asarray(_saturate(pull / (1 + _FATIGUE * views), ceiling=0.5) * in_slot(slot))


def in_slot(slot: Integers | int) -> Floats:
    """The share of the first slot's clicks."""
    return np.asarray(slot**-_SLOT_DECAY)


def conversion_rate(world: World, visits: Visits, product: Integers) -> Floats:
    """The chance that a click leads to a conversion, however late."""
    pull = 0.12 * world.product["persuasion"][product] * world.in_stock(product, visits.time)
    pull *= np.sqrt(world.taste(visits.person, product)) * _fit(world, visits, product, _BUYING)
    pull *= world.person["buying"][visits.person] * _PAGE["buying"][visits.page]
    return _saturate(pull, ceiling=0.7)


def fates(world: World, visits: Visits, product: Integers, ctr: Floats, cvr: Floats) -> Fates:
    """The luck belongs to the visit and the product, so any run that pairs them has the same."""
    draws = Draws(world.seed, visits.serial).about(product)
    clicked = draws.chance("click", ctr)
    clicked_at = visits.time + SECOND + draws.delay("click delay", 10 * SECOND, LONGEST_CLICK_DELAY - SECOND)
    median = world.product["price"][product] * _DELAY_PER_UNIT_OF_PRICE
    converted_at = (
        clicked_at + SECOND + draws.delay("purchase delay", median, LONGEST_CONVERSION_DELAY - SECOND)
    )
    return Fates(clicked, clicked_at, clicked & draws.chance("conversion", cvr), converted_at)


def _fit(world: World, visits: Visits, product: Integers, factors: _Fit) -> Floats:
    kinds = world.product["kind"]
    kind, complement = kinds[product], world.product["complement"][visits.wish]
    fit = np.where(kind == complement, factors.complement_of_wish, 1)
    fit = np.where(kind == kinds[visits.wish], factors.kind_of_wish, fit)
    fit = np.where(product == visits.wish, factors.wish, fit)
    on_topic = (visits.topic != NO_TOPIC) & (kind == kinds[visits.topic])
    nearby = world.product["city"][product] == world.person["city"][visits.person]
    return np.asarray(fit * np.where(on_topic, factors.on_topic, 1) * np.where(nearby, factors.nearby, 1))


def _saturate(pull: Floats, ceiling: float) -> Floats:
    return np.asarray(ceiling * -np.expm1(-pull / ceiling))
