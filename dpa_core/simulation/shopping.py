"""What people do in the shops, and what the shops report of it.

dpa credits any purchase to its buyer's last click on that shop. So that a click's true conversion rate is
known, a purchase that no ad caused is a guest's checkout, under an id that has never clicked.
"""

import numpy as np
import polars as pl

from dpa_core.clock import MINUTE
from dpa_core.simulation.draws import Draws, Flags, Integers
from dpa_core.simulation.world import ID_PREFIX, World

SESSIONS_PER_VISIT = 0.15

_LONGEST_SESSION = 10 * MINUTE
_PHRASES = pl.Series(["", "best ", "cheap ", "buy "])


def sessions(world: World, start: int, end: int, visits_per_hour: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The pixel events and the searches of the sessions that reach into [start, end), with a `time`."""
    serial = world.arrivals(start - _LONGEST_SESSION, end, visits_per_hour * SESSIONS_PER_VISIT, "session")
    draws, began = Draws(world.seed, serial), world.times(serial, "session")
    person = draws.weighted("shopper", world.person["activity"])
    wish = world.wish(person, began)
    kind, complement = world.product["kind"][wish], world.product["complement"][wish]
    extra = world.of_kind(complement, draws.uniform("extra"))
    browses = draws.chance("browses", 0.4) & (extra != wish)
    carts = draws.chance("carts", 0.35) & world.in_stock(wish, began)
    buys = carts & draws.chance("buys", 0.5)
    session = f"{ID_PREFIX}session-" + pl.Series(serial).cast(pl.String)

    def step(name: str, minute: int, action: str, product: Integers, happens: Flags) -> pl.DataFrame:
        time = began + minute * MINUTE
        events = pixel_events(world, session + f"-{name}", time, person, product, action)
        if action == "purchase":
            events = events.with_columns(user_id=session + "-guest", order_id=session)
        return events.filter(happens & (time >= world.product["pixel_from"][product]))

    pixel = [
        step("first", 1, "view", world.of_kind(kind, draws.uniform("first")), draws.chance("looks", 0.7)),
        step(
            "second", 2, "view", world.of_kind(kind, draws.uniform("second")), draws.chance("compares", 0.4)
        ),
        step("wish", 4, "view", wish, np.ones_like(carts)),
        step("cart", 5, "add_to_cart", wish, carts),
        step("extra", 6, "view", extra, browses),
        step("order", 9, "purchase", wish, buys),
        step("basket", 9, "purchase", extra, buys & browses & world.in_stock(extra, began)),
    ]
    searches = pl.select(
        event_id=session,
        time=pl.Series(began),
        user_id=world.people["user_id"].gather(person),
        query=_PHRASES.gather(draws.below("phrase", len(_PHRASES))) + world.words(wish, draws),
    )
    return pl.concat(pixel, how="diagonal"), searches.filter(draws.chance("searches", 0.5)).drop_nulls()


def orders(
    world: World, click_ids: pl.Series, time: Integers, person: Integers, product: Integers
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Of clicks that convert. Each is reported twice: as a conversion of its click, and by the pixel."""
    pixel = pixel_events(world, click_ids, time, person, product, "purchase").with_columns(order_id=click_ids)
    return pixel.select("event_id", "time", "order_id", "value", click_id=click_ids), pixel


def pixel_events(
    world: World, ids: pl.Series, time: Integers, person: Integers, product: Integers, action: str
) -> pl.DataFrame:
    return pl.DataFrame(
        [
            ids.alias("event_id"),
            pl.Series("time", time),
            *world.people["user_id", "age", "gender"][person],
            *world.products["advertiser_id", "product_id", "product_set_id"][product],
            world.products["price"].gather(product).alias("value"),
        ]
    ).with_columns(action=pl.lit(action), value=pl.when(action == "purchase").then("value"))
