from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency, chisquare

from dpa_core.errors import DpaError
from dpa_core.serving.buckets import EVERYONE, Assignment
from dpa_core.serving.experiment_settings import ExperimentSettings
from dpa_core.serving.request import User
from tests.marketplace import request
from tests.scenario import configure

NAMES = ("control", "b", "c")
PERCENTS = st.tuples(*[st.integers(1, 33)] * 3)


def assignment(id="test", **shares):
    return Assignment(ExperimentSettings(id=id, buckets={name: {"share": s} for name, s in shares.items()}))


def deal(users=200, **keys):
    dealer = assignment(**keys)
    return [dealer.of_user(str(user)).name for user in range(users)]


def shares_of(percents):
    return {name: percent / 100 for name, percent in zip(NAMES, percents, strict=True)}


def test_the_assignment_never_changes():
    assert "".join(name[:1] or "." for name in deal(24, control=0.3, b=0.3)) == "cbb.cbccb.cb...c.bccbb.c"


def test_consecutive_ids_fall_in_by_share_and_independently_between_experiments():
    first, second = (deal(20_000, id=id, control=0.05, b=0.25) for id in ("test-1", "test-2"))
    names, pairs = ("control", "b", ""), Counter(zip(first, second, strict=True))

    assert chisquare([first.count(name) for name in names], [1000, 5000, 14_000]).pvalue > 0.01
    assert chi2_contingency([[pairs[one, other] for one in names] for other in names]).pvalue > 0.01


@settings(max_examples=20)
@given(PERCENTS, st.permutations(NAMES))
def test_the_order_of_the_tables_does_not_matter(percents, order):
    shares = shares_of(percents)
    reordered = {name: shares[name] for name in order}
    assert (deal(**shares), assignment(**shares).buckets) == (
        deal(**reordered),
        assignment(**reordered).buckets,
    )


@settings(max_examples=30)
@given(PERCENTS, PERCENTS)
def test_a_user_moves_only_to_a_bucket_that_grew_more_than_their_own(before, after):
    growth = {name: new / old for name, old, new in zip(NAMES, before, after, strict=True)}
    growth[""] = (100 - sum(after)) / (100 - sum(before))
    for old, new in zip(deal(**shares_of(before)), deal(**shares_of(after)), strict=True):
        assert old == new or growth[new] > growth[old]


def test_a_request_goes_by_its_user_as_logged_or_else_by_its_own_id():
    dealer, ids = assignment(control=0.5, b=0.5), list(map(str, range(20)))
    expected = list(map(dealer.of_user, ids))

    assert [dealer.of(request(User(f" {id}.0"))) for id in ids] == expected
    assert [dealer.of(request(id=id)) for id in ids] == expected
    assert Assignment(ExperimentSettings()).of(request()) == EVERYONE


def test_shares_that_add_up_to_one_leave_no_rest():
    assert len(assignment(control=0.1, b=0.2, c=0.7).buckets) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("buckets.control.share = 0.1", "buckets and no id"),
        ('id = "t"', "it has no buckets"),
        ('id = "t"\nbuckets.a.share = 0.1', "set control to one of a"),
        ('id = "t"\nbuckets.control.share = 0.6\nbuckets.b.share = 0.5', "add up to 1.1"),
        ("buckets.control.share = 5", "experiment.buckets.control.share"),
        ('buckets."a|b".share = 0.1', "use up to 64 letters"),
        ('id = "2.0"', "experiment.id"),
        ('buckets.b = { share = 0.1, dpa_types = ["serach"] }', "dpa_types.0.*'search'"),
        ("buckets.b = { share = 0.1, models.translation = false }", 'translation.*or "none"'),
        ('buckets.b = { share = 0.1, models.clicks = "next" }', "models.clicks: unknown key"),
        ("buckets.b = { share = 0.1, auction.carousel_size = 1 }", "b.auction.carousel_size"),
    ],
)
def test_mistakes_in_the_table_are_named(workspace, text, message):
    with pytest.raises(DpaError, match=message):
        configure(workspace, f"[experiment]\n{text}")
