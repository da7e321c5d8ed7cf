"""Reading the campaigns file."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from dpa_core.campaigns.advertisers import Advertiser, Name
from dpa_core.campaigns.book import Book
from dpa_core.campaigns.publishers import Publisher
from dpa_core.errors import DpaError
from dpa_core.section import Section
from dpa_core.text import one_text

MAX_BYTES = 8 * 2**20
_MAX_KEY_PARTS = 100
"""The parser's time grows with the square of their number."""
_LONG_KEY = re.compile(
    rf"""^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{_MAX_KEY_PARTS}}}""", re.M
)
_BARE_KEY = re.compile("[A-Za-z0-9_-]+")
_MISTAKES_SHOWN = 50


class _File(Section):
    advertisers: dict[Name, Advertiser] = Field(default_factory=dict)
    publishers: dict[Name, Publisher] = Field(default_factory=dict)


def read_book(path: Path) -> Book:
    """Refuses a file with mistakes, naming the key of each."""
    written = _read_toml(path)
    _add_default_groups(written)
    mistakes = list(_early_mistakes(written))
    try:
        file = _File.model_validate(written)
    except ValidationError as error:
        mistakes += map(_describe, error.errors())
    if mistakes:
        more = [f"and {len(mistakes) - _MISTAKES_SHOWN:,} more"] if len(mistakes) > _MISTAKES_SHOWN else []
        raise DpaError("\n  ".join([f"{path} was not loaded:", *mistakes[:_MISTAKES_SHOWN], *more]))
    if not (file.advertisers or file.publishers):
        raise DpaError(f'{path} has no [advertisers.ID] or [publishers."site"] table.')
    return Book(file.advertisers, file.publishers)


def dotted(key: Sequence[str | int]) -> str:
    """As TOML spells it."""
    return ".".join(
        part if _BARE_KEY.fullmatch(part) else json.dumps(part, ensure_ascii=not part.isprintable())
        for part in map(str, key)
    )


def _read_toml(path: Path) -> object:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DpaError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Split it by advertiser.")
        text = path.read_text(encoding="utf-8-sig")
        if _LONG_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except OSError as error:
        raise DpaError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise DpaError(f"{path} is not TOML in UTF-8: {error}") from error
    except RecursionError:
        raise DpaError(f"{path} is nested too deeply to be a campaigns file.") from None


def _add_default_groups(file: object) -> None:
    """A broad campaign with no groups has one of its own name, which holds every product."""
    for advertiser in _tables(file, "advertisers").values():
        for name, campaign in _tables(advertiser, "campaigns").items():
            if campaign.get("goal") == "broad":
                campaign.setdefault("product_groups", {name: {}})


def _early_mistakes(file: object) -> Iterator[str]:
    """Read from the file as written, so that they are reported along with any other mistakes."""
    for owner, advertiser in _tables(file, "advertisers").items():
        sets, campaign_of = list(_tables(advertiser, "product_sets")), dict[str, str]()
        for campaign, its in _tables(advertiser, "campaigns").items():
            if its.get("goal") == "broad" and (one_text(owner), one_text(campaign)) != (owner, campaign):
                key = dotted(["advertisers", owner, "campaigns", campaign])
                logged = f"{one_text(owner)}/{one_text(campaign)}"
                yield f"{key}: its clicks would be stored under {logged}, and not be measured; rename it"
            for name, group in _tables(its, "product_groups").items():
                key = dotted(("advertisers", owner, "campaigns", campaign, "product_groups", name))
                if campaign_of.setdefault(name, campaign) != campaign:
                    other = dotted([campaign_of[name]])
                    yield f"{key}: the campaign {other} has a group of this name too; rename one"
                if "bid" not in group and its.get("goal") != "broad":
                    yield f"{key}.bid: give the most that a click may cost"
                if isinstance(named := group.get("product_set"), str) and named not in sets:
                    yield f"{key}.product_set: unknown set {named!r}; the advertiser's are {sets}"


def _tables(parent: object, key: str) -> dict[str, dict[str, object]]:
    children = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(children, dict):
        return {}
    return {name: child for name, child in children.items() if isinstance(child, dict)}


def _describe(mistake: ErrorDetails) -> str:
    key = [part for part in mistake["loc"] if part != "[key]"]
    message = mistake["msg"].removeprefix("Value error, ")
    if mistake["type"] == "extra_forbidden":
        message = "unknown key; check its spelling and its table"
        if key[0] == "publishers" and isinstance(mistake["input"], dict):
            message += ' (a site with dots goes in quotes: [publishers."news.example"])'
    elif mistake["type"] == "tuple_type":
        message = "give a list, in square brackets"
    elif mistake["type"] in ("dict_type", "model_type"):
        message = f"give a table, as [{dotted(key)}{'.NAME' if mistake['type'] == 'dict_type' else ''}]"
    return f"{dotted(key)}: {message}"
