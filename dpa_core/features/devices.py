"""Which devices are mobile, for the feature `slot_device` and for campaigns' targeting alike."""

import re

import polars as pl

_MOBILE = "(?i)mobile|phone|tablet|ipad|android|ios"
_BUT_NOT = "(?i)tv|kiosk"  # an Android TV; and "kiosk" has "ios" in it


def are_mobile(devices: pl.Expr) -> pl.Expr:
    return devices.str.contains(_MOBILE) & ~devices.str.contains(_BUT_NOT)


def is_mobile(device: str) -> bool:
    return bool(re.search(_MOBILE, device)) and not re.search(_BUT_NOT, device)
