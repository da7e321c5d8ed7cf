"""Why a campaign is not delivering, as far as can be told without a request."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpa_core.campaigns.advertisers import micros
from dpa_core.eligibility.source import Source
from dpa_core.offset.kernel import Ints
from dpa_core.serving.candidates import Drop
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.reasons import NO_MODIFIERS, amount, schedule_reason

_MOST_PAGES = 5


@dataclass(frozen=True)
class Diagnosis:
    """`dataclasses.asdict` makes it fit for JSON."""

    summary: str
    blockers: tuple[str, ...]
    """What stops the whole campaign. Without any, it can deliver."""
    warnings: tuple[str, ...]
    """What stops only some of its groups, types or pages."""
    products: int
    servable: int
    """Those that are in stock and have all that an ad needs."""


class Known(NamedTuple):
    """What the caller has found, from what an engine does not have."""

    blockers: Sequence[str | None] = ()
    warnings: Sequence[str] = ()


def diagnose(
    inventory: Inventory,
    types: Mapping[int, Source],
    advertiser_id: str,
    campaign_id: str,
    time: int,
    known: Known,
) -> Diagnosis:
    number = inventory.campaign_number(advertiser_id, campaign_id)
    campaign, offers = inventory.campaigns[number][2], inventory.offers.in_campaign(number)
    products, groups = inventory.offers.products[offers], inventory.offers.groups[offers]
    servable = inventory.shelves.drops[products] == 0
    stocked = np.unique(groups[servable])

    blockers = [schedule_reason(campaign, time), _lack_of_products(inventory, advertiser_id, products)]
    warnings = list(known.warnings)
    if inventory.awaits_modifiers(number):
        blockers.append(NO_MODIFIERS)
    if len(stocked):
        empty = campaign.product_groups.keys() - {inventory.groups[at].product_group_id for at in stocked}
        warnings += [f"the group {name} has no product that can be shown" for name in sorted(empty)]
        own = [kind for kind in types.values() if kind.name in campaign.types]
        obstacles = {kind.name: why for kind in own if (why := kind.obstacle(number))}
        working = [name for name in campaign.types if name not in obstacles]
        (warnings if working else blockers).extend(
            f"{name} offers nothing, as {why}" for name, why in obstacles.items()
        )
        highest_bid = inventory.offers.highest_bid(stocked, working or campaign.types)
        pages = list(_closures(inventory, number, highest_bid, time))
        shut_out = campaign.targeting.sites and all(pages)  # or else sites that nobody has listed are open
        (blockers if shut_out else warnings).extend([why for why in pages if why][:_MOST_PAGES])

    found, subject = (
        tuple(filter(None, [*blockers, *known.blockers])),
        f"{advertiser_id}'s campaign {campaign_id}",
    )
    if found:
        summary = f"{subject} cannot deliver: {'; '.join(found)}."
    else:
        summary = f"{subject} can deliver, with {servable.sum():,} of its {len(products):,} products"
        summary += f", but {'; '.join(warnings)}." if warnings else "."
    return Diagnosis(summary, found, tuple(warnings), len(products), int(servable.sum()))


def _lack_of_products(inventory: Inventory, advertiser_id: str, products: Ints) -> str | None:
    shelves = inventory.shelves
    if not len(catalog := shelves.rows_of(advertiser_id)):
        return f"{advertiser_id} has no catalog; load one with `dpa ingest catalog`"
    if not len(products):
        return f"its product sets and filters hold none of the catalog's {len(catalog):,} products"
    drops = shelves.drops[products]
    if not drops.all():
        return None
    unservable = products[drops & Drop.UNSERVABLE != 0]
    faults = [f"{len(products) - len(unservable):,} out of stock"] * (len(unservable) < len(products))
    if len(unservable):
        first = shelves.product(int(unservable[0]))
        faults.append(f"{len(unservable):,} unservable (such as {first.product_id}: {first.unservable})")
    return f"of its {len(products):,} products, it has {' and '.join(faults)}"


def _closures(inventory: Inventory, number: int, bid_micros: int, time: int) -> Iterator[str | None]:
    """For each known page that the campaign targets, why it is closed to it, or None if it is open."""
    advertiser_id, _, campaign = inventory.campaigns[number]
    sites, sections = (
        {*map(str.casefold, names)} for names in (campaign.targeting.sites, campaign.targeting.sections)
    )
    pages = {*inventory.pages, *((site, None) for site in sites)}
    if sections:
        pages = {(site, section) for site, _ in pages for section in sections}
    for site, section in sorted(pages, key=str):
        policy, columns = inventory.policy(site, section), {"site": site or ""}
        drops = inventory.rules.drops(time, columns, policy.blocked_advertisers, policy.blocked_categories)[
            number
        ]
        if drops & Drop.SITE:
            continue
        page, floor = f"{site}/{section}" if section else site, micros(policy.floor_price)
        if drops & (Drop.BLOCKED_ADVERTISER | Drop.BLOCKED_CATEGORY):
            yield f"{page} blocks {advertiser_id} or its category"
        elif bid_micros < floor:
            yield f"its highest bid, {amount(bid_micros)}, is below the floor of {page}, {amount(floor)}"
        else:
            yield None
