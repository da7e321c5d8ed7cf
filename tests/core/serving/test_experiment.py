from dataclasses import replace

import polars as pl
import pytest

from dpa_core.clock import DAY, HOUR
from dpa_core.offset.settings import FeatureSet
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.buckets import EVERYONE, Assignment
from dpa_core.serving.champions import Versioned
from dpa_core.serving.engine import Engine
from dpa_core.serving.experiment import bucket_engines
from dpa_core.serving.experiment_settings import ExperimentSettings
from dpa_core.workspace import Workspace
from tests import marketplace
from tests.marketplace import champions, unlimited, winning
from tests.scenario import advance, held_windows, load, score, steady

FORGED = {"experiment_id": "theirs", "bucket": "forged"}
LABELS = {"experiment_id": "test", "bucket": "b"}


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return marketplace.engine(
        marketplace.fill(Workspace.create(tmp_path_factory.mktemp("market"))), carousel_size=4
    )


def engines(usual, **b):
    """By bucket: control, b, and "" for the rest."""
    experiment = ExperimentSettings(id="test", buckets={"control": {"share": 0.1}, "b": {"share": 0.1, **b}})
    aliased = {("click", "next"): Versioned(7, champions(1).click)}
    built = bucket_engines(usual, Assignment(experiment).buckets, experiment, aliased, [])
    return {bucket.name: engine for bucket, engine in built.items() if bucket != EVERYONE}


def serve(engine, dpa_type, context=None):
    asked, profile, _ = winning(dpa_type)
    return engine.serve(replace(asked, context=context or {}), profile, unlimited(engine))


def test_a_caller_sets_the_labels_only_while_no_experiment_runs(usual):
    def labels(engine):
        logged = serve(engine, "location", FORGED)[0].products[0].logged
        return {name: logged[name] for name in FORGED if name in logged}

    own = engines(usual)
    assert [labels(each) for each in (usual, own["b"], own[""])] == [FORGED, LABELS, {}]


def test_a_bucket_has_its_own_types_and_says_so(usual):
    own = engines(usual, dpa_types=["conversion"])
    asked, profile, product = winning("location")

    assert [serve(own[name], "location")[0].dpa_type for name in ("control", "b")] == [
        "location",
        "conversion",
    ]
    assert (
        "dpa_types leave it out"
        in own["b"].explain(asked, profile, unlimited(usual), "shoes", product).summary
    )


def test_a_bucket_changes_only_the_settings_and_models_that_it_names(usual):
    own = engines(usual, auction={"prior_pctr": 0.5}, models={"click": "none"})["b"]
    assert (own.settings.carousel_size, serve(own, "location")[0].pctr) == (4, 0.5)

    own = engines(usual, models={"click": "next", "conversion": "none"})["b"]
    alone = Engine(usual.inventory, replace(champions(), click=champions(1).click), usual.settings)
    assert own.champions.versions == {"click": 7, "lookalike": 1, "recommendations": 1}
    assert (
        serve(own, "location")[0].pctr == serve(alone, "location")[0].pctr != serve(usual, "location")[0].pctr
    )
    assert serve(usual, "conversion") and not serve(own, "conversion")


def test_buckets_build_only_what_differs(usual):
    own = engines(usual, auction={"search_results": 1}, models={"click": "next"})

    def shared(engine):
        search, *_ = (kind for kind in engine._types.values() if kind.name == "search")
        return [
            id(engine._click._factored),
            id(search._found),
            id(engine._backfill._popular),
            id(engine.champions.neighbours),
        ]

    assert shared(own["control"]) == shared(own[""]) == shared(usual)
    assert [a == b for a, b in zip(shared(own["b"]), shared(usual), strict=True)] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    "user_features", [("dpa_type_experiment_id",), ("dpa_type_experiment_id", "recency")]
)
def test_an_experiment_changes_no_score_and_training_reads_what_was_scored(usual, user_features):
    features = FeatureSet(user_features, ("advertiser_id", "product_id"))
    click = marketplace.train("click", features, 0.1, step_size=0.1, scalar_step_size=0.1)
    outside = Engine(usual.inventory, replace(champions(), click=click), AuctionSettings())
    inside = engines(outside)["b"]

    for dpa_type in ("retargeting", "conversion"):
        (before,), (during,) = serve(outside, dpa_type), serve(inside, dpa_type)
        logged = pl.DataFrame([dict(during.products[0].logged)])
        assert (during.pctr, during.bid_micros) == (before.pctr, before.bid_micros)
        assert click.score(logged) == pytest.approx([during.pctr], rel=1e-5)
        assert click.score(logged.drop("dpa_type_experiment_id")) != pytest.approx([during.pctr], rel=1e-5)


def test_a_chain_goes_on_through_the_start_and_the_end_of_an_experiment_on_everyone(workspace):
    steady(workspace, [0], dpa_type="search")
    first = advance(workspace, "click", HOUR)
    steady(workspace, [*range(400, 402)], dpa_type="search", dpa_type_experiment_id="search", **LABELS)
    advance(workspace, "click", 101 * HOUR)
    steady(workspace, [404], dpa_type="search")
    head = advance(workspace, "click", 102 * HOUR)

    assert (head.generation, head.events, held_windows(head)) == (first.generation, 8000, [])


def test_the_conversion_model_learns_a_buckets_clicks_under_their_plain_type(workspace):
    ids, types = list(map(str, range(2000))), ["search", "trending"] * 1000
    load(
        workspace,
        "impressions",
        timestamp=range(2000),
        event_id=ids,
        dpa_type=types,
        dpa_type_experiment_id=types,
        **LABELS,
    )
    load(workspace, "clicks", timestamp=range(2000), event_id=ids, impression_id=ids)
    load(workspace, "conversions", timestamp=range(2000, 2500), click_id=ids[::4])
    advance(workspace, "conversion", DAY)

    search, trending = score(workspace, "conversion", dpa_type=["search", "trending"])
    assert search > 2 * trending
