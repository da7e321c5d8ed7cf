"""`dpa.toml`, from the settings' own fields."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dpa_core.settings import Settings
from dpa_core.settings_template import description_of, holds_tables
from tools.reference.markdown import code, table

_INTRODUCTION = """\
These are the keys of `dpa.toml`. Give only those that differ from the default; an unknown key is an
error. The environment wins over the file: `DPA_MODELS__CONVERSION__TOP_K=500` sets `top_k` in
`[models.conversion]`, and a list is given as JSON. [Campaigns](../campaigns.md#keys) and
[mappings](../events.md#mapping-files) have files of their own."""

_OF_SEVERAL_MODELS = re.compile(r"models\.(\w+)\.(offset|validation|gate)")
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}

Row = tuple[str, str, str, str]
"""A key, its default, its bounds and its meaning."""


def paragraphs() -> Iterator[str]:
    yield from ["# Settings", _INTRODUCTION]
    alike: dict[str, dict[str, tuple[str, list[Row]]]] = defaultdict(dict)
    for name, purpose, rows in _tables(Settings, "", "", set()):
        shared = _OF_SEVERAL_MODELS.fullmatch(name)
        alike[f"models.MODEL.{shared[2]}" if shared else name][shared[1] if shared else ""] = purpose, rows
    for name, by_model in alike.items():
        purposes, tables = zip(*by_model.values(), strict=True)
        if name and any(tables):
            yield f"## `[{name}]`"
            yield purposes[0] + (f" MODEL is one of {code(by_model)}." if len(by_model) > 1 else "")
        yield table(["Key", "Default", "Range", "Meaning"], _merged(dict(zip(by_model, tables, strict=True))))


def _tables(
    section: type[BaseModel], name: str, purpose: str, shown: set[type]
) -> Iterator[tuple[str, str, list[Row]]]:
    rows: list[Row] = []
    inner = []
    for key, field in section.model_fields.items():
        path, meaning = f"{name}.{key}".lstrip("."), description_of(section, key)
        if holds_tables(field.annotation):
            inner.append((get_args(field.annotation)[1], f"{path}.ID", meaning))
        elif not isinstance(field.default, BaseModel):
            rows.append((f"`{key}`", _default(field), _bounds(field), meaning))
        elif type(field.default) in shown and not _OF_SEVERAL_MODELS.fullmatch(path):
            rows.append((f"`{key}`", "", "", meaning))
        else:
            inner.append((type(field.default), path, meaning))
    shown.add(section)
    yield name, purpose, rows
    for each in inner:
        yield from _tables(*each, shown)


def _merged(by_model: dict[str, list[Row]]) -> Iterator[Row]:
    """One row for a key that several models have, with the default of each where they differ."""
    keys: dict[tuple[str, str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for model, rows in by_model.items():
        for key, default, bounds, meaning in rows:
            keys[key, bounds, meaning][default].append(model)
    for (key, bounds, meaning), defaults in keys.items():
        each = (
            value if len(models) == len(by_model) else f"{value} ({', '.join(models)})"
            for value, models in defaults.items()
        )
        yield key, "; ".join(each), bounds, meaning


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    return "" if field.default is None else f"`{json.dumps(field.default)}`"


def _bounds(field: FieldInfo) -> str:
    return ", ".join(
        f"{sign} {bound}"
        for name, sign in _BOUNDS.items()
        for rule in field.metadata
        if (bound := getattr(rule, name, None)) is not None
    )
