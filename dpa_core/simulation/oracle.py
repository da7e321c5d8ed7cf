"""dpa's own bidder, with the true rates in place of its models'. Every stage is the real one."""

from collections.abc import Callable, Hashable
from copy import copy

import numpy as np

from dpa_core.eligibility.conversion import Conversion
from dpa_core.serving.ads import Ad
from dpa_core.serving.delivery import Delivery
from dpa_core.serving.engine import Engine
from dpa_core.serving.memo import Memo
from dpa_core.serving.offers import TYPE_NAMES
from dpa_core.serving.prediction import Predict, Predictor
from dpa_core.serving.request import AdRequest
from dpa_core.serving.visit import Visit
from dpa_core.simulation.draws import Floats
from dpa_core.simulation.world import World

Bidder = Callable[[AdRequest, Floats, Floats], list[Ad]]
"""Takes the request's true click and conversion rates, for each of the world's products."""


def bidders(delivery: Delivery, world: World) -> dict[str, Bidder]:
    """They have the delivery's candidates, targets, bids, floors and budgets, and they change nothing."""
    inventory = delivery.engine.inventory
    products = np.zeros(len(inventory.shelves.keys) + 1, np.int64)  # the last is for those not yet listed
    products[inventory.rows(world.products)] = np.arange(world.products.height)

    def knowing(request: AdRequest, ctr: Floats | None, cvr: Floats) -> list[Ad]:
        bucket, twin = delivery.bucket(request), copy(delivery)
        twin.engines = {
            bucket: _Oracle(delivery.engines[bucket], None if ctr is None else ctr[products], cvr[products])
        }
        return twin.ads(request)

    return {"oracle": knowing, "conversion oracle": lambda request, _, cvr: knowing(request, None, cvr)}


class _Told(Predictor):
    def __init__(self, rates: Floats) -> None:
        """A rate for each row of the inventory."""
        self._rates = rates

    def context(self, visit: Visit) -> Hashable:
        return None

    def for_visit(self, visit: Visit, dpa_types: tuple[str, ...] = TYPE_NAMES) -> Predict:
        return lambda candidates: self._rates[candidates["product"]]


class _Oracle(Engine):
    def __init__(self, engine: Engine, ctr: Floats | None, cvr: Floats) -> None:
        """A twin of the engine, for one request. With no `ctr`, it keeps the click model."""
        vars(self).update(vars(engine))
        if ctr is not None:
            self._click = _Told(ctr)
        for number, source in engine._types.items():
            if isinstance(source, Conversion):
                told = copy(source)
                told._predictor, told._priced = _Told(cvr), Memo(2)
                self._types = {**self._types, number: told}
