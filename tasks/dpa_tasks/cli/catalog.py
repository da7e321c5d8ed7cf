"""`dpa catalog ...`"""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from dpa_core.clock import iso
from dpa_core.errors import DpaError
from dpa_tasks.cli.options import AsJson, Home
from dpa_tasks.printing import printable

if TYPE_CHECKING:
    from dpa_core.store.editions import Edition, Kind
    from dpa_core.workspace import Workspace

catalog = typer.Typer(no_args_is_help=True, help="Inspect and undo catalogs, locations and campaigns.")


class Supplied(StrEnum):
    CATALOG = "catalog"
    LOCATIONS = "locations"
    CAMPAIGNS = "campaigns"
    PUBLISHER = "publisher"


_KINDS: dict[str, "Kind"] = {kind: kind for kind in ("catalog", "locations", "campaigns", "publisher")}

Advertiser = Annotated[str, typer.Argument(help="The advertiser's id.", show_default=False)]


@catalog.command("list")
def list_live(as_json: AsJson = False, home: Home = None) -> None:
    """List the version in force of each catalog, location feed, campaigns file and publisher."""
    from dpa_core.workspace import Workspace

    editions = Workspace.open(home).editions
    live = [edition for kind in _KINDS.values() for _, edition in sorted(editions.live(kind).items())]
    _print_table("live", [_entry(edition) for edition in live], as_json)


@catalog.command()
def history(
    owner: Annotated[str | None, typer.Argument(help="An advertiser or a site. Default: all.")] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """List every update, oldest first."""
    from dpa_core.workspace import Workspace

    editions = Workspace.open(home).editions
    found = [edition for kind in _KINDS.values() for edition in editions.history(kind, owner)]
    undone_by = {edition.undoes: edition.number for edition in found}
    entries = [
        _entry(edition)
        | {name: edition.changes.get(name) for name in ("added", "changed", "removed", "rejected")}
        | {"undone_by": undone_by.get(edition.number)}
        for edition in sorted(found, key=lambda edition: edition.number)
    ]
    _print_table("history", entries, as_json)


@catalog.command()
def undo(
    owner: Annotated[str, typer.Argument(help="An advertiser or, for a publisher, its site.")],
    kind: Annotated[Supplied, typer.Option(help="What to undo.")] = Supplied.CATALOG,
    home: Home = None,
) -> None:
    """Withdraw the newest update. Each undo goes one further back."""
    from dpa_core.catalog import history
    from dpa_core.workspace import Workspace

    edition = history.undo(Workspace.open(home).catalogs, _KINDS[kind], owner)
    now = "is as it was before" if edition.content else "is gone, as that was the first"
    print(f"Undid version {edition.undoes}. {owner}'s {kind} {now} (version {edition.number}).")


@catalog.command()
def show(
    advertiser: Advertiser,
    product: Annotated[str | None, typer.Argument(help="A product's id, SKU or item group.")] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Show how many products can be served and why the others cannot, or one product in full."""
    import polars as pl

    from dpa_core.catalog.completing import each_reason
    from dpa_core.catalog.export import as_table
    from dpa_core.catalog.products import can_be_served
    from dpa_core.workspace import Workspace

    workspace = Workspace.open(home)
    products = workspace.catalogs.products(_live(workspace, "catalog", advertiser))
    if product is not None:
        named = products.filter(pl.any_horizontal(pl.col("product_id", "sku", "item_group_id") == product))
        rows = as_table(named.sort("product_id"), advertiser).collect(engine="streaming").to_dicts()
        if not rows:
            raise DpaError(f"{advertiser}'s catalog has no id, SKU or item group {product!r}.")
        print(json.dumps({"products": rows}, indent=2) if as_json else "\n\n".join(map(_fields, rows)))
        return
    groups = products.group_by("unservable", servable=can_be_served()).len().collect(engine="streaming")
    total, servable = groups["len"].sum(), groups.filter("servable")["len"].sum()
    whys = groups.filter(~pl.col("servable")).select(pl.col("unservable").fill_null("is out of stock"), "len")
    reasons = each_reason(Counter(dict(whys.iter_rows())))
    if as_json:
        print(json.dumps({"products": total, "servable": servable, "reasons": reasons}, indent=2))
        return
    print(f"{advertiser}: {servable:,} of {total:,} products can be served.")
    for reason, count in reasons.items():
        print(printable(f"  {count:,} cannot: the product {reason}."))


@catalog.command()
def export(
    advertiser: Advertiser,
    unservable: Annotated[bool, typer.Option("--unservable", help="Only those that lack something.")] = False,
    locations: Annotated[bool, typer.Option("--locations", help="The location feed instead.")] = False,
    home: Home = None,
) -> None:
    """Write the products as CSV to standard output, in the columns that ingest reads."""
    import polars as pl

    from dpa_core.catalog.export import as_table, write_csv
    from dpa_core.workspace import Workspace

    if locations and unservable:
        raise typer.BadParameter("--unservable is for products, not --locations.")
    workspace = Workspace.open(home)
    if locations:
        rows = workspace.catalogs.locations(_live(workspace, "locations", advertiser))
    else:
        rows = workspace.catalogs.products(_live(workspace, "catalog", advertiser))
    if unservable:
        rows = rows.filter(pl.col("unservable").is_not_null())
    write_csv(as_table(rows, advertiser), sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _live(workspace: "Workspace", kind: "Kind", advertiser: str) -> "Edition":
    if (edition := workspace.editions.live(kind).get(advertiser)) is None:
        raise DpaError(f"{advertiser} has no {kind}. `dpa catalog list` shows who has.")
    return edition


def _entry(edition: "Edition") -> dict[str, object]:
    sizes = (edition.content or {}) if edition.kind in ("catalog", "locations") else {}
    return {
        "version": edition.number,
        "kind": edition.kind,
        "owner": edition.owner,
        "loaded_at": iso(edition.created_at),
        "source": edition.source,
        "rows": sizes.get("rows"),
        "unservable": sizes.get("unservable") if edition.kind == "catalog" else None,
    }


def _print_table(name: str, entries: Sequence[Mapping[str, object]], as_json: bool) -> None:
    if as_json or not entries:
        print(json.dumps({name: entries}, indent=2) if as_json else "Nothing has been loaded.")
        return
    lines = [[column.replace("_", " ") for column in entries[0]]]
    lines += [["-" if cell is None else printable(str(cell)) for cell in entry.values()] for entry in entries]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _fields(product: Mapping[str, object]) -> str:
    width = max(map(len, product))
    return "\n".join(
        f"{name:{width}}  {printable(str(cell))}" for name, cell in product.items() if cell is not None
    )
