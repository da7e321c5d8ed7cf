"""The kinds of event, and the fields that each one has."""

from dataclasses import dataclass

from dpa_core.errors import DpaError

ACTIONS = ("view", "add_to_cart", "purchase")

CONTEXT = (
    *("user_id", "age", "gender", "device", "site", "page_section", "query", "request_id", "slot"),
    *("campaign_id", "product_set_id", "product_group_id", "dpa_type", "experiment_id", "bucket"),
)

PRODUCT = ("advertiser_id", "product_id")

NO_PRODUCT = "(not set)"
"""The `product_id` of a purchase that names no item. It is attributed, but is no product."""

PAYLOAD_KINDS = ("pixel", "searches")
"""What Meta's and GA4's payloads give."""

PAYLOAD_DIGEST = "payload_digest"
"""A column that ties together the items of one event of a payload."""


@dataclass(frozen=True)
class Kind:
    """Every event needs a timestamp, and its `product` unless it has a `pointer` to an event that has it."""

    name: str
    optional: tuple[str, ...]
    pointer: str | None = None
    also_required: tuple[str, ...] = ()
    product: tuple[str, ...] = PRODUCT

    @property
    def fields(self) -> tuple[str, ...]:
        pointer = (self.pointer,) if self.pointer else ()
        return ("timestamp", "event_id", *pointer, *self.product, *self.also_required, *self.optional)

    def required(self, columns: set[str]) -> tuple[str, ...]:
        """The columns that a file must have, given those that it has."""
        return ("timestamp", *(() if self.pointer in columns else self.product), *self.also_required)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("impressions", optional=("clicked", "cost")),
        Kind("clicks", optional=("cost", "converted_at", "value"), pointer="impression_id"),
        Kind("conversions", optional=("value", "order_id"), pointer="click_id"),
        Kind("pixel", optional=("order_id", "value"), also_required=("action",)),
        Kind("searches", optional=("advertiser_id",), also_required=("user_id", "query"), product=()),
        Kind("requests", optional=(), product=()),
    )
}

FIELDS = frozenset(CONTEXT).union(*(kind.fields for kind in KINDS.values()))


def find_kind(name: str) -> Kind:
    if name not in KINDS:
        raise DpaError(f"{name!r} is not a kind of event. Use one of: {', '.join(KINDS)}.")
    return KINDS[name]
