"""`dpa explain`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_tasks.cli.options import AsJson, Home
from dpa_tasks.printing import printable

if TYPE_CHECKING:
    from dpa_core.serving.asking import Asked
    from dpa_core.serving.explanation import Explanation
    from dpa_core.serving.standing import BucketStanding, Standing
    from dpa_tasks.server.runtime import Runtime


def _part(help: str) -> Any:
    return typer.Option(help=help, show_default=False, rich_help_panel="The ad request")


def explain(
    advertiser: Annotated[str | None, typer.Option(help="Only this advertiser.")] = None,
    campaign: Annotated[str | None, typer.Option(help="Only this campaign.")] = None,
    product: Annotated[str | None, typer.Option(help="One product, with the parts of its bid.")] = None,
    request: Annotated[Path | None, _part("A JSON body for /v1/ads. The options below change it.")] = None,
    user: Annotated[str | None, _part("The user's id.")] = None,
    age: Annotated[str | None, _part("Years, or a band.")] = None,
    gender: Annotated[str | None, _part("female or male.")] = None,
    location: Annotated[str | None, _part("The user's location id.")] = None,
    device: Annotated[str | None, _part("Such as phone.")] = None,
    site: Annotated[str | None, _part("The publisher's site.")] = None,
    section: Annotated[str | None, _part("The page's section.")] = None,
    text: Annotated[str | None, _part("The page's words.")] = None,
    bucket: Annotated[str | None, _part("The experiment's bucket. Default: the user's own.")] = None,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Say why a campaign is not delivering or, for an ad request, why a product is or is not shown."""
    who = {"id": user, "age": age, "gender": gender, "location": location, "device": device}
    where = {"site": site, "section": section, "text": text}
    for_request = request or product or bucket or any([*who.values(), *where.values()])
    asked = _asked(request, who, where) if for_request else None
    runtime = _runtime(home)
    if asked:
        explanations = _explanations(runtime, asked, advertiser, campaign, product, bucket)
        answers: list[Any] = explanations
        lines = [line for each in explanations for line in _explanation_lines(each, brief=len(answers) > 1)]
    else:
        answers = runtime.delivery.standings(advertiser, campaign, clock.now())
        lines = [line for each in answers for line in _standing_lines(each)]
    if as_json:
        print(json.dumps(list(map(asdict, answers)), indent=2))
    else:
        lines = lines or ["There are no campaigns. Load some with `dpa ingest campaigns`."]
        print("\n".join(map(printable, lines)))


def _runtime(home: Path | None) -> "Runtime":
    """What the ad server would serve from, whether or not it runs."""
    from dpa_core.workspace import Workspace
    from dpa_tasks.server.keeper import Keeper
    from dpa_tasks.server.runtime import Runtime

    workspace = Workspace.open(home)
    keeper = Keeper(workspace)
    try:
        keeper.copy_champions()
    except DpaError as error:
        print(f"dpa: {error} This uses the ad server's local copy.", file=sys.stderr)
    keeper.follow_events()
    runtime = Runtime(workspace)
    if runtime.delivery.awaited:
        print("dpa: The experiment is not running, as a bucket's model is missing.", file=sys.stderr)
    return runtime


def _asked(path: Path | None, user: dict[str, str | None], page: dict[str, str | None]) -> "Asked":
    from pydantic import ValidationError

    from dpa_core.section import describe_mistakes
    from dpa_core.serving.asking import Asked

    try:
        body = Asked.model_validate_json(path.read_text(encoding="utf-8-sig") if path else "{}").model_dump()
        for key, given in (("user", user), ("page", page)):
            body[key] = (body[key] or {}) | {name: value for name, value in given.items() if value}
        return Asked.model_validate(body)
    except (OSError, UnicodeError) as error:
        raise DpaError(f"{path} cannot be read as UTF-8 text: {error}.") from error
    except ValidationError as error:
        raise DpaError(f"In {path or 'the request'}, {describe_mistakes(error)}.") from error


def _explanations(
    runtime: "Runtime",
    asked: "Asked",
    advertiser: str | None,
    campaign: str | None,
    product: str | None,
    bucket: str | None,
) -> list["Explanation"]:
    delivery, request = runtime.delivery, asked.request(clock.now(), runtime.own_columns)
    inventory = delivery.engine.inventory
    owners = (
        [advertiser]
        if advertiser
        else [
            name
            for name, own in sorted(inventory.book.advertisers.items())
            if campaign in (None, *own.campaigns) and (product is None or inventory.product(name, product))
        ]
    )
    if not owners and (product or campaign):
        raise DpaError(
            f"No advertiser with campaigns has {product or campaign}. Check it, or give --advertiser."
        )
    chosen = delivery.bucket(request, bucket)
    return [delivery.explain(request, owner, product, campaign, chosen) for owner in owners]


def _explanation_lines(explanation: "Explanation", brief: bool) -> Iterator[str]:
    from dpa_core.serving.reasons import amount

    yield explanation.summary
    for each in () if brief else explanation.outcomes:
        yield f"  {each.product_id} by {each.dpa_type}, in {each.campaign_id}/{each.product_group_id}"
        yield f"    {each.stage}: {each.reason}"
        own = {"pctr": each.pctr, "bid_micros": each.bid_micros, "group_bid_micros": each.group_bid_micros}
        parts = {**own, "floor_micros": each.floor_micros, **each.figures}
        yield "    " + ", ".join(
            f"{name.removesuffix('_micros').replace('_', ' ')} "
            + (
                amount(int(value))
                if name.endswith("_micros")
                else f"{value:.3g}"
                if isinstance(value, float)
                else str(value)
            )
            for name, value in parts.items()
            if value is not None
        )


def _standing_lines(standing: "Standing") -> Iterator[str]:
    from dpa_core.serving.reasons import amount

    def of(billed: int, budget: int | None) -> str:
        return amount(billed) + ("" if budget is None else f" of {amount(budget)}")

    def billed(account: "Standing | BucketStanding") -> str:
        spend, budget = account.spend, account.budget
        today, total = (
            of(spend.today_micros, budget.daily_micros),
            of(spend.total_micros, budget.total_micros),
        )
        return f"{today} today, and {total} in all."

    yield standing.summary
    yield f"  Billed {billed(standing)}"
    for each in standing.buckets:
        yield f"    {f'Bucket {each.bucket}' if each.bucket else 'The rest'}: {billed(each)}"
