"""The ad server's routes, and the fields of an ad request and its reply."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import get_args, get_origin

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import BaseModel

from dpa_core.serving.asking import Asked
from dpa_tasks.server import routes
from dpa_tasks.server.access import has_key, needs_key
from dpa_tasks.server.routes.ads import ShownAds
from tools.reference.markdown import table

_INTRODUCTION = """\
[The ad server](../ad-server.md) says how to use these, and where the key is. A running server describes
every field of every route at `/docs` and `/openapi.json`."""

_KEY: dict[object, str] = {needs_key: "Yes", has_key: "For some"}


def paragraphs() -> Iterator[str]:
    modules = (import_module(each.name) for each in iter_modules(routes.__path__, f"{routes.__name__}."))
    routers = [each for module in modules for each in vars(module).values() if isinstance(each, APIRouter)]
    methods: dict[tuple[str, str, str], set[str]] = {}
    for route in (route for router in routers for route in router.routes):
        if isinstance(route, APIRoute) and (route.description or route.include_in_schema):
            key = "".join(_KEY.get(each.call, "") for each in route.dependant.dependencies)
            methods.setdefault((route.path, key, route.description), set()).update(route.methods)
    yield from ["# HTTP routes", _INTRODUCTION]
    yield table(
        ["Route", "Key", "Does"],
        ((f"`{' or '.join(sorted(own))} {path}`", *rest) for (path, *rest), own in sorted(methods.items())),
    )
    yield "## `POST /v1/ads`"
    yield table(["In the request, where all is optional", "Meaning"], _fields(Asked))
    yield table(["In the reply", "Meaning"], _fields(ShownAds))


def _fields(form: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for name, field in form.model_fields.items():
        inner, *_ = get_args(field.annotation) or (None,)
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from _fields(inner, f"{prefix}{name}{'[]' * (get_origin(field.annotation) is list)}.")
        else:
            yield f"`{prefix}{name}`", field.description
