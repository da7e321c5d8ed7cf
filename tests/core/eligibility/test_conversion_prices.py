import polars as pl
import pytest

from tests import marketplace


def test_no_product_of_a_carousel_costs_more_than_it_is_worth(workspace):
    request, profile, _ = marketplace.winning("conversion")
    discounted = 0
    for seed in range(3):
        models = marketplace.champions(seed)
        engine = marketplace.engine(marketplace.fill(workspace) if not seed else workspace, models)
        (ad,) = engine.serve(request, profile, marketplace.unlimited(engine))
        pconv = models.conversion.score(pl.DataFrame([product.logged for product in ad.products]))
        assert [product.filler for product in ad.products] == [False, True, True]
        prices = [product.bid_micros for product in ad.products]
        assert prices == pytest.approx([min(rate * 1_000_000, ad.bid_micros) for rate in pconv], abs=2)
        discounted += min(prices) < ad.bid_micros
    assert discounted
