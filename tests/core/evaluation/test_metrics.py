import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from dpa_core.evaluation.metrics import Tracker


def track(labels, scores, weights=None):
    tracker = Tracker()
    weights = np.ones(len(labels)) if weights is None else weights
    for part in np.array_split(np.arange(len(labels)), 3):
        tracker.add(*(np.array(values, np.float32)[part] for values in (labels, scores, weights)))
    return tracker


def test_streamed_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    scores = random.beta(1, 30, 50_000)
    labels = random.random(50_000) < scores

    tracker = track(labels, scores)

    assert tracker.metrics().log_loss == pytest.approx(log_loss(labels, scores), rel=1e-5)
    assert tracker.metrics().auc == pytest.approx(roc_auc_score(labels, scores), abs=1e-4)
    assert tracker.metrics().calibration == pytest.approx(scores.sum() / labels.sum())
    assert [band.events for band in tracker.bands()] == pytest.approx([5000] * 10, rel=0.02)


def test_one_class_has_no_auc():
    metrics = track([0, 0, 0], [0.0, 0.5, 1.0]).metrics()

    assert (metrics.auc, metrics.calibration, metrics.base_rate_log_loss) == (None, None, None)
    assert np.isfinite(metrics.log_loss)


def test_a_corrected_negative_counts_as_the_positive_it_was():
    corrected = track([0, 0, 1, 0], [0.1, 0.3, 0.3, 0.3], [1, 1, 1, -1]).metrics()

    assert vars(corrected) == pytest.approx(vars(track([0, 1], [0.1, 0.3]).metrics()))
