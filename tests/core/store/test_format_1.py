"""A workspace of the release that wrote database format 1.

`format_1/` holds its files, and its database's rows. That release loaded 40 impressions (10 clicked),
3 conversions and 12 add-to-carts, all made up and late on day 0, and trained each model to the day's end.
"""

import pytest

from dpa_core.clock import DAY
from dpa_core.store.events import Selection
from dpa_core.store.schema import FORMAT_VERSION
from tests.scenario import advance, load, score

SCORES = {"click": 0.2046397, "conversion": 0.25411376, "lookalike": 0.4048502}
"""As that release gave them."""


@pytest.fixture
def released(of_format):
    return of_format(1)


def test_it_opens_whole(released):
    with released.database.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").scalar() == str(FORMAT_VERSION)
    stored = {"impressions": 40, "clicks": 10, "conversions": 3, "pixel": 12}
    assert {kind: released.events.read(kind, [], Selection(3)).height for kind in stored} == stored
    assert released.events.read("clicks", ["cost_micros"], Selection(3))["cost_micros"].sum() == 2_500_000
    assert load(released, "impressions", timestamp=0, event_id="i39").duplicates == 1
    scores = {model: score(released, model, age="25", gender="f", product_id="p0")[0] for model in SCORES}
    assert scores == pytest.approx(SCORES, rel=1e-5)


def test_its_chains_train_on_with_no_rebuild(released):
    before = {model: released.ledger(model).head() for model in SCORES}
    user = {"product_id": "p0", "user_id": "u0", "age": 30, "gender": "f"}
    ids, clicked = [f"new{number}" for number in range(40)], [True] * 8 + [False] * 32
    load(released, "impressions", timestamp=DAY, event_id=ids, clicked=clicked, cost="0.25", **user)
    load(released, "conversions", timestamp=DAY + 1, click_id=ids[:2])
    load(released, "pixel", timestamp=range(DAY, DAY + 9), action="add_to_cart", **user)

    after = {model: advance(released, model, 2 * DAY) for model in SCORES}

    assert [head.positives for head in after.values()] == [10 + 8, 3 + 2, 12 + 9]
    for model, head in after.items():
        assert (head.generation, head.fingerprint) == (1, before[model].fingerprint)
        assert released.ledger(model).is_live(before[model])
