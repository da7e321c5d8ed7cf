from dataclasses import replace

import numpy as np
import pytest

from dpa_core.clock import DAY
from dpa_core.simulation.rates import click_rate, conversion_rate
from dpa_core.simulation.visits import NO_TOPIC, Visits
from dpa_core.simulation.world import World

START = 20_000 * DAY
WORLD = World()
EVERYONE = np.arange(WORLD.people.height)
VISITS = Visits.between(WORLD, START, START + DAY, 100)


def row(product_id):
    return WORLD.products["product_id"].index_of(product_id)


def wishes(day):
    return WORLD.wish(EVERYONE, np.full(len(EVERYONE), START + day * DAY))


def test_people_wish_for_what_suits_them():
    shop, (years, side) = WORLD.product["shop"][wishes(0)], (WORLD.person[name] for name in ("years", "side"))
    beauty, electronics, garden = (shop == number for number in (1, 2, 4))
    assert side[beauty].mean() > 0.4 and side[electronics].mean() < -0.4
    assert years[garden].mean() > years[electronics].mean() + 15


def test_wishes_last_some_days():
    assert (wishes(0) == wishes(1)).mean() > 0.7 and (wishes(0) == wishes(5)).mean() < 0.1


def test_some_products_rise_and_fade():
    demand = np.array([np.bincount(wishes(day), minlength=120) for day in range(0, 28, 4)])
    swing = (demand.max(axis=0) + 10) / (np.median(demand, axis=0) + 10)
    assert 0.1 < (swing > 1.5).mean() < 0.35


def test_a_few_products_are_sold_out_at_a_time_and_cannot_be_bought():
    stock = np.array([WORLD.in_stock(np.arange(120), START + day * DAY) for day in range(30)])
    assert 0.03 < 1 - stock.mean() < 0.09 and stock.any(axis=0).all()
    assert ((conversion_rate(WORLD, VISITS[:1], np.arange(120)) > 0) == stock[0]).all()


@pytest.mark.parametrize("rate", [click_rate, conversion_rate])
def test_rates_fall_from_the_wish_to_its_kind_to_its_complement_to_the_rest(rate):
    tent = np.full(len(VISITS), row("tent-01"))
    wanted = ("tent-01", "tent-02", "backpack-01", "boots-01")
    means = [rate(WORLD, replace(VISITS, wish=np.full_like(tent, row(name))), tent).mean() for name in wanted]
    assert means == sorted(set(means), reverse=True)


def test_a_page_on_the_topic_and_a_shop_nearby_draw_clicks():
    local = int(WORLD.product["city"].argmax())
    product = np.full(len(VISITS), local)
    plain, topical = (replace(VISITS, topic=np.full_like(product, topic)) for topic in (NO_TOPIC, local))
    rates = click_rate(WORLD, plain, product)
    near = WORLD.person["city"][VISITS.person] == WORLD.product["city"][local]
    assert (click_rate(WORLD, topical, product) > rates).all()
    assert rates[near].mean() > 1.25 * rates[~near].mean()
