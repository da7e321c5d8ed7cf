from dataclasses import replace

import polars as pl
import pytest

from tests import marketplace


def test_no_product_of_a_carousel_costs_more_than_it_is_worth(workspace):
    request, profile, _ = marketplace.winning("conversion")
    discounted, usual = 0, marketplace.champions()
    marketplace.fill(workspace)
    for leader in ("p0", "p3", "p5", "p8"):
        products = usual.conversion.products.with_columns(product_id=pl.lit(leader))
        models = replace(usual, conversion=replace(usual.conversion, products=products))
        engine = marketplace.engine(workspace, models)
        (ad,) = engine.serve(request, profile, marketplace.unlimited(engine))
        pconv = models.conversion.score(pl.DataFrame([product.logged for product in ad.products]))
        assert [product.filler for product in ad.products] == [False, True, True]
        prices = [product.bid_micros for product in ad.products]
        assert prices == pytest.approx([min(rate * 1_000_000, ad.bid_micros) for rate in pconv], abs=2)
        discounted += min(prices) < ad.bid_micros
    assert discounted
