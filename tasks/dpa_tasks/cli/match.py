"""`dpa match`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from dpa_tasks.cli.options import AsJson, Home
from dpa_tasks.printing import printable

if TYPE_CHECKING:
    from dpa_core.catalog.matching import Match


def match(
    advertiser: Annotated[str | None, typer.Option(help="Only this advertiser.")] = None,
    days: Annotated[int, typer.Option(min=1, help="Look at this many days, up to the newest event.")] = 7,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Show how many pixel events name a product of the catalog, and what would mend a low rate."""
    from dpa_core.catalog.matching import measure_matches
    from dpa_core.workspace import Workspace

    workspace = Workspace.open(home)
    rules = workspace.settings.advertisers
    matches = measure_matches(workspace.events, workspace.catalogs, rules, days, advertiser)
    if as_json:
        print(json.dumps({"advertisers": list(map(asdict, matches))}, indent=2))
    elif matches:
        print("\n".join(line for each in matches for line in _lines(each)))
    else:
        whose = f" of {advertiser!r}" if advertiser else ""
        print(f"There are no pixel events{whose} in the last {days} days of data.")


def _lines(match: "Match") -> Iterator[str]:
    name = printable(match.advertiser)
    if match.rate is None:
        yield f"{name}: {match.events:,} pixel events, and no catalog."
        return
    yield f"{name}: {match.rate:.1%} of {match.events:,} pixel events match its catalog."
    if match.unmatched:
        yield f"  Commonest ids that do not: {', '.join(map(repr, match.unmatched))}"
    if match.cause:
        yield f"  Likely cause: {match.cause}."
        yield f"  {match.remedy}."
    if match.setting:
        yield from ["", *(f"    {line}" for line in match.setting.splitlines()), ""]
