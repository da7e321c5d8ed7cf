import io

import numpy as np
import polars as pl
import pytest

from dpa_core.offset.merging import merge
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.replica import Progress, Replica
from dpa_core.offset.settings import FeatureSet, OffsetSettings

FEATURES = FeatureSet(("age", "tags"), ("advertiser_id", "product_group_id", "product_id"), ("slot",))
COLUMNS = {
    "age": "1",
    "tags": "a|b",
    "advertiser_id": "a",
    "product_group_id": "g",
    "product_id": "p",
    "slot": "1",
}


def events(count, **columns):
    return pl.DataFrame({name: [value] * count for name, value in (COLUMNS | columns).items()})


def labels(frame):
    return np.arange(len(frame)) % 3 == 0


def merged(model, frames, crowding=8, day=0):
    """Each frame is a partition's."""
    model.save(start := io.BytesIO())
    files = []
    for frame in frames:
        replica = Replica.of(io.BytesIO(start.getvalue()), model.settings, model.rates())
        replica.learn(frame, labels(frame), day=day)
        replica.progress().save(file := io.BytesIO())
        files.append(io.BytesIO(file.getvalue()))
    merge(model, map(Progress.load, files), model.rates(), crowding)
    return model


def new_model(**settings):
    return OffsetModel(FEATURES, OffsetSettings(**settings))


def test_one_partition_learns_as_the_model_would():
    first, second = (
        events(30),
        pl.concat([events(20, age="2", tags="c"), events(20, product_id="long-product-id")]),
    )
    alone, together = new_model(), new_model()
    for frame in (first, second):
        alone.learn(frame, labels(frame))
        merged(together, [frame])
    np.testing.assert_allclose(together.scorer().score(second), alone.scorer().score(second), rtol=1e-5)


def test_vocabularies_counts_and_days_are_put_together():
    model = merged(new_model(), [events(3, product_id="old")], day=1)
    merged(
        model,
        [events(5), events(7, advertiser_id="b"), pl.concat([events(2, product_id="q"), events(4)])],
        day=9,
    )
    expected = [("a", "old", 3), ("a", "p", 9), ("a", "q", 2), ("b", "p", 7)]
    assert model.products().drop("own_vector").rows() == expected
    assert model.state().base.tolist() == [13, 8]
    assert model.evict(before_day=5) == 1


@pytest.mark.parametrize(("crowding", "times"), [(1e9, 1), (1e-9, 4)])
def test_settled_moves_are_averaged_and_small_ones_add_up(crowding, times):
    def bias(partitions):
        model = merged(new_model(scalar_damping=1e4), [events(9)] * partitions, crowding)
        return model.state().parameters.tables.similarity[0, :, 0]

    np.testing.assert_allclose(bias(4), bias(1) * [times, 4], rtol=1e-3)


def test_a_product_gets_its_own_vector_by_its_count_in_all_partitions():
    model = merged(new_model(own_vector_after=10), [events(4), events(4), events(9, product_id="q")])
    assert model.products()["own_vector"].to_list() == [False, False]
    merged(model, [events(1), events(1)])
    assert model.products()["own_vector"].to_list() == [True, False]
    both = pl.concat([events(1), events(1, product_id="q")])
    assert len(set(model.scorer().score(both))) == 1  # it starts as its group's default
    merged(model, [events(5)])
    assert len(set(model.scorer().score(both))) == 2
