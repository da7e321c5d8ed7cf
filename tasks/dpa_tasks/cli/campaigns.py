"""`dpa campaigns`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_tasks.cli.options import AsJson, Home

if TYPE_CHECKING:
    from dpa_core.campaigns.advertisers import Advertiser, Campaign
    from dpa_core.campaigns.census import Census
    from dpa_core.campaigns.publishers import Publisher


def campaigns(
    advertiser: Annotated[str | None, typer.Option(help="Only this advertiser.")] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """List product sets, campaigns and groups with their numbers of products, and publishers' floors."""
    from dpa_core.campaigns.book import Book
    from dpa_core.campaigns.census import take_census
    from dpa_core.workspace import Workspace

    workspace, now = Workspace.open(home), clock.now()
    book, catalogs = Book.read(workspace.editions), workspace.catalogs
    if advertiser is not None:
        if advertiser not in book.advertisers:
            raise DpaError(f"No campaigns file has named the advertiser {advertiser!r}.")
        book = Book({advertiser: book.advertisers[advertiser]}, {})
    censuses = {
        owner: take_census(catalogs.products(edition), book.advertisers[owner], now)
        for owner, edition in catalogs.live().items()
        if owner in book.advertisers
    }
    advertisers, publishers = sorted(book.advertisers.items()), sorted(book.publishers.items())
    if as_json:
        listed = {
            "advertisers": {owner: _as_json(own, censuses.get(owner), now) for owner, own in advertisers},
            "publishers": {site: own.model_dump(mode="json", exclude_unset=True) for site, own in publishers},
        }
        print(json.dumps(listed, indent=2))
        return
    lines = [line for owner, own in advertisers for line in _lines(owner, own, censuses.get(owner), now)]
    lines += [_floors(site, publisher) for site, publisher in publishers]
    print("\n".join(lines) or "There are no campaigns. Load some with `dpa ingest campaigns FILE`.")


def _lines(owner: str, advertiser: "Advertiser", census: "Census | None", now: int) -> Iterator[str]:
    yield f"advertiser {owner}" + ("" if census else " (no catalog)")
    for name in advertiser.product_sets:
        yield f"  set {name}" + (f": {census.product_sets[name]}" if census else "")
    for name, campaign in advertiser.campaigns.items():
        yield f"  campaign {name} ({campaign.state(now)}): {'; '.join(_terms(campaign))}"
        for group_name, group in campaign.product_groups.items():
            held = f"; {census.product_groups[group_name]}" if census else ""
            bid = f"bid {group.bid:f}" if group.bid else "no bid of its own"
            yield f"    group {group_name}: {bid}{held}"
    for warning in census.warnings() if census else ():
        yield f"  Warning: {warning}"


def _terms(campaign: "Campaign") -> Iterator[str]:
    yield ", ".join(campaign.types)
    for word, moment in (("from", campaign.start), ("until", campaign.end)):
        if moment:
            yield f"{word} {clock.iso(clock.to_micros(moment))}"
    for key in ("daily_budget", "total_budget", "target_cpa", "audience_share"):
        if value := getattr(campaign, key):
            yield f"{key} {value}"


def _floors(site: str, publisher: "Publisher") -> str:
    sections = (f"; {name} {publisher.page(name).floor_price:f}" for name in publisher.sections)
    return f"publisher {site}: floor_price {publisher.floor_price:f}{''.join(sections)}"


def _as_json(advertiser: "Advertiser", census: "Census | None", now: int) -> dict[str, object]:
    """With no catalog, the counts are null."""
    listed = advertiser.model_dump(mode="json")
    counts = asdict(census) if census else {"product_sets": {}, "product_groups": {}}
    unknown = {"products": None, "servable": None}
    for name, product_set in listed["product_sets"].items():
        product_set |= counts["product_sets"].get(name, unknown)
    for name, campaign in advertiser.campaigns.items():
        listed["campaigns"][name] |= {"dpa_types": campaign.types, "state": campaign.state(now)}
        for group_name, group in listed["campaigns"][name]["product_groups"].items():
            group |= counts["product_groups"].get(group_name, unknown)
    return listed | {"warnings": list(census.warnings()) if census else []}
