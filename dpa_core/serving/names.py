"""Names that cover others: a domain its subdomains, and "mobile" phones and tablets."""

from dpa_core.features.devices import is_mobile


def domains_over(site: str) -> list[str]:
    """Itself first, in lower case: `m.news.example`, `news.example`, `example`."""
    labels = site.casefold().split(".")
    return [".".join(labels[first:]) for first in range(len(labels))]


def names_over(column: str, value: str) -> list[str]:
    """Those that a campaign may list to mean a request's value."""
    if column == "site":
        return domains_over(value)
    name = value.casefold()
    return [name, "mobile"] if column == "device" and is_mobile(name) else [name]
