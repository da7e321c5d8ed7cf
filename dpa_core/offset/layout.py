"""Where each number sits in a row, and which entries of two user features meet.

A user value's row is its scalar weight, its solo entries, then one slice for each other user feature.
A product value's row is its scalar weight, then one entry for each entry of the user vector. A
similarity row is a scalar weight alone. Rows are padded with zeros to whole lanes.
"""

from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpa_core.offset.lanes import LANES
from dpa_core.offset.settings import FeatureSet, OffsetSettings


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
    left: NDArray[np.uint32]
    right: NDArray[np.uint32]
    """The two factors of each pair entry, as positions in the user features' rows laid end to end."""

    def width(self, side: Side) -> int:
        return _padded((self.user_length, self.product_length, 1)[side])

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

    def factors(feature: int, partner: int) -> range:
        place = partner - (partner > feature)
        start = feature * _padded(user_length) + 1 + solo_size + place * pair_size
        return range(start, start + pair_size)

    pairs = list(combinations(range(count), 2))
    return Layout(
        user_features=count,
        product_features=len(features.product),
        solo_size=solo_size,
        user_length=user_length,
        product_length=1 + count * solo_size + len(pairs) * pair_size,
        left=np.array([at for first, second in pairs for at in factors(first, second)], np.uint32),
        right=np.array([at for first, second in pairs for at in factors(second, first)], np.uint32),
    )


def _padded(length: int) -> int:
    return -(-length // LANES) * LANES
