"""The render stage, and what it makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dpa_core.serving.candidates import Candidate, each
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.offers import TYPE_NAMES
from dpa_core.serving.ranking import Lineup
from dpa_core.serving.visit import Visit, type_columns


@dataclass(frozen=True, slots=True)
class AdProduct:
    product_id: str
    title: str
    description: str | None
    link: str
    image_url: str
    price_micros: int
    """As of the request, in the catalog's own `currency`."""
    regular_price_micros: int
    currency: str | None
    bid_micros: int
    """What a click on it costs: the ad's bid, or its own if that is lower."""
    pctr: float
    """At the reference slot."""
    filler: bool
    logged: Mapping[str, str] = field(repr=False)
    """Its impression's columns. `slot` is its real place, and `dpa_type` the type that offered it."""


@dataclass(frozen=True, slots=True)
class Ad:
    advertiser_id: str
    sponsor: str
    domain: str | None
    categories: tuple[str, ...]
    campaign_id: str
    dpa_type: str
    bid_micros: int
    """The most that a click on any of its products costs."""
    pctr: float
    """This, the type and the bid are the first product's."""
    products: tuple[AdProduct, ...]


def render(lineup: Lineup, visit: Visit, inventory: Inventory) -> Ad:
    members = each(lineup.products)
    top = members[0]
    group = inventory.groups[top.group]
    advertiser = inventory.book.advertisers[group.advertiser_id]
    shared = {**visit.columns, **group.columns}
    if frequency := visit.profile.frequency.get((group.advertiser_id, group.campaign_id)):
        shared["frequency"] = frequency
    products = tuple(
        _render_product(candidate, top, slot, slot > lineup.gathered, shared, visit, inventory)
        for slot, candidate in enumerate(members, 1)
    )
    return Ad(
        advertiser_id=group.advertiser_id,
        sponsor=advertiser.name or group.advertiser_id,
        domain=advertiser.domain,
        categories=advertiser.categories,
        campaign_id=group.campaign_id,
        dpa_type=TYPE_NAMES[top.dpa_type],
        bid_micros=top.bid_micros,
        pctr=top.pctr,
        products=products,
    )


def _render_product(
    candidate: Candidate,
    top: Candidate,
    slot: int,
    filler: bool,
    shared: dict[str, str],
    visit: Visit,
    inventory: Inventory,
) -> AdProduct:
    product = inventory.shelves.product(candidate.product)
    logged = shared.copy()
    logged.update(product_id=product.product_id, slot=str(slot))
    for name in type_columns(visit.in_bucket):
        logged[name] = TYPE_NAMES[candidate.dpa_type]
    if product.category:
        logged["category"] = product.category
    if product.product_category:
        logged["product_category"] = product.product_category
    if recency := visit.profile.recency.get((shared["advertiser_id"], product.product_id)):
        logged["recency"] = recency
    return AdProduct(
        product.product_id,
        product.title,
        product.description,
        product.link,
        product.image_url,
        product.price_micros_at(visit.request.time),
        product.price_micros,
        product.currency,
        min(candidate.bid_micros, top.bid_micros),
        candidate.pctr,
        filler,
        logged,
    )
