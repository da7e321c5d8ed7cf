"""Reading the next chunk of a stream while this one is worked on."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The same items and errors, each made on a second thread while the one before it is in use.

    The first, which may read a month of history, is made on the caller's thread, where it can be interrupted.
    Closing the generator ends the second thread.
    """
    item = next(items, None)
    with ThreadPoolExecutor(1, "dpa-read-ahead") as reader:
        while item is not None:
            upcoming = reader.submit(next, items, None)
            yield item
            item = upcoming.result()
