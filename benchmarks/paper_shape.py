"""A simulated window in the paper's shape: 9 user features that hold 17 values, and 200,000 products."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from dpa_core.clock import DAY, MINUTE
from dpa_core.features.history import HISTORY_FEATURES

START = 1_767_571_200_000_000  # 2026-01-05
PRODUCTS = 200_000
USER_FEATURES = {  # values in a cell, and values in all
    "techno_segments": (4, 300),
    "page_section": (1, 2000),
    "dpa_type_experiment_id": (1, 30),
    "impression_history": (1, 3),
    "age": (1, 12),
    "user_clicked_category": (2, 400),
    "mobile_activity": (3, 1000),
    "ctr_advertiser_top": (2, 1000),
    "user_clicked_product_category": (2, 3000),
}
PRODUCT_FEATURES = {
    "advertiser_id": 1000,
    "product_set_id": 4000,
    "product_group_id": 20_000,
    "product_id": PRODUCTS,
}
_CHUNK = 400_000


def window(events: int, days_earlier: int = 0) -> Iterator[pl.DataFrame]:
    """Impressions of one 15-minute window, in chunks. Popularity is Zipfian, and about 3% are clicked."""
    random = np.random.default_rng(0)
    effects = random.normal(0, 1, (4, PRODUCTS))
    if days_earlier:  # other events of the same world
        random = np.random.default_rng(days_earlier)
    start = START - days_earlier * DAY
    for first in range(0, events, _CHUNK):
        size = min(_CHUNK, events - first)
        draws = {
            name: [_zipf(random, values, size) for _ in range(count)]
            for name, (count, values) in USER_FEATURES.items()
        }
        product = _zipf(random, PRODUCTS, size)
        taste = effects[0, draws["age"][0]] + effects[1, draws["ctr_advertiser_top"][0]]
        logit = -3.7 + 0.4 * effects[2, draws["page_section"][0]] + 0.5 * taste * effects[3, product % 1000]
        cells = {
            name: pl.concat_str([pl.lit(pl.Series(part)) for part in parts], separator="|")
            for name, parts in draws.items()
        }
        yield pl.select(
            event_id=pl.format(
                f"e{{}}-{days_earlier}" if days_earlier else "e{}", pl.int_range(first, first + size)
            ),
            timestamp=pl.lit(pl.Series(start + random.integers(0, 15 * MINUTE, size))).cast(
                pl.Datetime("us", "UTC")
            ),
            clicked=pl.lit(pl.Series(random.random(size) < 1 / (1 + np.exp(-logit)))).cast(pl.Int8),
            **cells | {"age": pl.lit(pl.Series(15 + 5 * draws["age"][0])).cast(pl.String)},
            **{
                name: pl.lit(pl.Series(product % values)).cast(pl.String)
                for name, values in PRODUCT_FEATURES.items()
            },
        )


def without_history(
    chunk: pl.DataFrame, users: int, random: np.random.Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The impressions as a log has them that names its users and supplies no history, and their clicks."""
    user = (users * random.random(chunk.height) ** 1.5).astype(np.int64)  # some are far busier than others
    product = pl.col("product_id").cast(pl.Int64)
    impressions = chunk.drop(HISTORY_FEATURES, strict=False).with_columns(
        user_id=pl.format("u{}", pl.Series(user)),
        category=(product % USER_FEATURES["user_clicked_category"][1]).cast(pl.String),
        product_category=(product % USER_FEATURES["user_clicked_product_category"][1]).cast(pl.String),
    )
    clicked = impressions.filter(clicked=1)
    delay = pl.Series(random.exponential(MINUTE / 2, clicked.height).astype("timedelta64[us]"))
    return impressions.drop("clicked"), clicked.select(pl.col("timestamp") + delay, impression_id="event_id")


def as_vowpal_wabbit(chunk: pl.DataFrame) -> pl.DataFrame:
    """The same examples as lines of text, with short names. `u` is the user and `p` the product."""

    def namespace(letter: str, names: list[str]) -> pl.Expr:
        prefixes = (f" {chr(ord('a') + index)}" for index in range(len(names)))
        parts = [
            prefix + pl.col(name).str.replace_all("|", prefix, literal=True)
            for prefix, name in zip(prefixes, names, strict=True)
        ]
        return pl.concat_str(pl.lit(f" |{letter}"), *parts)

    label = (2 * pl.col("clicked") - 1).cast(pl.String)
    return chunk.select(
        pl.concat_str(label, namespace("u", [*USER_FEATURES]), namespace("p", [*PRODUCT_FEATURES]))
    )


def _zipf(random: np.random.Generator, values: int, size: int) -> np.ndarray:
    return np.exp(random.random(size) * np.log(values + 1)).astype(np.int64) - 1
