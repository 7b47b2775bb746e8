"""A short vector of floats for Numba, which LLVM maps to whatever SIMD the processor has.

Numba's own vectoriser does not keep a tile of sums in registers, and the kernel's speed rests on
that. A vector lies along an array's last axis, which must be contiguous. Indices are not checked.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, register_model

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _FEATURES else 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
ZERO = ir.Constant(_VECTOR, None)


class _Lanes(types.Type):
    pass


lanes_type = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator, typed for callers, who leave out the first argument."""
    return extending.intrinsic(define)


def _instruction(result: types.Type, argument_types: Any, emit: Callable[..., Any]) -> Any:
    """Pair a signature with code that ``emit(builder, *arguments)`` writes.

    An array arrives as a function from a tuple of indices to a pointer.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def addresser(kind: Any, value: Any) -> Any:
            def address(index: Any, down: int = 0) -> Any:
                array = context.make_array(kind)(context, builder, value)
                indices = cgutils.unpack_tuple(builder, index)
                if down:
                    indices[-2] = builder.add(indices[-2], indices[-2].type(down))
                pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
                return builder.bitcast(pointer, _VECTOR.as_pointer())

            return address if isinstance(kind, types.Array) else value

        return emit(builder, *map(addresser, signature.args, arguments, strict=True))

    return result(*argument_types), generate


def _index(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=("reassoc",) if "reduce" in name else ())


def shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    """Write code that picks lanes, by their places in two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(picks))(picks))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The floats from ``array[index]`` on."""
    return _instruction(lanes_type, (array, _index(array)), lambda b, a, i: b.load(a(i), align=4))


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of ``load``; returns the vector."""

    def emit(builder: Any, address: Any, position: Any, values: Any) -> Any:
        builder.store(values, address(position), align=4)
        return values

    return _instruction(lanes_type, (array, _index(array), vector), emit)


@intrinsic
def transpose(_: Any, source: Any, corner: Any, target: Any, target_corner: Any) -> Any:
    """Copy a square of side ``LANES`` from the last two axes, with rows as columns."""
    half = LANES // 2
    picks = [lane + side for lane in range(LANES) for side in (0, LANES)]

    def emit(builder: Any, read: Any, start: Any, write: Any, target_start: Any) -> None:
        rows = [builder.load(read(start, i), align=4) for i in range(LANES)]
        for _ in range(half.bit_length()):  # interleaving this often transposes
            rows = [
                shuffle(builder, rows[i], rows[half + i], part)
                for i in range(half)
                for part in (picks[:LANES], picks[LANES:])
            ]
        for i, row in enumerate(rows):
            builder.store(row, write(target_start, i), align=4)

    return _instruction(types.none, (source, _index(source), target, _index(target)), emit)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(ZERO, scalar, ir.IntType(32)(0))
        return shuffle(builder, first, ZERO, [0] * LANES)

    return _instruction(lanes_type, (types.float32,), emit)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Write the code of ``fma``."""
    return _call(builder, "llvm.fmuladd", _VECTOR, a, b, c)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return _instruction(lanes_type, (a, b, c), emit_fma)


def _binary(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b)

    return intrinsic(lambda _, a, b: _instruction(lanes_type, (a, b), emit))


def _unary(function: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        return _call(builder, f"llvm.{function}", _VECTOR, vector)

    return intrinsic(lambda _, vector: _instruction(lanes_type, (vector,), emit))


plus, minus, times, over = map(_binary, ("fadd", "fsub", "fmul", "fdiv"))
root, size, nearest_whole = map(_unary, ("sqrt", "fabs", "rint"))


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """The larger of a and b, or NaN if either is."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        takes_x = builder.or_(builder.fcmp_ordered(">", x, y), builder.fcmp_unordered("!=", x, x))
        return builder.select(takes_x, x, y)

    return _instruction(lanes_type, (a, b), emit)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """2 to a whole exponent from -126 to 127, by writing that into the float's bits."""
    bits = ir.VectorType(ir.IntType(32), LANES)

    def emit(builder: Any, whole: Any) -> Any:
        biased = builder.fadd(whole, _VECTOR([2.0**23 + 127] * LANES))  # now in the lowest bits
        shifted = builder.shl(builder.bitcast(biased, bits), bits([23] * LANES))
        return builder.bitcast(shifted, _VECTOR)

    return _instruction(lanes_type, (exponent,), emit)


def emit_where_above(builder: Any, gate: Any, floor: Any, vector: Any) -> Any:
    """Write the code of ``where_above``."""
    return builder.select(builder.fcmp_unordered(">", gate, floor), vector, ZERO)


@intrinsic
def where_above(_: Any, gate: Any, floor: Any, vector: Any) -> Any:
    """``vector``, with 0 in the lanes where ``gate`` is at most ``floor``."""
    return _instruction(lanes_type, (gate, floor, vector), emit_where_above)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _instruction(lanes_type, (), lambda _: _VECTOR(list(map(float, range(LANES)))))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    zero = ir.FloatType()(0)
    return _instruction(
        types.float32,
        (vector,),
        lambda b, v: _call(b, "llvm.vector.reduce.fadd", zero.type, zero, v),
    )


@intrinsic
def borrowed(_: Any, values: Any) -> Any:
    """The same tuple, with arrays that count no references. The caller must keep them alive.

    Each count is an atomic instruction, and those are up to a third of a small step.
    """

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            items = zip(cast("Any", kind), cgutils.unpack_tuple(builder, value), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *x) for x in items])
        if not isinstance(kind, types.Array):
            return value
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return values(values), lambda context, builder, _, args: strip(context, builder, values, *args)
