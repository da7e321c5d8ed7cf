"""Why a request did or did not show a product, read from the marks that the stages left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dpa_core.eligibility.source import Source
from dpa_core.offset.encoding import blocks
from dpa_core.offset.kernel import Ints, Numbers
from dpa_core.serving.candidates import Candidates, Drop, each, joined
from dpa_core.serving.filters import filter_candidates
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.keys import ABSENT
from dpa_core.serving.offers import TYPE_NAMES
from dpa_core.serving.outcomes import Outcome, Stage, Trace, outcome

_MOST_OUTCOMES = 12


@dataclass(frozen=True)
class Explanation:
    """`dataclasses.asdict` makes it fit for JSON."""

    summary: str
    stage: str
    """The one that dropped the product that got furthest, or "shown"."""
    products_by_stage: Mapping[str, int] = field(default_factory=dict)
    outcomes: tuple[Outcome, ...] = ()
    """Of the offers that got furthest, in that order."""
    bucket: str | None = None
    """The experiment's bucket that the request was served in."""


def explain(
    trace: Trace,
    inventory: Inventory,
    types: Mapping[int, Source],
    advertiser_id: str,
    product_id: str | None,
    campaign_id: str | None,
) -> Explanation:
    campaign = None if campaign_id is None else inventory.campaign_number(advertiser_id, campaign_id)
    owner = advertiser_id if campaign_id is None else f"{advertiser_id}'s campaign {campaign_id}"
    if product_id is None:
        subject, rows = f"{owner} has no ad", inventory.shelves.rows_of(advertiser_id)
    else:
        subject, rows = (
            f"{product_id} is not shown",
            np.array([inventory.row(advertiser_id, product_id)], np.int32),
        )
    what = "it" if product_id else "any product"
    if not len(rows) or rows[0] == ABSENT:
        return Explanation(f"{subject}: no catalog of {advertiser_id} has {what}.", Stage.MATCH.label)
    rows, tally = _sample(trace, inventory, rows, campaign)
    offers = _offers(trace, inventory, rows, campaign)
    if not len(offers):
        return Explanation(f"{subject}: no product group of {owner} holds {what}.", Stage.MATCH.label)

    stages = _stages(offers, trace, inventory)
    never_possible = (stages == Stage.FILTER) & (offers["bid_micros"] == 0)
    order = np.lexsort((-offers["score"] * (stages != Stage.SHOWN), -stages, never_possible))
    offers, stages = offers[order], stages[order]
    outcomes = tuple(
        outcome(offer, Stage(stage), trace, inventory, types[offer.dpa_type])
        for offer, stage in zip(each(offers[:_MOST_OUTCOMES]), stages, strict=False)
    )
    _, furthest = np.unique(offers["product"], return_index=True)
    tally += np.bincount(stages[furthest], minlength=len(Stage))
    counts = {stage.label: int(tally[stage]) for stage in Stage if tally[stage]}
    summary = _of_product(outcomes) if product_id else _of_campaign(owner, counts, outcomes)
    return Explanation(summary, outcomes[0].stage, counts, outcomes)


def _sample(trace: Trace, inventory: Inventory, rows: Ints, campaign: int | None) -> tuple[Ints, Numbers]:
    """The products that the request touched and a few that it did not, and the others' count by stage."""
    touched = np.isin(rows, _actual(trace)["product"])
    untouched, stages = rows[~touched], np.zeros(len(inventory.shelves.keys), np.int8)
    for block in blocks(len(untouched)):
        offers = _possible(trace, inventory, untouched[block], campaign)
        stages[offers["product"]] = Stage.FILTER
        stages[offers["product"][offers["drops"] == Drop.NO_BID]] = Stage.GATHER
    examples, tally = [rows[touched]], np.zeros(len(Stage), np.int64)
    for stage in Stage.GATHER, Stage.FILTER:
        dropped = untouched[stages[untouched] == stage]
        examples.append(dropped[:_MOST_OUTCOMES])
        tally[stage] = len(dropped[_MOST_OUTCOMES:])
    return np.concatenate(examples), tally


def _actual(trace: Trace) -> Candidates:
    return joined(*(lineup.products for lineup in trace.lineups), trace.ranked, trace.candidates)


def _possible(trace: Trace, inventory: Inventory, rows: Ints, campaign: int | None) -> Candidates:
    """The products' offers under every type, with no bid, as if none were gathered.

    They are filtered all the same, as "it is paused" says more than "the user has not seen it".
    """
    offers = _within(joined(*(inventory.offers.match(rows, name) for name in TYPE_NAMES)), campaign)
    filter_candidates(offers, trace.visit.limits)
    offers["drops"][offers["drops"] == 0] = Drop.NO_BID
    offers["bid_micros"] = 0
    return offers


def _within(offers: Candidates, campaign: int | None) -> Candidates:
    return offers if campaign is None else offers.compress(offers["campaign"] == campaign)


def _offers(trace: Trace, inventory: Inventory, rows: Ints, campaign: int | None) -> Candidates:
    """Each offer of the products under each type, once: as shown, else as a candidate, else as possible."""
    actual = _within(_actual(trace), campaign)
    offers = joined(actual[np.isin(actual["product"], rows)], _possible(trace, inventory, rows, campaign))
    _, first = np.unique(_identities(offers), return_index=True)
    return offers[np.sort(first)]


def _stages(offers: Candidates, trace: Trace, inventory: Inventory) -> Numbers:
    first_drop = offers["drops"] & -offers["drops"]
    shown, advertisers = joined(*(lineup.products for lineup in trace.lineups)), inventory.group_advertisers
    stages = {
        Stage.GATHER: first_drop == Drop.NO_BID,
        Stage.PRELIMINARY_AUCTION: first_drop == Drop.PRELIMINARY_AUCTION,
        Stage.DEDUPE: first_drop == Drop.DUPLICATE,
        Stage.FILTER: first_drop != 0,
        Stage.SHOWN: np.isin(_identities(offers), _identities(shown)),
        Stage.GROUP: np.isin(advertisers[offers["group"]], advertisers[shown["group"]]),
    }
    return np.select(list(stages.values()), list(stages), Stage.AUCTION)


def _identities(offers: Candidates) -> Numbers:
    identities: Numbers = offers["offer"].astype(np.int64) * len(TYPE_NAMES) + offers["dpa_type"]
    return identities


def _of_product(outcomes: Sequence[Outcome]) -> str:
    best = outcomes[0]
    if best.stage == Stage.SHOWN.label:
        return f"{best.product_id} is shown, by {best.dpa_type}: {best.reason}."
    if best.stage == Stage.GATHER.label:
        return (
            f"{best.product_id} is not shown, as no DPA type offers it for this request. {_by_type(outcomes)}"
        )
    return f"{best.product_id} is not shown: at the {best.stage} stage, {best.reason}."


def _of_campaign(owner: str, counts: Mapping[str, int], outcomes: Sequence[Outcome]) -> str:
    best = outcomes[0]
    if best.stage == Stage.SHOWN.label:
        return f"{owner} has an ad. {_of_product(outcomes)}"
    tally = ", ".join(f"{count:,} at the {stage} stage" for stage, count in counts.items())
    return f"{owner} has no ad, as its products were dropped: {tally}. For one, {_of_product(outcomes)}"


def _by_type(outcomes: Sequence[Outcome]) -> str:
    own = (each for each in outcomes if each.product_id == outcomes[0].product_id)
    return " ".join({f"For {each.dpa_type}, {each.reason}.": None for each in own})
