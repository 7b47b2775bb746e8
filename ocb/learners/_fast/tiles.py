"""Matrix products, in tiles whose sums stay in registers.

A tile's loops over its rows and columns must be written out for that. So those loops run here, in
Python, and write a short function for each shape of tile, which fills a rectangle of such tiles.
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

    def at(self, *index: Any) -> _Grid:
        pointer = self.start
        for place, stride in zip(index, self.strides, strict=True):
            place = _WHOLE(place) if isinstance(place, int) else place
            pointer = self.builder.gep(pointer, [self.builder.mul(place, stride)])
        return self._replace(start=pointer)

    def address(self, index: tuple[Any, Any], count: int) -> Any:
        kind = ir.VectorType(ir.FloatType(), count).as_pointer()
        return self.builder.bitcast(self.at(*index).start, kind)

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
    builder: Any, wide: int, tall: int, grids: list[_Grid], depth: Any, how: Any, squared: Any
) -> None:
    """out[block, row] gets the sum over k of the number a[row, k] times the vector b[block, k]."""
    a, b, out = grids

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
    done = builder.append_basic_block()
    switch = builder.switch(how, done)
    for name, finish in finishes.items():
        _begin_case(builder, switch, name)
        squares = [ZERO] * wide
        for (row, block), new in zip(product(range(tall), range(wide)), sums, strict=True):
            out.store(new := finish(new, out.load(block, row)), block, row)
            squares[block] = emit_fma(builder, new, new, squares[block])
        if name in (SET, ADD):
            builder.store(reduce(builder.fadd, [*squares, builder.load(squared)]), squared)
        builder.branch(done)
    builder.position_at_end(done)


def _emit_dots(builder: Any, wide: int, tall: int, grids: list[_Grid], depth: Any, *_: Any) -> None:
    """out[column, row] gains the sum over k of the dot product of a[row, k] and b[column, k]."""
    a, b, out = grids

    def operands(k: Any) -> Any:  # a small tile repeats its last, so that there are LANES sums
        rows = [a.load(min(row, tall - 1), k) for row in range(_DOT_ROWS)]
        return product([b.load(min(column, wide - 1), k) for column in range(WIDEST)], rows)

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


def _begin_case(builder: Any, switch: Any, number: int) -> None:
    switch.add_case(number, case := builder.append_basic_block())
    builder.position_at_end(case)


def _rectangle(module: Any, kind: Any, emit: Callable[..., None], wide: int, tall: int) -> Any:
    """Return the function that fills a rectangle with tiles of one shape."""
    function = cgutils.get_or_insert_function(module, kind, f"{emit.__name__}_{wide}_{tall}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        for attribute in "noinline", "optsize":  # unrolled, it runs out of registers
            function.attributes.add(attribute)
        builder, given = ir.IRBuilder(function.append_basic_block()), function.args
        a, b, out = (_Grid(builder, given[i], given[i + 1 : i + 3]) for i in (0, 3, 6))
        depth, how, left, right, top, bottom = given[9:]
        squared, span = cgutils.alloca_once_value(builder, ZERO), cgutils.for_range_slice
        with (
            span(builder, left, right, _WHOLE(wide)) as (column, _),
            span(builder, top, bottom, _WHOLE(tall)) as (row, _),
        ):
            grids = [a.at(row, 0), b.at(column, 0), out.at(column, row)]
            emit(builder, wide, tall, grids, depth, how, squared)
        builder.ret(builder.load(squared))
    return function


@inlined
def _runs(length: int, most: int) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """Cut a length into the fewest and most even tiles: two runs, each a start, stop and step."""
    size, n_longer = divmod(length, -(-length // most))
    return (0, n_longer * (size + 1), size + 1), (n_longer * (size + 1), length, size)


def _tiled(emit: Callable[..., None], tallest: int, depth_axis: int) -> Any:
    """Return a function of (a, b, out, how) that covers ``out`` with tiles."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, unpack = [], partial(cgutils.unpack_tuple, builder)
        for kind, value, axis in zip(
            signature.args, values, (depth_axis, depth_axis, 1), strict=False
        ):
            array = context.make_array(kind)(context, builder, value)
            strides = unpack(array.strides)
            given += [
                builder.bitcast(array.data, cgutils.voidptr_t),
                strides[1 - axis],
                strides[axis],
            ]
        (*columns, wide), (*rows, tall) = map(unpack, values[5:])
        given += [*values[3:5], *columns, *rows]
        kind = ir.FunctionType(ZERO.type, [value.type for value in given])
        done, result = builder.append_basic_block(), cgutils.alloca_once_value(builder, ZERO)
        switch = builder.switch(builder.add(builder.mul(wide, _WHOLE(tallest)), tall), done)
        for wide, tall in product(range(1, WIDEST + 1), range(1, tallest + 1)):
            _begin_case(builder, switch, wide * tallest + tall)
            function = _rectangle(builder.module, kind, emit, wide, tall)
            builder.store(builder.call(function, given), result)
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    @intrinsic
    def fill(
        _: Any, a: Any, b: Any, out: Any, depth: Any, how: Any, columns: Any, rows: Any
    ) -> Any:
        run = types.UniTuple(types.intp, 3)
        return lanes_type(a, b, out, types.intp, types.intp, run, run), generate

    def cover(a: Array, b: Array, out: Array, how: int) -> Any:
        squares = splat(0)
        for columns in _runs(out.shape[0], WIDEST):
            for rows in _runs(a.shape[1 - depth_axis], tallest):
                if columns[0] < columns[1] and rows[0] < rows[1]:
                    squares = plus(
                        squares, fill(a, b, out, a.shape[depth_axis], how, columns, rows)
                    )
        return squares

    return inlined(cover)


_multiply, _add_dots = _tiled(_emit_multiply, TALLEST, 1), _tiled(_emit_dots, _DOT_ROWS, 0)


@called
def multiply(a: Array, b: Array, out: Array, how: int) -> float:
    """Put a @ b into ``out``, for a (rows, depth) and b (blocks, depth, LANES).

    With SET or ADD, return the sum of the squares of ``out``, which spares a pass over it.
    """
    return float(total(_multiply(a, b, out, how)))


@called
def add_dots(a: Array, b: Array, out: Array) -> None:
    """Add b @ a.T to ``out`` (K, rows), for a (blocks, rows, LANES) and b (blocks, K, LANES)."""
    _add_dots(a, b, out, ADD)
