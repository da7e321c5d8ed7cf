"""What each bucket may spend now, of each campaign's budget."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured as as_table
from numpy.lib.recfunctions import unstructured_to_structured as as_records
from numpy.typing import NDArray

from dpa_core.serving.buckets import EVERYONE, Bucket
from dpa_core.serving.state.pacing import UNLIMITED, Pacer, loses_on_exchanges
from dpa_core.serving.state.spend import SPEND, Budget, Spends


class Allowance(NamedTuple):
    """Of one bucket, or of `EVERYONE`. Each array has a place for each campaign."""

    micros: NDArray[np.int64]
    """The most that one more click may cost."""
    losing: NDArray[np.bool_]
    """Whether it must stay off the exchanges."""
    spends: Spends
    projected: Spends
    """The campaigns' spend, had all users been served as this bucket's were. Pacing goes by this."""


def allow(
    spends: Mapping[Bucket, Spends], buckets: Sequence[Bucket], pacer: Pacer, loss_limit_micros: int, now: int
) -> dict[Bucket, Allowance]:
    """`buckets` are all those of one split. What one of them spends changes nothing for another."""
    outside = as_table(spends[EVERYONE]) - sum(as_table(spends[bucket]) for bucket in buckets)
    left = pacer.left(spends[EVERYONE])

    def allowance(bucket: Bucket) -> Allowance:
        own = spends[bucket]
        projected = (
            own if bucket == EVERYONE else as_records(outside + _rounded(as_table(own) / bucket.share), SPEND)
        )
        micros = np.minimum(_rounded(pacer.allowances(projected, now) * bucket.share), np.maximum(left, 0))
        return Allowance(micros, loses_on_exchanges(projected, loss_limit_micros), own, projected)

    return {bucket: allowance(bucket) for bucket in spends}


def allow_unchecked(pacer: Pacer) -> Allowance:
    """While spend cannot be read, only campaigns with no budget may bid, and none on an exchange."""
    unlimited = np.array([budget == Budget(None, None) for budget in pacer.budgets], bool)
    nothing = np.zeros(len(unlimited), SPEND)
    return Allowance(np.where(unlimited, UNLIMITED, 0), np.ones_like(unlimited), nothing, nothing)


def _rounded(micros: NDArray[np.floating]) -> NDArray[np.int64]:
    return np.asarray(np.rint(micros), np.int64)
