import io

import numpy as np
import polars as pl
import pytest

from dpa_core.offset.model import OffsetModel
from dpa_core.offset.settings import FeatureSet, OffsetSettings
from tests.core.offset.streams import saved, text

HIERARCHY = ("advertiser_id", "product_set_id", "product_group_id", "product_id")


def model_of(product_features=HIERARCHY, own_vector_after=10):
    return OffsetModel(
        FeatureSet(("age",), product_features), OffsetSettings(own_vector_after=own_vector_after)
    )


def shown(product, count=1, **parents):
    return text(**{"age": "30", **dict.fromkeys(HIERARCHY, "1"), "product_id": [product] * count, **parents})


def score(model, product, **parents):
    return model.scorer().score(shown(product, **parents))[0]


def test_ids_belong_to_their_advertiser_and_are_never_split():
    model = model_of(("product_id", "advertiser_id"), own_vector_after=0)
    frame = text(advertiser_id=["a|b", "a", "a", "b"], product_id=["c", "b|c", "1", "1"])
    model.learn(frame, [0, 0, 0, 1])
    assert model.products().rows() == [(*ids, 1, True) for ids in sorted(frame.rows())]


def test_an_unknown_advertiser_does_not_borrow_anothers_products():
    model = model_of(own_vector_after=0)
    model.learn(shown("1", 50), np.ones(50))
    assert score(model, "1", advertiser_id="new") == score(model, "other", advertiser_id="new")
    assert score(model, "1") > score(model, "other")


def test_a_product_takes_its_own_vector_from_the_default_at_exactly_the_threshold():
    model = model_of()
    model.learn(shown("1", 9), np.ones(9))
    assert model.products().rows() == [("1", "1", 9, False)]

    model.learn(shown("1"), [1])
    assert model.products().rows() == [("1", "1", 10, True)]
    assert score(model, "1") == score(model, "never seen")

    model.learn(shown("1"), [1])
    assert score(model, "1") > score(model, "never seen")


def test_young_products_train_and_share_their_groups_default_vector():
    model = model_of()
    model.learn(pl.concat([shown("1", 9), shown("2", 9)]), [1] * 9 + [0] * 9)
    assert score(model, "1") == score(model, "2") == score(model, "never seen")


@pytest.mark.parametrize(
    ("parents", "defaults"), [(HIERARCHY[:3], 8), (HIERARCHY[:2], 4), (HIERARCHY[:1], 2), ((), 1)]
)
def test_young_products_cost_no_vector_and_defaults_follow_the_nearest_parent(parents, defaults):
    ids = np.arange(800)
    frame = text(advertiser_id=ids % 2, product_set_id=ids % 4, product_group_id=ids % 8, product_id=ids)
    model = model_of((*parents, "product_id"))
    model.learn(frame, np.zeros(800))
    parent_rows = sum(frame[name].n_unique() for name in parents)
    assert len(np.load(io.BytesIO(saved(model)))["product"]) == parent_rows + defaults
    assert model.products().height == 800


@pytest.mark.parametrize("order", [1, -1])
def test_a_late_click_does_not_advance_the_count(order):
    model = model_of()
    model.learn(shown("1", 9), np.zeros(9))
    before = score(model, "1")
    model.learn(shown("1", 2), [1, 0][::order], [1, -1][::order])
    assert model.products().rows() == [("1", "1", 9, False)]
    assert score(model, "1") == score(model, "never seen") > before


def test_a_group_in_use_keeps_its_default_vector():
    model = model_of()
    model.learn(shown("1", 20), np.ones(20), day=1)
    model.learn(shown("1"), [1], day=9)
    assert model.evict(5) == 0


def test_products_is_empty_without_a_product_feature():
    model = model_of(("advertiser_id",))
    model.learn(shown("1"), [1])
    assert model.products().is_empty()
    assert model.products().schema == {
        "advertiser_id": pl.String,
        "product_id": pl.String,
        "events": pl.Int64,
        "own_vector": pl.Boolean,
    }
