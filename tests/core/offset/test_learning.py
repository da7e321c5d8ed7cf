"""With default settings and one pass, on simulated events whose true rates are known."""

import numpy as np
import pytest

from dpa_core.offset.model import OffsetModel
from dpa_core.offset.settings import FeatureSet, OffsetSettings
from tests.core.offset.streams import sigmoid, text


def learn(features, frame, rates, seed=0, **settings):
    model = OffsetModel(features, OffsetSettings(seed=seed, **settings))
    model.learn(frame, np.random.default_rng(seed + 100).random(frame.height) < rates)
    return model.scorer().score(frame)


def relative_error(scores, rates):
    return abs(scores - rates).mean() / rates.mean()


@pytest.mark.parametrize("prior", [0.001, 0.02, 0.5])
@pytest.mark.parametrize(("period", "count"), [(2, 200), (50, 500), (1000, 5000)])
def test_the_bias_finds_any_rate_within_a_few_positives(prior, period, count):
    model = OffsetModel(FeatureSet(("age",), ("product_id",)), OffsetSettings(prior=prior))
    frame = text(age=np.arange(count) % 3, product_id="1")
    model.learn(frame, np.arange(count) % period == period // 2)
    standard_error = (count / period) ** -0.5  # of a rate counted from that many positives
    assert model.scorer().score(frame).mean() == pytest.approx(1 / period, rel=standard_error)


@pytest.mark.parametrize("seed", range(5))
def test_a_purely_three_way_signal_is_learned(seed):
    a, b, product = np.random.default_rng(seed).integers(4, size=(3, 20_000))
    rates = np.where((a + b + product) % 2, 0.5, 0.1)  # any two of the three say nothing
    scores = learn(FeatureSet(("a", "b"), ("product_id",)), text(a=a, b=b, product_id=product), rates, seed)
    assert relative_error(scores, rates) < 0.15


def test_click_rates_near_two_percent_are_recovered():
    gender, section, product, frequency = np.random.default_rng(0).integers([2, 4, 6, 3], size=(500_000, 4)).T
    rates = sigmoid(-4.2 + 0.15 * section + 0.8 * (gender == product % 2) - 0.4 * frequency)
    frame = text(
        gender=gender, section=section, advertiser_id=product % 3, product_id=product, seen=frequency
    )
    features = FeatureSet(("gender", "section"), ("advertiser_id", "product_id"), ("seen",))
    scores = learn(features, frame, rates, own_vector_after=1000)
    assert scores.mean() == pytest.approx(rates.mean(), rel=0.08)
    assert relative_error(scores, rates) < 0.12


def test_conversion_rates_near_thirty_percent_are_recovered_from_a_few_thousand_events():
    section, product = np.random.default_rng(0).integers([3, 4], size=(5000, 2)).T
    rates = np.array([0.15, 0.25, 0.35, 0.45])[product]
    frame = text(section=section, advertiser_id=product % 2, product_id=product)
    scores = learn(FeatureSet(("section",), ("advertiser_id", "product_id")), frame, rates)
    assert [scores[product == each].mean() for each in range(4)] == pytest.approx(np.unique(rates), abs=0.05)


def test_late_clicks_leave_the_rate_unbiased():
    random = np.random.default_rng(0)
    product = random.integers(2, size=100_000)
    clicked = random.random(100_000) < np.array([0.05, 0.15])[product]
    model = OffsetModel(FeatureSet(product=("product_id",)), OffsetSettings())
    for window in np.split(np.arange(100_000), 2000):
        late = np.repeat(product[window][clicked[window]], 2)
        labels = [0] * len(window) + [1, 0] * (len(late) // 2)
        weights = [1] * len(window) + [1, -1] * (len(late) // 2)
        model.learn(text(product_id=np.append(product[window], late)), labels, weights)
    assert model.scorer().score(text(product_id=[0, 1])) == pytest.approx([0.05, 0.15], rel=0.1)


def test_lookalike_scores_follow_the_counted_ratios():
    random = np.random.default_rng(0)
    age, gender = np.divmod(np.arange(12), 2)
    taste = np.exp(-0.2 * (age - random.uniform(0, 5, (20, 1))) ** 2 + random.normal(0, 1, (20, 1)) * gender)
    positives = random.multinomial(1000, taste / taste.sum(axis=1, keepdims=True))
    negatives = random.multinomial(2000, np.full((20, 12), 1 / 12))
    cells = np.concatenate([np.repeat(np.arange(240), counts.ravel()) for counts in (positives, negatives)])
    order = random.permutation(len(cells))
    users, products = (
        text(age=age, gender=gender),
        text(advertiser_id=np.arange(20) % 3, product_id=range(20)),
    )
    model = OffsetModel(FeatureSet(("age", "gender"), ("advertiser_id", "product_id")), OffsetSettings())

    model.learn_pairs(users, products, cells[order] % 12, cells[order] // 12, order < positives.sum())

    scores, ratios = model.scorer().score_grid(users, products).T, positives / (positives + negatives)
    assert abs(scores - ratios).mean() < 0.03
    assert np.corrcoef(scores.ravel(), ratios.ravel())[0, 1] > 0.97
