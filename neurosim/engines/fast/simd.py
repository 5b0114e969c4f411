"""A vector type for numba, so that kernels which live in registers can be written as plain Python.

Vectors take + - * / with each other and with scalars. One wider than a register is held in several.
Everything is portable LLVM IR. Nothing is bounds-checked: callers leave `SLACK` elements after their data.
"""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16
SLACK = 32 * LANES

_INDEX = ir.IntType(32)


def aligned_zeros(size: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return `size + SLACK` zeros that start on a cache line."""
    raw = np.zeros(size + SLACK + 64, dtype)
    first = -raw.ctypes.data % 64 // raw.itemsize
    return raw[first : first + size + SLACK]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _shuffle(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(picks)), list(picks)))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    one = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), _INDEX(0))
    return _shuffle(builder, one, one, [0] * vector.lanes)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(
        builder.gep(data, [index]), context.get_value_type(Vector(array_type.dtype, lanes)).as_pointer()
    )


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    signature = ir.FunctionType(kind, [kind] * len(values))
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _lanewise(emit: Callable[..., Any], *given: Any) -> Any:
    """Type an operation on vectors of one kind, and on scalars, which are repeated in every lane."""
    vector = next(kind for kind in given if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *(_as_vector(context, builder, *pair, vector) for pair in zip(args, given, strict=True)))

    return vector(*given), generate


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y), a, b)

    def implementation(a: Any, b: Any) -> Any:
        return apply(a, b)

    @overload(operation)
    def choose(a: Any, b: Any) -> Any:
        return implementation if isinstance(a, Vector) or isinstance(b, Vector) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic(prefer_literal=True)
def splat(typing: Any, scalar: Any, lanes: Any) -> Any:
    """A vector with `scalar`, in its own precision, in every lane."""
    vector = Vector(scalar, lanes.literal_value)
    return vector(scalar, lanes), lambda context, builder, _, args: _as_vector(
        context, builder, args[0], scalar, vector
    )


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` elements of a contiguous array from the flat `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], lanes.literal_value), align=2)

    return Vector(array.dtype, lanes.literal_value)(array, types.intp, lanes), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], vector.lanes), align=2)

    return (types.void(array, types.intp, vector), generate) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def interleave(typing: Any, source: Any, start: Any, step: Any, rows: Any, target: Any, index: Any, gap: Any) -> Any:
    """Transpose `rows` vectors that lie `step` apart, and store the result as vectors that lie `gap` apart.

    `rows` is a multiple of 4. If gap is LANES, target[index + lane * rows + row] = source[start + row * step + lane].
    """
    count = rows.literal_value
    # Shuffles within four lanes are the cheapest, so squares of that size are turned first.
    halves = [[at + half + one for at in range(0, LANES, 4) for one in (0, LANES, 1, LANES + 1)] for half in (0, 2)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        starts = [builder.add(args[1], builder.mul(args[2], args[2].type(row))) for row in range(count)]
        vectors = [builder.load(_address(context, builder, source, args[0], at, LANES), align=4) for at in starts]
        squares = [vectors[row : row + 4] for row in range(0, count, 4)]
        for _ in range(2):
            squares = [
                [_shuffle(builder, own[i], own[i + 2], picks) for i in (0, 1) for picks in halves] for own in squares
            ]
        vectors = [
            _shuffle(builder, own[i], own[i], range(at, at + 4))
            for at in range(0, LANES, 4) for i in range(4) for own in squares
        ]  # fmt: skip
        while len(vectors) > count:
            vectors = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in batched(vectors, 2, strict=True)]
        for row, vector in enumerate(vectors):
            at = builder.add(args[5], builder.mul(args[6], args[6].type(row)))
            builder.store(vector, _address(context, builder, target, args[4], at, LANES), align=4)

    return types.void(source, types.intp, types.intp, rows, target, types.intp, types.intp), generate


@intrinsic
def widen(typing: Any, x: Any) -> Any:
    """The same lanes in float64."""
    wide = Vector(types.float64, x.lanes)
    return wide(x), lambda context, builder, _, args: builder.fpext(args[0], context.get_value_type(wide))


@intrinsic
def narrow(typing: Any, x: Any) -> Any:
    """The same lanes in float32."""
    single = Vector(types.float32, x.lanes)
    return single(x), lambda context, builder, _, args: builder.fptrunc(args[0], context.get_value_type(single))


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _lanewise(lambda builder, *values: _llvm(builder, "fmuladd", *values), a, b, c)


@intrinsic
def add_square(typing: Any, x: Any, w: Any, sums: Any) -> Any:
    """sums + (x - w)^2. In uint16 the square is divided by 2^16 and rounded down, and a sum stops at the largest."""

    def emit(builder: Any, a: Any, b: Any, c: Any) -> Any:
        if x.dtype != types.uint16:
            return _llvm(builder, "fmuladd", difference := builder.fsub(b, a), difference, c)
        wide = builder.sext(builder.sub(b, a), ir.VectorType(_INDEX, x.lanes))
        high = builder.lshr(builder.mul(wide, wide), ir.Constant(wide.type, [16] * x.lanes))
        return _llvm(builder, "uadd.sat", builder.trunc(high, a.type), c)

    return _lanewise(emit, x, w, sums)


@intrinsic
def repeated(typing: Any, word: Any, like: Any) -> Any:
    """A vector of the kind of `like` that repeats these 32 bits. Narrower numbers would each take a shuffle."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = _as_vector(context, builder, args[0], word, Vector(word, like.lanes * like.dtype.bitwidth // 32))
        return builder.bitcast(words, args[1].type)

    return like(word, like), generate


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _lanewise(lambda builder, value: _llvm(builder, "sqrt", value), x)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return _lanewise(_larger, a, b)


@intrinsic
def above(typing: Any, x: Any, floor: Any) -> Any:
    """x where it exceeds `floor`, and 0 elsewhere."""
    return _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, a.type(None)), x, floor)


@intrinsic
def exceeding(typing: Any, x: Any, floor: Any) -> Any:
    """A whole number with a bit for each lane in which x exceeds `floor`. There are at most 64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.fcmp_ordered(">", args[0], _as_vector(context, builder, args[1], floor, x))
        return builder.zext(builder.bitcast(lanes, ir.IntType(x.lanes)), ir.IntType(64))

    return types.int64(x, floor), generate


def _folded(join: Callable[[Any, Any, Any], Any], x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            value = join(builder, *(_shuffle(builder, value, value, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(value, _INDEX(0))

    return x.dtype(x), generate


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum of the lanes."""
    return _folded(lambda builder, a, b: builder.fadd(a, b), x)


@intrinsic
def lowest(typing: Any, x: Any) -> Any:
    def smaller(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(
            (builder.icmp_unsigned if x.dtype == types.uint16 else builder.fcmp_ordered)("<", a, b), a, b
        )

    return _folded(smaller, x)


# 2^f on [-1/2, 1/2] to 2e-7, with p(0) = 1 exactly so that a perfect match has a rate of 1.
_NODES = np.cos(np.pi * (np.arange(32) + 0.5) / 32) / 2
_EXP2 = [*np.linalg.lstsq(_NODES[:, None] ** np.arange(5, 0, -1), 2**_NODES - 1, rcond=None)[0], 1.0]
LOG2_E = math.log2(math.e)


@intrinsic
def exp2(typing: Any, x: Any) -> Any:
    """2^x in float32, for x up to 127. Below -125 it stays at 2^-125, clear of the slow denormal numbers."""

    def emit(builder: Any, value: Any) -> Any:
        floats, integers = value.type, ir.VectorType(_INDEX, x.lanes)

        def constant(number: float, kind: Any = floats) -> Any:
            return ir.Constant(kind, [number] * x.lanes)

        value = _larger(builder, value, constant(-125.0))
        shifted = builder.fadd(value, constant(1.5 * 2**23))  # leaves the nearest integer in the low bits
        fraction = builder.fsub(value, builder.fsub(shifted, constant(1.5 * 2**23)))
        power = constant(float(_EXP2[0]))
        for coefficient in _EXP2[1:]:
            power = _llvm(builder, "fmuladd", power, fraction, constant(float(coefficient)))
        exponent = builder.shl(builder.bitcast(shifted, integers), constant(23, integers))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return _lanewise(emit, x)
