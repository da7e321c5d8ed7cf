"""Work on the items of a stream, on two threads beside the one that makes them."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_THREADS = 2
"""Each holds an item, so this bounds memory too."""


def side_by_side(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """The results in order. No thread outlives the call, even if it fails."""
    futures: list[Future[_Result]] = []
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            if len(futures) >= _THREADS:
                futures[-_THREADS].result()
            futures.append(pool.submit(work, item))
    return [future.result() for future in futures]
