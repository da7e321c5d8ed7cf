"""The first version with format 2 wrote the files in format_2/, during a trial, and their figures."""

import json
from pathlib import Path

import pytest

from dpa_core.offset.model import OffsetModel
from dpa_core.offset.scorer import Scorer
from dpa_core.offset.settings import OffsetSettings, Rates
from tests.core.offset.streams import awkward_stream, saved

FILES = Path(__file__).with_name("format_2")
EXPECTED = json.loads((FILES / "expected.json").read_text())


def test_a_scorer_gives_the_scores_that_it_gave():
    with (FILES / "scorer.npz").open("rb") as file:
        scores = Scorer.load(file).score(awkward_stream(8, 1)[0])
    assert scores == pytest.approx(EXPECTED["scores"], rel=1e-5)


def test_a_model_opens_whole_and_goes_on_as_it_would_have():
    with (FILES / "model.npz").open("rb") as file:
        model = OffsetModel.load(file, OffsetSettings(own_vector_after=4))
    assert saved(model) == (FILES / "model.npz").read_bytes()
    assert model.learn(*awkward_stream(1000, 1))[-8:] == pytest.approx(
        EXPECTED["scores_learning_on"], rel=1e-3
    )
    assert model.rates() == Rates(**EXPECTED["rates"])
