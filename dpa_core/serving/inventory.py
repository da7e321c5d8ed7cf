"""All that advertisers and publishers supply, as of one edition, laid out for serving. It never changes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from dpa_core.campaigns.advertisers import Advertiser, Campaign
from dpa_core.campaigns.book import Book
from dpa_core.campaigns.publishers import PagePolicy, Publisher
from dpa_core.catalog.catalogs import Catalogs
from dpa_core.errors import DpaError
from dpa_core.hashing import Hashes, stable_hash
from dpa_core.offset.kernel import Ints
from dpa_core.serving.keys import ABSENT, keys_of, product_keys
from dpa_core.serving.names import domains_over
from dpa_core.serving.offers import GROUP_COLUMNS, Group, Offers
from dpa_core.serving.policies import Bits, Kinds, blocked_titles
from dpa_core.serving.shelves import Product, Shelves
from dpa_core.serving.targeting import CampaignRules
from dpa_core.serving.texts import Volume, index_texts
from dpa_core.store.bids import BidLog
from dpa_core.store.editions import Edition, Editions, Kind

OFFER_COLUMNS = (*GROUP_COLUMNS, "product_id", "category", "product_category")
"""The columns of an impression that its offer decides."""

_OPEN_PAGE = PagePolicy()

Pages = Mapping[tuple[str | None, str | None], PagePolicy]
Tables = Mapping[tuple[int, str], Advertiser | Publisher]
"""The campaigns file's, by edition and owner."""


@dataclass(frozen=True)
class LocationFeed:
    edition: int
    locations: Hashes
    products: Hashes
    """The key of the product that is tied to each."""


@dataclass(frozen=True, eq=False)
class Inventory:
    version: int
    """The newest edition that it has."""
    bid_change: int
    """The newest that it has."""
    tables: Tables
    book: Book
    campaigns: Sequence[tuple[str, str, Campaign]]
    """Each with its advertiser's id and its own. A campaign's number is its place here."""
    modifiers: Sequence[Mapping[str, float]]
    """By campaign and type. Only broad campaigns have any."""
    catalogs: Mapping[str, Edition]
    """By advertiser, those that are on the shelves."""
    shelves: Shelves
    offers: Offers
    locations: Mapping[str, LocationFeed]
    """By advertiser."""
    rules: CampaignRules
    pages: Pages
    """By site and section."""
    kinds: Kinds
    blocked_titles: Mapping[tuple[str, ...], Bits]
    texts: tuple[Volume, ...]
    """Empty unless a campaign runs the search type."""

    @classmethod
    def load(cls, catalogs: Catalogs, time: int, previous: Self | None = None) -> Self:
        """Takes from `previous` whatever has not changed. `time` decides only filters on sale prices."""
        editions, version = catalogs.editions, catalogs.editions.newest()
        tables = _parse(editions, version, previous.tables if previous else {})
        book = Book(
            {owner: table for (_, owner), table in tables.items() if isinstance(table, Advertiser)},
            {owner: table for (_, owner), table in tables.items() if isinstance(table, Publisher)},
        )
        campaigns = [
            (advertiser_id, campaign_id, campaign)
            for advertiser_id, advertiser in sorted(book.advertisers.items())
            for campaign_id, campaign in advertiser.campaigns.items()
        ]
        bid_change, modifiers = _modifiers(BidLog(editions.database), campaigns)
        pages, feeds = dict(_pages(book)), previous.locations if previous else {}
        locations = {
            owner: _location_feed(catalogs, edition, feeds.get(owner))
            for owner, edition in editions.live("locations", version).items()
        }

        live = catalogs.live(version)
        shelves = Shelves.load(catalogs, live, previous.shelves if previous else None)
        same = previous if previous and previous.shelves is shelves else None
        kinds, titles, texts = (
            (same.kinds, same.blocked_titles, same.texts) if same else (Kinds(shelves), {}, ())
        )
        if (word_lists := {page.blocked_words for page in (*pages.values(), _OPEN_PAGE)}) != titles.keys():
            titles = blocked_titles(shelves, word_lists)
        if not texts and any("search" in campaign.types for _, _, campaign in campaigns):
            texts = index_texts(shelves, previous.texts if previous else ())

        placed = previous.offers if previous else None
        offers = Offers(shelves, kinds.of_product, campaigns, book.advertisers, modifiers, time, placed)
        rules = CampaignRules(
            [(owner, book.advertisers[owner], campaign) for owner, _, campaign in campaigns]
        )
        return cls(
            *(version, bid_change, tables, book, campaigns, modifiers, live, shelves, offers),
            *(locations, rules, pages, kinds, titles, texts),
        )

    def outdated(self, catalogs: Catalogs, time: int) -> bool:
        editions = catalogs.editions
        newest = editions.newest(), BidLog(editions.database).newest()
        return newest != (self.version, self.bid_change) or time >= self.expires

    @property
    def expires(self) -> float:
        """When a sale next moves a product between sets, so that it must be loaded again. Mostly infinity."""
        return self.offers.until

    @property
    def groups(self) -> Sequence[Group]:
        return self.offers.product_groups

    @cached_property
    def advertisers(self) -> frozenset[str]:
        """Those with a catalog or campaigns."""
        return frozenset([*self.book.advertisers, *(shelf.advertiser_id for shelf in self.shelves.all)])

    @cached_property
    def campaign_numbers(self) -> Mapping[tuple[str, str], int]:
        return {(owner, name): number for number, (owner, name, _) in enumerate(self.campaigns)}

    @cached_property
    def group_advertisers(self) -> Hashes:
        return stable_hash(pl.Series([group.advertiser_id for group in self.groups], dtype=pl.String))

    def campaign_number(self, advertiser_id: str, campaign_id: str) -> int:
        if (number := self.campaign_numbers.get((advertiser_id, campaign_id))) is None:
            known = [name for owner, name in self.campaign_numbers if owner == advertiser_id]
            raise DpaError(
                f"{advertiser_id} has no campaign {campaign_id}; it has {', '.join(known) or 'none'}. "
                "Check the names, or load it with `dpa ingest campaigns`."
            )
        return number

    def awaits_modifiers(self, campaign: int) -> bool:
        return self.campaigns[campaign][2].goal == "broad" and not self.modifiers[campaign]

    def row(self, advertiser_id: str, product_id: str) -> int:
        """ABSENT for a product that is not in the catalog."""
        return int(self.shelves.find(keys_of([(advertiser_id, product_id)]))[0])

    def product(self, advertiser_id: str, product_id: str) -> Product | None:
        row = self.row(advertiser_id, product_id)
        return None if row == ABSENT else self.shelves.product(row)

    def rows(self, products: pl.DataFrame) -> Ints:
        """`row` for each `advertiser_id` and `product_id`."""
        return self.shelves.find(product_keys(products["advertiser_id"], products["product_id"]))

    def policy(self, site: str | None, section: str | None) -> PagePolicy:
        """That of the nearest domain at or above the site."""
        for domain in domains_over(site or ""):
            if (domain, None) in self.pages:
                return self.pages.get((domain, section and section.casefold())) or self.pages[domain, None]
        return _OPEN_PAGE

    def describe(self, offers: Ints, columns: Collection[str]) -> pl.DataFrame:
        """Those of the `OFFER_COLUMNS` for each offer, and always its advertiser."""
        schema = {name: pl.String for name in GROUP_COLUMNS if name in ("advertiser_id", *columns)}
        groups = pl.DataFrame([group.columns for group in self.groups], schema)[self.offers.groups[offers]]
        own = [name for name in columns if name not in GROUP_COLUMNS]
        return groups.hstack(self.shelves.columns(*own)[self.offers.products[offers]]) if own else groups


def _parse(editions: Editions, version: int, known: Tables) -> Tables:
    """Only those that changed, as checking a thousand advertisers' filters takes seconds."""
    models: dict[Kind, type[Advertiser | Publisher]] = {"campaigns": Advertiser, "publisher": Publisher}
    return {
        (edition.number, owner): known.get((edition.number, owner)) or model.model_validate(edition.content)
        for kind, model in models.items()
        for owner, edition in editions.live(kind, version).items()
    }


def _modifiers(
    log: BidLog, campaigns: Sequence[tuple[str, str, Campaign]]
) -> tuple[int, list[dict[str, float]]]:
    """After the number of the newest change, which is read first so that none can be missed."""
    newest, in_force = log.newest(), log.in_force()
    return newest, [
        {kind: change.modifier for kind in campaign.types if (change := in_force.get((owner, name, kind)))}
        if campaign.goal == "broad"
        else {}
        for owner, name, campaign in campaigns
    ]


def _pages(book: Book) -> Iterator[tuple[tuple[str | None, str | None], PagePolicy]]:
    for site, publisher in book.publishers.items():
        for section in (None, *publisher.sections):
            yield (site.casefold(), section and section.casefold()), publisher.page(section)


def _location_feed(catalogs: Catalogs, edition: Edition, known: LocationFeed | None) -> LocationFeed:
    if known and known.edition == edition.number:
        return known
    pairs = catalogs.locations(edition).collect()
    locations = stable_hash(pairs["location_id"].str.to_lowercase())
    return LocationFeed(edition.number, locations, product_keys(edition.owner, pairs["product_id"]))
