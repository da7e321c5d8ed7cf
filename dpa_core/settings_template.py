"""The commented `dpa.toml`, written from the settings' own fields."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from typing import get_args, get_origin

from pydantic import BaseModel

from dpa_core.settings import Settings

_INTRODUCTION = """\
# dpa's settings. Each is shown with its default: uncomment a key, and its [table], to change it.
# The environment wins over this file: DPA_MODELS__CONVERSION__TOP_K=500 sets models.conversion.top_k.
"""


def settings_template() -> str:
    """All of it is comment, so that users may append tables, and later defaults reach old workspaces."""
    return "\n".join([_INTRODUCTION, *_table(Settings, ())])


def _table(section: type[BaseModel], path: tuple[str, ...]) -> Iterator[str]:
    """A table that has `examples` is shown as those."""
    tables: list[tuple[tuple[str, ...], list[str], Iterable[str]]] = []
    for name, field in section.model_fields.items():
        notes = [f"## {line}" for line in textwrap.wrap(description_of(section, name), 105)]
        if isinstance(field.default, BaseModel):
            tables.append(
                ((*path, name), notes, field.examples or _table(type(field.default), (*path, name)))
            )
        elif holds_tables(field.annotation):
            each = (*path, name, '"ID"')
            tables.append((each, notes, _table(get_args(field.annotation)[1], each)))
        else:
            value = "..." if field.default is None or field.is_required() else json.dumps(field.default)
            yield from [*notes, f"# {name} = {value}"]
    yield ""
    for inner_path, notes, lines in tables:
        if notes:
            yield from [f"# [{'.'.join(inner_path)}]", *notes]
        yield from lines


def holds_tables(annotation: object) -> bool:
    """Whether it is a table of sections, each under an id of the user's."""
    return get_origin(annotation) is dict and isinstance(get_args(annotation)[1], type(BaseModel))


def description_of(section: type[BaseModel], name: str) -> str:
    """A model that changes only a default keeps the inherited description."""
    fields = (getattr(parent, "model_fields", {}).get(name) for parent in section.__mro__)
    return next((field.description for field in fields if field and field.description), "")
