"""A column of text as Polars holds it, so that compiled loops read it with no copy.

This is Arrow's view layout. A cell has 16 bytes: its length in 4, and then the text, padded with zeros. A
text of more than 12 bytes has its first 4 there, and then a buffer's number and a place in that buffer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import numpy as np
import polars as pl
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

VIEW_BYTES, SHORT_BYTES = 16, 12

Words = NDArray[np.uint64]
Addresses = NDArray[np.int64]
Bytes = NDArray[np.uint8]
_Function = TypeVar("_Function", bound=Callable[..., object])


def inlined(function: _Function) -> _Function:
    """Compiles what a loop calls on each cell. It counts no references, as that would be most of its cost."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False}
    return cast(_Function, njit(**options)(function))


@dataclass(frozen=True)
class Views:
    words: Words
    """Two for each cell."""
    buffers: Addresses
    owner: object
    """Keeps the buffers alive."""

    @classmethod
    def of(cls, text: pl.Series) -> Self:
        """Null is the empty text."""
        if text.dtype != pl.String:
            text = text.cast(pl.String)
        array = text.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
        validity, views, *buffers = array.buffers()
        words = np.frombuffer(views, np.uint64, 2 * len(array), VIEW_BYTES * array.offset)
        if array.null_count:
            words = _without_nulls(words, np.frombuffer(validity, np.uint8), array.offset)
        words.flags.writeable = False
        return cls(words, np.array([buffer.address for buffer in buffers], np.int64), array)

    @property
    def lengths(self) -> NDArray[np.uint32]:
        """In bytes."""
        return self.words.view(np.uint32)[::4]

    def from_end(self, place: int) -> Bytes:
        """Each cell's byte so many places from its end, counted from 1. Zero if it is shorter."""
        return _from_end(self.words, self.buffers, place)


@inlined
def length_of(words: Words, row: int) -> int:
    return int(np.int64(words[2 * row] & np.uint64(0xFFFFFFFF)))


@inlined
def bytes_of(words: Words, buffers: Addresses, row: int) -> Bytes:
    """A bare pointer, which does not know the cell's length."""
    address = np.int64(words.ctypes.data) + VIEW_BYTES * row + 4
    if length_of(words, row) > SHORT_BYTES:
        place = np.int64(words[2 * row + 1])
        address = buffers[place & 0xFFFFFFFF] + (place >> 32)
    text: Bytes = _pointer(address)
    return text


@njit(cache=True, nogil=True)
def _without_nulls(words: Words, validity: Bytes, offset: int) -> Words:
    """A null's view may hold anything. In the copy it is that of the empty text."""
    copy = np.empty(len(words), np.uint64)
    for row in range(len(words) // 2):
        is_valid = np.uint64(validity[np.uint64(offset + row) >> np.uint64(3)] >> ((offset + row) & 7) & 1)
        copy[2 * row], copy[2 * row + 1] = is_valid * words[2 * row], is_valid * words[2 * row + 1]
    return copy


@njit(cache=True, nogil=True)
def _from_end(words: Words, buffers: Addresses, place: int) -> Bytes:
    found = np.zeros(len(words) // 2, np.uint8)
    for row in range(len(found)):
        if length_of(words, row) >= place:
            found[row] = bytes_of(words, buffers, row)[length_of(words, row) - place]
    return found


def _pointer_to_bytes(_typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.uint8)(address), generate  # type: ignore[no-untyped-call]


_pointer: Any = intrinsic(_pointer_to_bytes)
