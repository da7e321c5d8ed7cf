"""Vector instructions for numba: 32 float32 numbers as one value, with `+`, `-` and `*`.

OFFSET's rows are a few dozen numbers long, too short for LLVM's own vectoriser, which also sums in an
order of its choosing. These compile to whatever the processor has (AVX-512, AVX2, NEON). On one kind of
processor a result is always the same. Between kinds, the last digits may differ.

A few more instructions serve the reading of text. Positions count an array's elements as if it were flat.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from dpa_core import hashing

LANES = 32
LINE = 16
"""The numbers in a cache line, and in an AVX-512 register."""
SLICE = 4
"""The numbers that `load_slice` gives, for `*` and `store_slice`."""

Lanes = Any
"""What `load` and `splat` give. It exists in compiled code only."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)

# numba's extension interface is untyped, and an intrinsic is called without its first parameter.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_PrimitiveModel: Any = models.PrimitiveModel
_declare: Any = cgutils.get_or_insert_function


class _VectorType(types.Type):
    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"Vector{length}")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.length)


_lanes, _slice = _VectorType(LANES), _VectorType(SLICE)
register_model(_VectorType)(lambda manager, kind: _PrimitiveModel(manager, kind, kind.vector))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, first: int = 0) -> Any:
    """Of the element that an array and a position name, as the arguments from `first` on."""
    array = context.make_array(signature.args[first])(context, builder, arguments[first])
    return builder.bitcast(builder.gep(array.data, [arguments[first + 1]]), kind.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(_declare(builder.module, kind, name), arguments)


def _shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), list(order)))


@_intrinsic
def item(_: Any, array: Any, position: Any) -> Any:
    """One element, without the test for a negative index that `array[position]` makes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_data_type(array.dtype)
        return builder.load(_address(context, builder, signature, arguments, kind))

    return array.dtype(array, types.intp), emit


@_intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _VECTOR), align=4)

    return _lanes(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, _VECTOR), align=4)

    return types.void(array, types.intp, _lanes), emit


@_intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.insert_element(_VECTOR(None), arguments[0], _INT(0))
        return _shuffle(builder, vector, vector, [0] * LANES)

    return _lanes(types.float32), emit


@_intrinsic
def inverse_root(_: Any, value: Any) -> Any:
    """1/√x. AVX-512 estimates it to one part in 16,000, in a fraction of the time."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        if "+avx512f" not in context.codegen().magic_tuple()[2].split(","):
            return builder.fdiv(_VECTOR(1.0), _call(builder, f"llvm.sqrt.v{LANES}f32", _VECTOR, vector))
        halves = [_shuffle(builder, vector, vector, range(first, first + LINE)) for first in (0, LINE)]
        name, every_lane = "llvm.x86.avx512.rsqrt14.ps.512", ir.IntType(LINE)(-1)
        low, high = (_call(builder, name, half.type, half, half, every_lane) for half in halves)
        return _shuffle(builder, low, high, range(LANES))

    return _lanes(_lanes), emit


@_intrinsic
def load_slice(_: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _slice.vector), align=4)

    return _slice(array, types.intp), emit


@_intrinsic
def store_slice(_: Any, array: Any, position: Any, value: Any, mask: Any) -> Any:
    """Stores the numbers whose bits are set in `mask`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _address(context, builder, signature, arguments, _slice.vector)
        bits = builder.trunc(arguments[3], ir.IntType(SLICE))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), SLICE))
        _call(
            builder, f"llvm.masked.store.v{SLICE}f32.p0", ir.VoidType(), arguments[2], target, _INT(4), flags
        )

    return types.void(array, types.intp, _slice, types.uint32), emit


@_intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, by halves."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        for half in (16, 8, 4, 2, 1):
            halves = (_shuffle(builder, vector, vector, range(first, first + half)) for first in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INT(0))

    return types.float32(_lanes), emit


@_intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Starts to bring an element into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.intp), emit


@_intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """In the function that calls it. LLVM would unroll loops of a few turns eightfold, at a loss."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), emit


def _reader(kind: Any) -> Any:
    def read(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], context.get_data_type(kind).as_pointer())
            return builder.load(pointer, align=1)

        return kind(types.intp), emit

    return _intrinsic(read)


byte_at, word_at = _reader(types.uint8), _reader(types.uint64)
"""One byte, and eight, from an address."""


@_intrinsic
def matches(_: Any, word: Any, byte: Any) -> Any:
    """A bit for each of the word's eight bytes, set where it is that byte."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        octets = ir.VectorType(ir.IntType(8), 8)
        first = builder.insert_element(octets(None), arguments[1], _INT(0))
        wanted = _shuffle(builder, first, first, [0] * 8)
        flags = builder.icmp_unsigned("==", builder.bitcast(arguments[0], octets), wanted)
        return builder.zext(builder.bitcast(flags, ir.IntType(8)), ir.IntType(64))

    return types.intp(types.uint64, types.uint8), emit


@_intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.intp(types.intp), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return left(left, left), emit

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b and a in (_lanes, _slice) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _drop_stale_kernels() -> None:
    """numba's cache watches a kernel's own file, and not those of the functions that it inlines."""
    here = Path(__file__)
    inlined = [here, here.with_name("spans.py"), here.with_name("events.py"), Path(hashing.__file__)]
    edited = max(file.stat().st_mtime for file in inlined)
    for index in here.parent.glob("__pycache__/*.nbi"):
        with suppress(OSError):  # another process was first
            if index.stat().st_mtime < edited:
                index.unlink()


_drop_stale_kernels()
