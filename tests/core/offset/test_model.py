import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.errors import DpaError
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.scorer import Scorer
from dpa_core.offset.settings import FeatureSet, OffsetSettings
from tests.core.offset.streams import FEATURES, awkward_stream, saved, text

SETTINGS = OffsetSettings(own_vector_after=4)


def trained(count=200, seed=0):
    model = OffsetModel(FEATURES, SETTINGS)
    model.learn(*awkward_stream(count, seed))
    return model


@settings(max_examples=40)
@given(st.integers(0, 100), st.lists(st.integers(0, 150), max_size=6), st.booleans(), st.sampled_from([0, 4]))
def test_any_cuts_give_the_same_scores_and_state(seed, cuts, resume, own_vector_after):
    frame, labels, weights = awkward_stream(150, seed)
    chosen = OffsetSettings(own_vector_after=own_vector_after)
    whole, pieces = OffsetModel(FEATURES, chosen), OffsetModel(FEATURES, chosen)
    expected, scores = whole.learn(frame, labels, weights), []
    for start, stop in pairwise([0, *sorted(cuts), 150]):
        scores.append(pieces.learn(frame[start:stop], labels[start:stop], weights[start:stop]))
        if resume:
            pieces = OffsetModel.load(io.BytesIO(saved(pieces)), chosen)
    assert np.array_equal(np.concatenate(scores), expected)
    assert saved(pieces) == saved(whole)
    assert saved(pieces.scorer()) == saved(whole.scorer())


def test_saving_and_resuming_a_long_stream_equals_training_straight_through():
    frame, labels, weights = awkward_stream(120_000)
    frame = frame.with_columns(product_id=pl.int_range(pl.len()) * 7919 % 20_000).cast(pl.String)
    straight, first = OffsetModel(FEATURES, SETTINGS), OffsetModel(FEATURES, SETTINGS)
    straight.learn(frame, labels, weights)
    first.learn(frame[:777], labels[:777], weights[:777])
    resumed = OffsetModel.load(io.BytesIO(saved(first)), SETTINGS)
    resumed.learn(frame[777:], labels[777:], weights[777:])
    assert saved(resumed) == saved(straight)


def test_learning_on_two_threads_equals_encoding_and_training_in_turn():
    frame, labels, weights = awkward_stream(120_000)
    frame = frame.with_columns(section=pl.int_range(pl.len()) // 3).cast(pl.String)  # the tables keep growing
    overlapped, in_turn = OffsetModel(FEATURES, SETTINGS), OffsetModel(FEATURES, SETTINGS)
    scores = overlapped.learn(frame, labels, weights)
    assert np.array_equal(scores, in_turn.train(in_turn.encode(frame, labels, weights)))
    assert saved(overlapped) == saved(in_turn)


def test_models_in_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: saved(trained(5000)), range(3))) == {saved(trained(5000))}


def test_categoricals_column_order_and_other_columns_change_nothing():
    frame, labels, weights = awkward_stream(200)
    model = OffsetModel(FEATURES, SETTINGS)
    model.learn(frame.cast(pl.Categorical).select(*frame.columns[::-1], other=1), labels, weights)
    assert saved(model) == saved(trained())


def test_an_event_is_scored_before_it_is_learned():
    frame, labels, _ = awkward_stream(20)
    scores = [OffsetModel(FEATURES, SETTINGS).learn(frame, [*labels[:9], y, *labels[10:]]) for y in (0, 1)]
    assert np.array_equal(scores[0][:10], scores[1][:10])
    assert scores[0][10] < scores[1][10]


def test_a_first_vector_depends_on_the_seed_and_not_on_what_came_before():
    def score(seed, ages):
        model = OffsetModel(FEATURES, OffsetSettings(seed=seed))
        return model.learn(text(age=ages), np.zeros(len(ages)), np.zeros(len(ages)))[-1]

    assert score(0, ["a"]) == score(0, ["b", "c", "a"])
    assert len({score(0, ["a"]), score(1, ["a"]), score(0, ["b"])}) == 3


def test_pairs_equal_the_rows_they_stand_for():
    frame, _, _ = awkward_stream(60)
    users = frame.select("age", "interests", "section", "frequency")
    products = frame.select(*FEATURES.product, "slots").with_columns(product_id=pl.row_index().cast(str))
    random = np.random.default_rng(0)
    user, product, labels = (
        random.integers(3, size=400),
        2 * random.integers(30, size=400),
        random.random(400),
    )
    by_pairs, by_rows = OffsetModel(FEATURES, SETTINGS), OffsetModel(FEATURES, SETTINGS)

    scores = by_pairs.learn_pairs(users, products, user, product.astype(np.uint16), labels, day=3)

    assert np.array_equal(scores, by_rows.learn(users[user].hstack(products[product]), labels, day=3))
    assert saved(by_pairs) == saved(by_rows)
    assert by_pairs.products().height == 30


@given(st.lists(st.text("a\0|é靴", min_size=1, max_size=20), min_size=1, max_size=150))
def test_distinct_ids_stay_distinct(ids):
    model = OffsetModel(FeatureSet(product=("product_id",)), OffsetSettings())
    model.learn(text(product_id=ids), np.zeros(len(ids)))
    assert dict(model.products().select("product_id", "events").rows()) == {id: ids.count(id) for id in ids}


def test_many_short_and_long_ids_stay_distinct_within_each_advertiser():
    ids = [f"{'x' * (number % 12)}{number}" for number in range(3000)]
    frame = text(advertiser_id=["a"] * 3000 + ["b"] * 3000, product_id=ids * 2)
    model = OffsetModel(FeatureSet(product=("advertiser_id", "product_id")), OffsetSettings())
    model.learn(frame, np.zeros(6000))
    model = OffsetModel.load(io.BytesIO(saved(model)), OffsetSettings())
    model.learn(frame, np.zeros(6000))
    assert model.products().rows() == [(*row, 2, True) for row in sorted(frame.rows())]


def test_eviction_drops_only_the_stale_and_gives_their_memory_back():
    model = OffsetModel(FeatureSet(("age",), ("advertiser_id", "product_id")), OffsetSettings())
    model.learn(text(age="old", advertiser_id="gone", product_id=range(5000)), np.ones(5000), day=1)
    kept = text(age="young", advertiser_id="here", product_id=[1, 2])
    model.learn(kept, [0, 1], day=5)
    model.learn(kept, [0, 1], day=0)  # late events do not make a value older
    scores, size = model.scorer().score(kept), len(saved(model))

    assert model.evict(1) == 0
    assert model.evict(5) == 5002
    assert model.evict(5) == 0

    assert model.products().rows() == [("here", "1", 2, True), ("here", "2", 2, True)]
    assert np.array_equal(model.scorer().score(kept), scores)
    assert len(saved(model)) < size / 100
    assert sum(table.nbytes for table in model._parameters.tables) < 2000


def test_an_evicted_product_starts_again_and_can_be_evicted_again():
    model, product = OffsetModel(FEATURES, SETTINGS), text(advertiser_id="a", product_id=["1"] * 5)
    model.learn(product, np.ones(5), day=1)
    model.evict(10)
    assert 0 < model.scorer().score(product)[0] < 1
    model.learn(product[:1], [1], day=2)
    assert model.products().rows() == [("a", "1", 1, False)]
    assert model.evict(10) > 0
    assert model.products().is_empty()


def test_step_sizes_come_from_the_settings_given_to_load():
    scores = [
        OffsetModel.load(
            io.BytesIO(saved(trained())), OffsetSettings(own_vector_after=4, step_size=step)
        ).learn(*awkward_stream(20))
        for step in (0.1, 0.5)
    ]
    assert scores[0][0] == scores[1][0]
    assert scores[0][-1] != scores[1][-1]


@pytest.mark.parametrize("name", ["pair_size", "solo_size", "seed", "own_vector_after"])
def test_a_state_is_not_reused_under_another_structure(name):
    with pytest.raises(DpaError, match=f"{name} was .* is now 7"):
        OffsetModel.load(io.BytesIO(saved(trained())), SETTINGS.model_copy(update={name: 7}))


def test_a_newer_format_is_refused():
    arrays, file = dict(np.load(io.BytesIO(saved(trained())), allow_pickle=False)), io.BytesIO()
    header = json.loads(arrays["header"].item()) | {"format_version": 99}
    np.savez(file, **arrays | {"header": json.dumps(header).encode()})
    with pytest.raises(DpaError, match=r"format 99.*Upgrade"):
        OffsetModel.load(file, SETTINGS)


def test_rows_of_another_length_are_refused():
    arrays, file = dict(np.load(io.BytesIO(saved(trained())), allow_pickle=False)), io.BytesIO()
    np.savez(file, **arrays | {"user": arrays["user"][:, :, :16]})
    with pytest.raises(DpaError, match="wrong length"):
        OffsetModel.load(file, SETTINGS)


def test_damaged_and_mistaken_files_are_refused():
    good = saved(trained())
    middle = len(good) // 2
    for bad in (b"", b"text", good[:middle], good[:middle] + b"\xff" * 9 + good[middle + 9 :]):
        with pytest.raises(DpaError, match="damaged"):
            OffsetModel.load(io.BytesIO(bad), SETTINGS)
    with pytest.raises(DpaError, match="holds an OFFSET model"):
        Scorer.load(io.BytesIO(good))


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        ([0], None, "one label"),
        ([0, 2], None, "row 1"),
        ([np.nan, 1], None, "row 0"),
        ([0, 1], [1, np.inf], "finite"),
    ],
)
def test_bad_labels_and_weights_leave_the_model_untouched(labels, weights, message):
    model = trained()
    with pytest.raises(DpaError, match=message):
        model.learn(text(age=["new", "newer"]), labels, weights)
    assert saved(model) == saved(trained())


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_outside_its_frame_is_refused(index):
    with pytest.raises(DpaError, match="frame of 2 rows"):
        trained().learn_pairs(text(age=[1, 2]), text(product_id=[1]), [index], [0], [1])


@pytest.mark.parametrize(("step", "finite"), [(100, True), (1e30, False)])
def test_a_huge_step_gives_finite_scores_and_divergence_is_reported(step, finite):
    frame, labels, weights = awkward_stream(2000)
    model = OffsetModel(FEATURES, OffsetSettings(step_size=step, scalar_step_size=step))
    scores = np.concatenate([model.learn(frame, labels, weights), model.scorer().score(frame)])
    assert ((scores > 0) & (scores < 1)).all()
    assert model.is_finite() is finite


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_alone_gives_finite_scores(label):
    frame, model = awkward_stream(5000)[0], OffsetModel(FEATURES, SETTINGS)
    model.learn(frame, np.full(5000, label))
    distance = abs(model.scorer().score(frame) - label)
    assert ((distance > 0) & (distance < 0.01)).all()
    assert model.is_finite()


def test_a_feature_named_twice_is_refused():
    with pytest.raises(DpaError, match="user features list age twice"):
        FeatureSet(user=("age", "age"))


def test_settings_import_nothing_heavy():
    code = "import sys, dpa_core.offset.settings; print({'numba', 'polars', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
