"""The true rates of the simulated market.

Each is a saturating product of factors, with a bell curve over age. OFFSET is a logistic function of dot
products, so it can approach these rates but not express them. The expressions read an event's raw
context beside its product's hidden traits.
"""

from collections.abc import Mapping

import polars as pl

_CLICK_FACTORS = {
    "page_section": {"home": 0.6, "news": 0.7, "sport": 1.0, "finance": 0.5, "lifestyle": 1.6, "mail": 1.2},
    "device": {"phone": 1.2, "desktop": 0.7, "tablet": 1.0},
    "slot": {"1": 1.4, "2": 0.9, "3": 0.6},
    "dpa_type": {"retargeting": 1.7, "cross_sell": 1.2, "search": 1.3, "conversion": 0.8, "trending": 0.7},
}
_CONVERSION_FACTORS = {
    "page_section": {"home": 0.8, "news": 0.6, "sport": 0.7, "finance": 1.7, "lifestyle": 1.0, "mail": 1.4},
    "dpa_type": {"retargeting": 1.5, "cross_sell": 1.1, "search": 1.0, "conversion": 0.8, "trending": 0.5},
}


def taste() -> pl.Expr:
    """How well a product suits a person, from near 0 to near 2. An unknown age or gender is neutral."""
    years_off = pl.col("age").cast(pl.Float64) - pl.col("ideal_age")
    by_age = (0.2 + 0.8 * (-((years_off / 14) ** 2)).exp()).fill_null(0.55)
    side = pl.col("gender").cast(pl.String).replace_strict({"female": 1.0, "male": -1.0}, default=0.0)
    return by_age * (1 + side * pl.col("female_lean"))


def click_rate() -> pl.Expr:
    return _saturate(0.09 * pl.col("appeal") * taste() * _factors(_CLICK_FACTORS), ceiling=0.5)


def conversion_rate() -> pl.Expr:
    """The chance that a click leads to a conversion, however late."""
    return _saturate(0.14 * pl.col("persuasion") * _factors(_CONVERSION_FACTORS), ceiling=0.7)


def _factors(tables: Mapping[str, Mapping[str, float]]) -> pl.Expr:
    product = pl.lit(1.0)
    for column, factors in tables.items():
        product *= pl.col(column).cast(pl.String).replace_strict(dict(factors), default=1.0)
    return product


def _saturate(pull: pl.Expr, ceiling: float) -> pl.Expr:
    return ceiling * (1 - (-pull / ceiling).exp())
