import numpy as np

from dpa_core.evaluation.gate import Duel, GateSettings, lost_duel, lost_rerun, miscalibrated
from dpa_core.evaluation.metrics import Metrics

SETTINGS = GateSettings()


def duel(size, noise, seed=0):
    random = np.random.default_rng(seed)
    truth = random.beta(2, 20, size)
    labels = (random.random(size) < truth).astype(float)
    challenger = np.clip(truth * np.exp(random.normal(0, noise, size)), 0, 0.99)
    return Duel.of(labels, np.ones(size), challenger, truth)


def test_a_clearly_worse_challenger_loses():
    assert "against the champion's" in lost_duel(duel(20_000, noise=1), SETTINGS)


def test_chance_a_hair_and_too_little_data_all_pass():
    assert not any(lost_duel(duel(1500, noise=0.2, seed=seed), SETTINGS) for seed in range(200))
    assert lost_duel(duel(1_000_000, noise=0.1), SETTINGS) is None
    assert lost_duel(duel(500, noise=3), SETTINGS) is None


def test_a_rebuild_is_compared_only_where_the_data_was_the_same():
    old, worse, corrected = Metrics(1000, 50, 200.0), Metrics(1000, 50, 260.0), Metrics(1000, 90, 300.0)

    assert "0.26000 against the old chain's 0.20000" in lost_rerun([(worse, old)] * 5, SETTINGS)
    assert lost_rerun([(corrected, old)] * 5 + [(old, old)], SETTINGS) is None


def test_calibration_forgives_the_start_of_a_chain_and_small_samples():
    good, bad = Metrics(10_000, 200, predicted=210), Metrics(10_000, 200, predicted=900)

    assert miscalibrated([bad, good], SETTINGS) is None
    assert miscalibrated([Metrics(2000, 1, predicted=6)], SETTINGS) is None
    assert miscalibrated([], SETTINGS) is None
    assert "predicted 900 positives where 200 came" in miscalibrated([good, bad], SETTINGS)
