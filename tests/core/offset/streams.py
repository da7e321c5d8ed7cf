"""Simulated events for OFFSET's tests."""

import io

import numpy as np
import polars as pl

from dpa_core.offset.settings import FeatureSet

FEATURES = FeatureSet(
    user=("age", "interests", "section"),
    product=("product_group_id", "advertiser_id", "product_id"),
    similarity=("frequency", "slots"),
)


def text(**columns):
    return pl.DataFrame(columns).cast(pl.String)


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def saved(model):
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()


def awkward_stream(count, seed=0):
    """Blanks, repeats, long and non-ASCII values, soft labels and negative weights."""
    random = np.random.default_rng(seed)

    def draw(*values):
        return [values[at] for at in random.integers(len(values), size=count)]

    frame = text(
        age=draw("20-24", "25-29", "50+", None),
        interests=draw(
            "靴", "靴|bags", "bags|hats|a long name of a category", "hats|hats", "|bags||", "|", None
        ),
        section=draw(*"abcde"),
        advertiser_id=draw("1", "2", "2", None),
        product_group_id=draw("g", "h|i", None),
        product_id=draw(*"12345", "1|2", None),
        frequency=draw("0", "1", None),
        slots=draw("x", "x|y"),
    )
    return frame, np.array(draw(0, 0, 0, 1, 0.3)), np.array(draw(1, 1, 1, 1, 2.5, -1, 0))
