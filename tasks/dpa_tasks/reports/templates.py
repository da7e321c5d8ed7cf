"""The pages in `views/`. Everything that they are given is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined

_VIEWS = Environment(
    loader=PackageLoader(__package__ or "", "views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(view: str, **values: object) -> str:
    return _VIEWS.get_template(f"{view}.html").render(values)
