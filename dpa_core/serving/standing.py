"""Why a campaign is or is not delivering: the engine's diagnosis, with its budgets and its shop's pixel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass

from dpa_core.campaigns.advertisers import Campaign
from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.diagnosis import Diagnosis, Known
from dpa_core.serving.engine import Engine
from dpa_core.serving.experiment_settings import MILLION
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.keys import ABSENT, keys_of
from dpa_core.serving.reasons import amount
from dpa_core.serving.state.allowances import Allowance
from dpa_core.serving.state.interface import State
from dpa_core.serving.state.pacing import Brake, Pacer
from dpa_core.serving.state.spend import Budget, Spend

LOSING = "it has stopped bidding on exchanges today, as they cost more than its clicks brought in"
_NO_MORE = Known()
_PRODUCTS_TRIED = 10_000


@dataclass(frozen=True)
class BucketStanding:
    bucket: str | None
    """None for the rest of the traffic."""
    budget: Budget
    """Its share of what was left when the experiment's shares were set."""
    spend: Spend
    """Since then."""
    blockers: tuple[str, ...]


@dataclass(frozen=True)
class Standing(Diagnosis):
    advertiser_id: str
    campaign_id: str
    budget: Budget
    spend: Spend
    buckets: tuple[BucketStanding, ...]


def standings(
    state: State,
    engines: Mapping[Bucket, Engine],
    pacer: Pacer,
    allowances: Mapping[Bucket, Allowance],
    numbers: Iterable[int],
    now: int,
) -> Iterator[Standing]:
    """Of each of these campaigns. What stops only some buckets is among its warnings."""
    brakes = {bucket: pacer.brakes(allowance.projected, now) for bucket, allowance in allowances.items()}
    inventory = engines[EVERYONE].inventory

    def diagnose(bucket: Bucket, number: int, pixel: str | None, more: Known = _NO_MORE) -> Diagnosis:
        (owner, name, campaign), allowance = inventory.campaigns[number], allowances[bucket]
        brake = next((brake for brake, stopped in brakes[bucket].items() if stopped[number]), None)
        blockers = [_budget_blocker(campaign, brake, int(allowance.micros[number])), pixel]
        losing = [LOSING] if allowance.losing[number] else []
        return engines[bucket].diagnose(
            owner, name, now, Known([*blockers, *more.blockers], [*losing, *more.warnings])
        )

    for number in numbers:
        (owner, name, campaign), budget = inventory.campaigns[number], pacer.budgets[number]
        pixel = _pixel_blocker(state, inventory, owner) if campaign.goal == "retargeting" else None
        spends = {bucket: Spend(*each.spends[number].item()) for bucket, each in allowances.items()}
        blockers = {
            bucket: diagnose(bucket, number, pixel).blockers for bucket in engines if bucket != EVERYONE
        }
        pool = _pool(budget, spends[EVERYONE], [spends[bucket] for bucket in blockers])
        parts = tuple(
            BucketStanding(bucket.name or None, _part(pool, bucket), spends[bucket], found)
            for bucket, found in blockers.items()
        )
        shown, whole = EVERYONE, diagnose(EVERYONE, number, pixel)
        if whole.blockers:  # a bucket's own pace or models may still let it deliver
            shown = next((bucket for bucket, found in blockers.items() if not found), EVERYONE)
        common = whole.blockers if shown == EVERYONE else ()
        own = [f"in {each.title}, {why}" for each in blockers for why in blockers[each] if why not in common]
        if own or shown != EVERYONE:
            whole = diagnose(shown, number, pixel, Known(own) if all(blockers.values()) else Known((), own))
        yield Standing(
            **vars(whole),
            advertiser_id=owner,
            campaign_id=name,
            budget=budget,
            spend=spends[EVERYONE],
            buckets=parts,
        )


def _pool(budget: Budget, whole: Spend, parts: Sequence[Spend]) -> Budget:
    daily, total = budget.daily_micros, budget.total_micros
    return Budget(
        daily and daily - whole.today_micros + sum(part.today_micros for part in parts),
        total and total - whole.total_micros + sum(part.total_micros for part in parts),
    )


def _part(pool: Budget, bucket: Bucket) -> Budget:
    return Budget(*(micros and max(micros, 0) * bucket.millionths // MILLION for micros in astuple(pool)))


def _budget_blocker(campaign: Campaign, brake: Brake | None, allowance_micros: int) -> str | None:
    if brake:
        return brake.value
    lowest_bid = min(map(campaign.bid_micros, campaign.product_groups.values()))
    if allowance_micros < lowest_bid and campaign.goal != "broad":  # which bids less than its groups may
        return f"its budget has {amount(allowance_micros)} left, and its lowest bid is {amount(lowest_bid)}"
    return None


def _pixel_blocker(state: State, inventory: Inventory, advertiser_id: str) -> str | None:
    """For retargeting, all of which starts from a user's shop events."""
    if not (products := state.shopped_products(advertiser_id, _PRODUCTS_TRIED)):
        return f"{advertiser_id}'s pixel has sent no event with a user id in 30 days"
    if (inventory.shelves.find(keys_of((advertiser_id, product) for product in products)) == ABSENT).all():
        return f"its pixel's ids, such as {products[0]}, are not the catalog's; see `dpa match`"
    return None
