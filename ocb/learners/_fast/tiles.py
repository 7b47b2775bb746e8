"""Matrix products, in tiles whose sums stay in registers.

A tile's loops over its rows and columns must be written out for that. So those loops run here, in
Python, and write a short function for each shape of tile.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ocb.learners._fast.interpreter import Array, called, inlined
from ocb.learners._fast.lanes import (
    LANES,
    ZERO,
    emit_fma,
    emit_where_above,
    intrinsic,
    lanes_type,
    plus,
    shuffle,
    splat,
    total,
)

# With 32 registers, or the 16 that come with shorter vectors, a few are left for the operands.
TALLEST, WIDEST = 6, 4 if LANES == 16 else 2
_DOT_ROWS = 4
RECTIFY, GATE, SET, ADD = range(4)  # what to do with a product

_WHOLE = ir.IntType(64)


class _Grid(NamedTuple):
    """The first two axes of an array, inside a tile's function."""

    builder: Any
    start: Any
    strides: list[Any]

    def address(self, index: tuple[Any, Any], count: int) -> Any:
        pointer = self.start
        for place, stride in zip(index, self.strides, strict=True):
            place = _WHOLE(place) if isinstance(place, int) else place
            pointer = self.builder.gep(pointer, [self.builder.mul(place, stride)])
        return self.builder.bitcast(pointer, ir.VectorType(ir.FloatType(), count).as_pointer())

    def load(self, *index: Any, count: int = LANES) -> Any:
        return self.builder.load(self.address(index, count), align=4)

    def store(self, vector: Any, *index: Any) -> None:
        self.builder.store(vector, self.address(index, vector.type.count), align=4)


def _sum_of_products(builder: Any, depth: Any, operands: Callable[[Any], Any]) -> list[Any]:
    """Sum, for k below ``depth``, the product of each pair of vectors in ``operands(k)``."""
    before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    k, sums = builder.phi(_WHOLE), []
    for x, y in operands(k):
        builder.position_at_start(loop)
        so_far = builder.phi(ZERO.type)  # zero on entry, and then the last round's sum
        builder.position_at_end(loop)
        sums.append(emit_fma(builder, x, y, so_far))
        so_far.add_incoming(ZERO, before)
        so_far.add_incoming(sums[-1], loop)
    following = builder.add(k, _WHOLE(1))
    k.add_incoming(_WHOLE(0), before)
    k.add_incoming(following, loop)
    builder.cbranch(builder.icmp_signed("<", following, depth), loop, after)
    builder.position_at_end(after)
    return sums


def _emit_multiply(
    builder: Any, wide: int, tall: int, a: _Grid, b: _Grid, out: _Grid, depth: Any, how: Any
) -> None:
    """out[block, row] gets the sum over k of the number a[row, k] times the vector b[block, k]."""

    def operands(k: Any) -> Any:
        vectors = [b.load(block, k) for block in range(wide)]
        for row in range(tall):
            number = a.load(row, k, count=1)
            yield from product([shuffle(builder, number, number, [0] * LANES)], vectors)

    sums = _sum_of_products(builder, depth, operands)
    finishes = {
        RECTIFY: lambda new, _: emit_where_above(builder, new, ZERO, new),
        GATE: lambda new, old: emit_where_above(builder, old, ZERO, new),
        SET: lambda new, _: new,
        ADD: builder.fadd,
    }
    for name, finish in finishes.items():
        with builder.if_then(builder.icmp_signed("==", how, _WHOLE(name))):
            squares = [ZERO] * wide
            for (row, block), new in zip(product(range(tall), range(wide)), sums, strict=True):
                out.store(new := finish(new, out.load(block, row)), block, row)
                squares[block] = emit_fma(builder, new, new, squares[block])
            builder.ret(reduce(builder.fadd, squares) if name in (SET, ADD) else ZERO)


def _emit_dots(
    builder: Any, wide: int, tall: int, a: _Grid, b: _Grid, out: _Grid, depth: Any, _: Any
) -> None:
    """out[column, row] gains the sum over k of the dot product of a[k, row] and b[k, column]."""

    def operands(k: Any) -> Any:  # a small tile repeats its last, so that there are LANES sums
        rows = [a.load(k, min(row, tall - 1)) for row in range(_DOT_ROWS)]
        return product([b.load(k, min(column, wide - 1)) for column in range(WIDEST)], rows)

    sums = _sum_of_products(builder, depth, operands)
    # Add up the lanes of all the vectors at once: a round packs two vectors' sums into one.
    run = LANES
    while run := run // 2:
        halves = [[i for i in range(2 * LANES) if i // run % 2 == side] for side in (0, 1)]
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [builder.fadd(*(shuffle(builder, *two, half) for half in halves)) for two in pairs]
    for column in range(wide):
        new = shuffle(builder, sums[0], ZERO, [column * _DOT_ROWS + row for row in range(tall)])
        out.store(builder.fadd(new, out.load(column, 0, count=tall)), column, 0)


def _for_each_shape(emit: Callable[..., None], tallest: int) -> Callable[..., Any]:
    """Return a function of (a, b, out, depth, how) that calls the tile for the shape of ``out``."""

    def define(module: Any, kind: Any, wide: int, tall: int) -> Any:
        function = cgutils.get_or_insert_function(module, kind, f"{emit.__name__}_{wide}_{tall}")
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            for attribute in "noinline", "optsize":  # unrolled, it runs out of registers
                function.attributes.add(attribute)
            builder, given = ir.IRBuilder(function.append_basic_block()), function.args
            grids = (_Grid(builder, given[i], given[i + 1 : i + 3]) for i in (0, 3, 6))
            emit(builder, wide, tall, *grids, *given[9:])
            builder.ret(ZERO)
        return function

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, unpack = [], partial(cgutils.unpack_tuple, builder)
        for kind, value in zip(signature.args, values[:3], strict=False):
            array = context.make_array(kind)(context, builder, value)
            given += [builder.bitcast(array.data, cgutils.voidptr_t), *unpack(array.strides)[:2]]
        given += values[3:]
        kind = ir.FunctionType(ZERO.type, [value.type for value in given])
        shapes = list(product(range(1, WIDEST + 1), range(1, tallest + 1)))
        wide, tall = unpack(array.shape)[:2]
        done, result = builder.append_basic_block(), cgutils.alloca_once_value(builder, ZERO)
        switch = builder.switch(builder.add(builder.mul(wide, _WHOLE(tallest)), tall), done)
        for wide, tall in shapes:
            case = builder.append_basic_block()
            switch.add_case(wide * tallest + tall, case)
            builder.position_at_end(case)
            builder.store(builder.call(define(builder.module, kind, wide, tall), given), result)
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    return intrinsic(
        lambda _, a, b, out, depth, how: (lanes_type(a, b, out, types.intp, types.intp), generate)
    )


_multiply_tile = _for_each_shape(_emit_multiply, TALLEST)
_dots_tile = _for_each_shape(_emit_dots, _DOT_ROWS)


@inlined
def tile_end(length: int, most: int, start: int) -> int:
    """Return where a tile that begins at ``start`` ends. The last two share what is left."""
    left = length - start
    return start + (left if left <= most else min(most, (left + 1) // 2))


@called
def multiply(a: Array, b: Array, out: Array, how: int) -> float:
    """Put a @ b into ``out``, for a (rows, depth) and b (at most WIDEST blocks, depth, LANES).

    With SET or ADD, return the sum of the squares of ``out``, which spares a pass over it.
    """
    start, squares = 0, splat(0)
    while start < len(a):
        stop = tile_end(len(a), TALLEST, start)
        tile = out[:, start:stop]
        squares = plus(squares, _multiply_tile(a[start:stop], b, tile, a.shape[1], how))
        start = stop
    return total(squares) if how >= SET else 0.0


@called
def add_dots(a: Array, b: Array, out: Array) -> None:
    """Add b @ a.T to ``out`` (K, rows), for a (blocks, rows, LANES) and b (blocks, K, LANES)."""
    for row in range(0, a.shape[1], _DOT_ROWS):
        for k in range(0, b.shape[1], WIDEST):
            tile = out[k : k + WIDEST, row : row + _DOT_ROWS]
            _dots_tile(a[:, row:], b[:, k:], tile, len(a), ADD)
