import io

import numpy as np
import polars as pl
import pytest

from dpa_core.offset.model import OffsetModel
from dpa_core.offset.scorer import Scorer
from dpa_core.offset.settings import FeatureSet, OffsetSettings
from tests.core.offset.streams import FEATURES, awkward_stream, saved, sigmoid, text


@pytest.fixture
def model():
    model = OffsetModel(FEATURES, OffsetSettings(own_vector_after=30))
    model.learn(*awkward_stream(1000))
    return model


def logit(scores):
    return np.log(scores / (1 - scores))


def scorer_of(features, frame, rates):
    model = OffsetModel(features, OffsetSettings())
    model.learn(frame, np.random.default_rng(1).random(frame.height) < rates)
    return model.scorer()


def test_the_grid_equals_scoring_each_pair(model):
    frame = awkward_stream(300, seed=1)[0].with_columns(pl.all().replace({"a": "new", "1": "new"}))
    users, products = (
        frame.select(*FEATURES.user, "frequency"),
        frame[:200].select(*FEATURES.product, "slots"),
    )
    pairs = users.join(products, how="cross", maintain_order="left_right")
    grid = model.scorer().score_grid(users, products)
    assert np.array_equal(grid, model.scorer().score(pairs).reshape(300, 200))
    assert model.scorer().score_grid(users, products[:0]).shape == (300, 0)


def test_either_side_of_a_pair_may_have_no_columns(model):
    nothing, twin = pl.DataFrame(height=3), OffsetModel.load(io.BytesIO(saved(model)), model.settings)
    assert (model.scorer().score_grid(nothing, nothing) == model.scorer().score(nothing)).all()
    scores = model.learn_pairs(nothing, nothing, [2, 0, 2], [1, 1, 1], [0, 1, 0])
    assert np.array_equal(scores, twin.learn(nothing, [0, 1, 0]))


def test_scoring_and_training_agree(model):
    event = awkward_stream(1000)[0].drop_nulls().filter(interests="靴|bags")[:1]
    assert np.float32(model.scorer().score(event)[0]) == model.learn(event, [1])[0]


def test_a_scorer_is_a_copy_that_survives_saving_and_has_no_accumulators(model):
    frame, scorer = awkward_stream(50, seed=2)[0], model.scorer()
    scores, file = scorer.score(frame), saved(scorer)
    model.learn(frame, np.ones(50))
    scorer.score(text(age=["never seen"]))

    loaded = Scorer.load(io.BytesIO(file))

    assert saved(scorer) == file
    assert loaded.features == FEATURES
    assert np.array_equal(loaded.score(frame), scores)
    assert (model.scorer().score(frame) > scores).all()
    assert np.load(io.BytesIO(file))["product"].shape[1] == 1


def test_an_untrained_model_scores_its_prior_for_each_row_of_a_frame_with_no_columns():
    scorer = OffsetModel(FEATURES, OffsetSettings(prior=0.3)).scorer()
    assert scorer.score(pl.DataFrame(height=3)) == pytest.approx([0.3] * 3)
    assert scorer.score(pl.DataFrame()).shape == (0,)


@pytest.mark.parametrize("name", ["age", "frequency"])
def test_unseen_null_blank_and_absent_are_all_missing(model, name):
    frame = awkward_stream(20)[0]
    absent = model.scorer().score(frame.drop(name))
    for cell in ("unseen", "unseen|too", "", None):
        assert np.array_equal(model.scorer().score(frame.with_columns(pl.lit(cell, str).alias(name))), absent)


def test_unseen_values_are_left_out_of_a_cell(model):
    scores = model.scorer().score(text(interests=["bags|hats", "bags|unseen|hats", "bags"]))
    assert scores[0] == scores[1] != scores[2]


def test_an_unseen_product_adds_nothing():
    scorer = scorer_of(FeatureSet(product=("product_id",)), text(product_id=[1, 2] * 500), [0.1, 0.9] * 500)
    arrays = np.load(io.BytesIO(saved(scorer)))
    bias = arrays["base"][0] + arrays["similarity"][0, 0, 0]
    assert scorer.score(text(product_id=["unseen"]))[0] == pytest.approx(sigmoid(bias))


def test_scoring_without_a_feature_that_training_always_had_stays_calibrated():
    random, count = np.random.default_rng(0), 200_000
    history, product = random.choice(3, count, p=[0.9, 0.07, 0.03]), random.integers(4, size=count)
    rates = sigmoid(-3 + 0.3 * product + np.array([0, 0.8, 1])[history] * (1 + product % 2 / 2))
    frame = text(history=np.array(["a|b|c", "d", "e|f"])[history], age=product * 0, product_id=product)
    scorer = scorer_of(FeatureSet(("age", "history"), ("product_id",)), frame, rates)

    full, without = scorer.score(frame), scorer.score(frame.drop("history"))

    for each in range(4):
        rows = product == each
        assert logit(without[rows]).mean() == pytest.approx(logit(full[rows]).mean(), abs=0.01)
        assert without[rows].mean() == pytest.approx(rates[rows].mean(), rel=0.12)


def test_a_well_trained_missing_value_keeps_its_own_rate():
    frame = text(age=["known", "known", None] * 10_000, product_id="1")
    scorer = scorer_of(FeatureSet(("age",), ("product_id",)), frame, [0.1, 0.1, 0.4] * 10_000)
    assert scorer.score(frame[1:3]) == pytest.approx([0.1, 0.4], abs=0.03)


def test_missing_levels_of_the_hierarchy_are_averaged_within_the_advertiser():
    advertiser = np.arange(40_000) % 2
    frame = text(advertiser_id=advertiser, product_set_id="s", product_group_id="g", product_id="p")
    scorer = scorer_of(FeatureSet(product=tuple(frame.columns)), frame, np.array([0.05, 0.4])[advertiser])
    full = scorer.score(frame[:2])
    assert scorer.score(frame[:2].select("advertiser_id", "product_id")) == pytest.approx(full, rel=1e-5)
    assert logit(scorer.score(pl.DataFrame(height=1)))[0] == pytest.approx(logit(full).mean(), abs=1e-5)
