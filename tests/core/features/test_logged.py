import polars as pl
import pytest

from dpa_core.features.logged import prepare


@pytest.mark.parametrize(
    ("feature", "cells", "values"),
    [
        ("age", ["25", "29.5", "25-29", "25 – 29", "50+", "30"], ["25-29"] * 4 + ["50+", "30-34"]),
        ("age", ["0", "-3", "999", "unknown", "nan", None], [None] * 6),
        (
            "gender",
            ["F", "female", "MALE", "m", "other", None],
            ["female", "female", "male", "male", None, None],
        ),
        ("frequency", ["0", "4", "5-8", "1000", None], ["0", "3-4", "5-8", "257+", None]),
        ("recency", ["0.5", "24", "none"], ["<1h", "1-3d", "none"]),
        ("any_column", ["a|b", None], ["a|b", None]),
    ],
)
def test_cells_become_feature_values(feature, cells, values):
    assert prepare(pl.DataFrame({feature: cells}), [feature])[feature].to_list() == values


def test_composed_features_come_from_their_parts_unless_logged():
    raw = pl.DataFrame(
        {
            "slot": ["3", "1", None],
            "device": ["Mobile", "desktop", None],
            "os": ["iOS", None, None],
            "dpa_type": ["Cross-Sell", "search", None],
            "experiment_id": [None, "7", None],
            "techno_segments": [None, "wifi|4k", None],
        }
    )

    assert prepare(raw, ["slot_device", "dpa_type_experiment_id", "techno_segments", "absent"]).rows() == [
        ("slot3_mobile", "cross_sell", "device=Mobile|os=iOS", None),
        ("slot1_other", "search/7", "wifi|4k", None),
        (None, None, None, None),
    ]
