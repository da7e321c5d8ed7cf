"""Why a campaign is or is not delivering: the engine's diagnosis, with its budgets and its shop's pixel."""

import sqlite3
from dataclasses import dataclass

from dpa_core.campaigns.advertisers import Campaign
from dpa_core.serving.diagnosis import Diagnosis
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.keys import ABSENT, keys_of
from dpa_core.serving.reasons import amount
from dpa_core.serving.state.history import shopped_products
from dpa_core.serving.state.pacing import Brake
from dpa_core.serving.state.spend import Budget, Spend

LOSING = "it has stopped bidding on exchanges today, as they cost more than its clicks brought in"


@dataclass(frozen=True)
class Standing(Diagnosis):
    advertiser_id: str
    campaign_id: str
    budget: Budget
    spend: Spend


def budget_blocker(campaign: Campaign, brake: Brake | None, allowance_micros: int) -> str | None:
    if brake:
        return brake.value
    lowest_bid = min(map(campaign.bid_micros, campaign.product_groups.values()))
    if allowance_micros < lowest_bid and campaign.goal != "broad":  # which bids less than its groups may
        return f"its budget has {amount(allowance_micros)} left, and its lowest bid is {amount(lowest_bid)}"
    return None


def pixel_blocker(connection: sqlite3.Connection, inventory: Inventory, advertiser_id: str) -> str | None:
    """For retargeting, all of which starts from a user's shop events."""
    if not (products := shopped_products(connection, advertiser_id)):
        return f"{advertiser_id}'s pixel has sent no event with a user id in 30 days"
    if (inventory.shelves.find(keys_of((advertiser_id, product) for product in products)) == ABSENT).all():
        return f"its pixel's ids, such as {products[0]}, are not the catalog's; see `dpa match`"
    return None
