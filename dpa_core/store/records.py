"""Dataclasses in JSON columns."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_json(record: object) -> Any:
    return _adapter(cast(type, type(record))).dump_python(record, mode="json")


def from_json(kind: type[T], value: Any) -> T:
    return cast(T, _adapter(cast(type, kind)).validate_python(value))
