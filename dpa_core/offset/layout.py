"""Where each number sits in a row, and which entries of two user features meet.

A user value's row is its scalar weight, its solo entries, then one slice for each other user feature.
A product value's row is its scalar weight, then one entry for each entry of the user vector. A
similarity row is a scalar weight alone. The others are padded with zeros to whole lanes.
"""

from enum import IntEnum
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpa_core.offset.lanes import LANES, SLICE
from dpa_core.offset.settings import FeatureSet, OffsetSettings

MEETING = np.dtype([(name, np.uint32) for name in ("entry", "left", "right", "mask")])
"""A few entries of the user vector, from `entry` on, are the products of those from `left` and `right` on.

The factors are positions in the user features' rows laid end to end. A row of ones follows the last of
them, to be the other factor of solo entries. `mask` has a bit for each entry.
"""


class Side(IntEnum):
    USER = 0
    PRODUCT = 1
    SIMILARITY = 2


class Layout(NamedTuple):
    """Sizes are data to the kernel, so one compiled kernel serves every model."""

    user_features: int
    product_features: int
    solo_size: int
    user_length: int
    """1 + d: the numbers in use in a user value's row."""
    product_length: int
    """1 + D."""
    meetings: NDArray[Any]

    def width(self, side: Side) -> int:
        return (_padded(self.user_length), _padded(self.product_length), 1)[side]

    def spreads(self, side: Side, settings: OffsetSettings) -> NDArray[np.float32]:
        """The standard deviation of each entry of a new row. Scalar weights start at zero."""
        spreads = np.zeros(self.width(side), np.float32)
        if side is Side.USER:
            spreads[1 : self.user_length] = settings.pair_spread
            spreads[1 : 1 + self.solo_size] = settings.solo_spread
        elif side is Side.PRODUCT:
            spreads[1 : self.product_length] = settings.product_spread
        return spreads


def lay_out(features: FeatureSet, pair_size: int, solo_size: int) -> Layout:
    """The user vector is a constant 1, each feature's solo entries, then each pair's entries."""
    count = len(features.user)
    user_length = 1 + solo_size + max(count - 1, 0) * pair_size
    width = _padded(user_length)

    def slice_for(feature: int, partner: int) -> int:
        return feature * width + 1 + solo_size + (partner - (partner > feature)) * pair_size

    solos = [(feature * width + 1, count * width, solo_size) for feature in range(count)]
    pairs = [(slice_for(a, b), slice_for(b, a), pair_size) for a, b in combinations(range(count), 2)]
    meetings, entry = [], 1
    for left, right, size in solos + pairs:
        meetings += [
            (entry + at, left + at, right + at, 2 ** min(size - at, SLICE) - 1)
            for at in range(0, size, SLICE)
        ]
        entry += size
    return Layout(
        user_features=count,
        product_features=len(features.product),
        solo_size=solo_size,
        user_length=user_length,
        product_length=entry,
        meetings=np.array(meetings, MEETING),
    )


def _padded(length: int) -> int:
    return -(-length // LANES) * LANES
