"""The filters, in an operator's words."""

from collections.abc import Iterable
from decimal import Decimal

from dpa_core.campaigns.advertisers import Campaign
from dpa_core.clock import iso, to_micros
from dpa_core.serving.candidates import Candidate, Drop
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.names import domains_over
from dpa_core.serving.visit import Visit

NO_MODIFIERS = "it has no bid modifiers yet; the dpa_bids DAG sets them hourly, or run `dpa bids --adjust`"


def amount(micros: int) -> str:
    """With two decimals, or as many as it has."""
    return f"{Decimal(micros).scaleb(-6):.6f}".removesuffix("00").removesuffix("00")


def schedule_reason(campaign: Campaign, time: int) -> str | None:
    if campaign.paused:
        return "the campaign is paused"
    if campaign.start and time < to_micros(campaign.start):
        return f"the campaign starts at {iso(to_micros(campaign.start))}"
    if campaign.end and time >= to_micros(campaign.end):
        return f"the campaign ended at {iso(to_micros(campaign.end))}"
    return None


def filter_reason(offer: Candidate, visit: Visit, inventory: Inventory) -> str:
    """Every filter that the offer fails."""
    advertiser_id, _, campaign = inventory.campaigns[offer.campaign]
    product, targeting = inventory.shelves.product(offer.product), campaign.targeting
    bid = amount(offer.bid_micros or inventory.groups[offer.group].bid_micros)
    allowance = int(visit.limits.allowance_micros[offer.campaign])

    def untargeted(column: str, wanted: Iterable[str]) -> str:
        found = visit.columns.get(column, "unknown")
        return f"the {column.replace('_', ' ')} is {found}, and the campaign targets {', '.join(wanted)}"

    site = visit.columns.get("site", "")
    excluded = any(name.casefold() in domains_over(site) for name in targeting.excluded_sites)
    ages = f"{targeting.min_age or 0} " + (
        "and over" if targeting.max_age is None else f"to {targeting.max_age}"
    )
    reasons = {
        Drop.PAUSED: schedule_reason(campaign, visit.request.time),
        Drop.DATES: schedule_reason(campaign, visit.request.time),
        Drop.UNSERVABLE: f"it cannot be served ({product.unservable})",
        Drop.OUT_OF_STOCK: f"its availability is {product.availability or 'unknown'}",
        Drop.AGE: untargeted("age", [ages]),
        Drop.GENDER: untargeted("gender", targeting.genders),
        Drop.DEVICE: untargeted("device", targeting.devices),
        Drop.LOCATION: untargeted("location", targeting.locations),
        Drop.SITE: f"the campaign excludes {site}" if excluded else untargeted("site", targeting.sites),
        Drop.SECTION: untargeted("page_section", targeting.sections),
        Drop.BLOCKED_ADVERTISER: f"the page blocks {advertiser_id}",
        Drop.BLOCKED_CATEGORY: "the page blocks its category, or its advertiser's",
        Drop.BLOCKED_WORD: "the page blocks a word of its title",
        Drop.LANGUAGE: f"the page does not take its language, {product.language}",
        Drop.JUST_BOUGHT: "the user has just bought this item",
        Drop.NO_BID: NO_MODIFIERS if inventory.awaits_modifiers(offer.campaign) else None,
        Drop.BUDGET: f"its bid, {bid}, is more than the {amount(allowance)} that the budget allows now"
        if allowance > 0
        else "the campaign's budget is spent, or paced for now",
        Drop.FLOOR: f"its bid, {bid}, is below the page's floor, {amount(visit.limits.floor_micros)}",
        Drop.CPM_FLOOR: f"its CPM, {amount(round(1000 * offer.pctr * offer.bid_micros))}, is below the "
        f"exchange's floor, {amount(visit.request.page.floor_cpm_micros)}",
    }
    drops = offer.drops & ~Drop.FLOOR if offer.drops & Drop.NO_BID else offer.drops
    return ", and ".join({reason: None for drop, reason in reasons.items() if drops & drop and reason})
