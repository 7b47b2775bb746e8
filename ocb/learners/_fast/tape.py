"""Writing a program by doing arithmetic on symbols, which stand for arrays of future numbers."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ocb._util.validation import Integers
from ocb.learners._fast.interpreter import Addresses, Array, Op
from ocb.learners._fast.lanes import LANES

MAX_FLOATS = 2**22  # positions are held as floats, and a larger program would leave the cache


class Unsupported(Exception):
    """A program cannot express this."""


@dataclass(frozen=True, eq=False)
class Symbol:
    """An array of addresses on a tape. Rearranging it is free, and arithmetic adds instructions."""

    tape: Tape
    at: Integers
    __array_ufunc__ = None  # so that an array on the left leaves the arithmetic to a symbol

    @property
    def shape(self) -> tuple[int, ...]:
        return self.at.shape

    def map(self, op: Op, *others: Any) -> Symbol:
        return self.tape.map(op, self, *others)

    def view(self, rearrange: Any, *arguments: Any) -> Symbol:
        return Symbol(self.tape, np.asarray(rearrange(self.at, *arguments)))

    def __getitem__(self, index: Any) -> Symbol:
        return self.view(lambda at: at[index])

    def __add__(self, other: Any) -> Symbol:
        return self.map(Op.ADD, other)

    def __sub__(self, other: Any) -> Symbol:
        return self.map(Op.SUB, other)

    def __rsub__(self, other: Any) -> Symbol:
        return self.tape.map(Op.SUB, other, self)

    def __mul__(self, other: Any) -> Symbol:
        return self if isinstance(other, int | float) and other == 1 else self.map(Op.MUL, other)

    def __truediv__(self, other: Any) -> Symbol:
        return self.map(Op.DIV, other)

    def __rtruediv__(self, other: Any) -> Symbol:
        return self.tape.map(Op.DIV, other, self)

    def __lt__(self, other: Any) -> Symbol:
        return self.map(Op.LESS, other)

    def __gt__(self, other: Any) -> Symbol:
        return self.tape.map(Op.LESS, other, self)

    __radd__, __rmul__ = __add__, __mul__

    def fold(self, op: Op) -> Symbol:
        """Combine the entries along the last axis, by halves."""
        rest = self
        while (half := rest.shape[-1] // 2) > 0:
            pairs = rest[..., :half].map(op, rest[..., half : 2 * half])
            rest = Symbol(self.tape, np.concatenate([pairs.at, rest.at[..., 2 * half :]], -1))
        return rest[..., 0]


class _Instruction(NamedTuple):
    op: Op | str  # a name stands for something that no program can compute
    reads: list[Integers]
    writes: Integers


class Tape:
    """The instructions so far, and the constants that they read."""

    def __init__(self) -> None:
        self._size = (
            LANES  # address 0 holds a zero, so padding an array of addresses pads with zeros
        )
        self._constants: list[tuple[Integers, Any]] = []
        self._instructions: list[_Instruction] = []
        self._done: dict[Any, Symbol] = {}

    def allocate(self, shape: tuple[int, ...]) -> Symbol:
        """Reserve a run of memory, in column order, so that a row's actions fold in long runs."""
        start, length = self._size, math.prod(shape)
        self._size += LANES * (1 + math.ceil(length / LANES))  # whole vectors may spill over
        _require_room(self._size)
        return Symbol(self, np.arange(start, start + length).reshape(shape, order="F"))

    def symbol(self, value: Any, shape: tuple[int, ...] | None = None) -> Symbol:
        """Return a symbol or a constant as a symbol, broadcast to ``shape``."""
        shape = np.shape(value) if shape is None else shape
        _require_room(math.prod(shape))
        if isinstance(value, Symbol):
            return value.view(np.broadcast_to, shape)
        constant = self.allocate(shape)
        self._constants.append((constant.at, np.array(value)))
        return constant

    def unknown(self, name: str, shape: tuple[int, ...]) -> Symbol:
        """Stand in for a result that is harmless as long as the gradient does not use it."""
        result = self.allocate(shape)
        self._instructions.append(_Instruction(name, [], _flat(result)))
        return result

    def map(self, op: Op, *operands: Any) -> Symbol:
        """Apply an operation entry by entry, with broadcasting."""
        shape = np.broadcast_shapes(*(np.shape(operand) for operand in operands))
        reads = [self._run(operand, shape) for operand in operands]
        return self._once(op, reads, shape)

    def take(self, source: Any, positions: Any) -> Symbol:
        """Return the entries of ``source`` at ``positions``, which count in column order."""
        reads = [self._run(positions), self._run(source)]
        return self._once(Op.TAKE, reads, np.shape(positions))

    def put(self, target: Any, positions: Any, values: Any, *, add: bool) -> Symbol:
        """Return a copy of ``target`` with ``values`` set or added at ``positions``."""
        result = self.allocate(np.shape(target))
        self._instructions.append(
            _Instruction(Op.MOVE, [_flat(self.symbol(target))], _flat(result))
        )
        # Rows are written in torch's order, which matters where a position repeats.
        both = (self.symbol(one, np.shape(positions)) for one in (positions, values))
        reads = [self._run(one.view(np.ravel)) for one in both]
        self._instructions.append(
            _Instruction(Op.ACCUMULATE if add else Op.PUT, reads, _flat(result))
        )
        return result

    def require_below(self, values: Any, limit: float) -> None:
        """Make the program stop unless the values are at least 0 and below ``limit``."""
        self.map(Op.REQUIRE, values, limit)

    def finish(self, result: Symbol) -> tuple[Addresses, Addresses, Array, int]:
        """Return the code, sources and memory that compute ``result``, and its address."""
        result_at = self._run(result)
        needed = np.zeros(self._size, bool)
        needed[result_at] = True
        code, sources, n_sources = [], [np.zeros(0, np.int64)], 0
        for op, reads, writes in reversed(self._instructions):
            if not len(writes) or not (op == Op.REQUIRE or needed[writes].any()):
                continue
            if isinstance(op, str):
                raise Unsupported(f"the kernel lacks {op}")
            needed[np.concatenate(reads)] = True
            starts = [read[0] for read in reads]
            if op == Op.MOVE:
                breaks = np.flatnonzero(np.diff(reads[0]) != 1) + 1
                run = math.gcd(len(writes), *breaks)
                starts, n_sources = [n_sources, run], n_sources + len(writes) // run
                sources.append(reads[0][::run])
            code.append([op, len(reads[0]), writes[0], *starts, *starts[-1:] * (3 - len(starts))])
        memory = np.zeros(self._size + LANES, np.float32)
        with np.errstate(over="ignore"):
            for at, value in self._constants:
                memory[at] = value
        lines = np.array(code[::-1], np.uint32).reshape(-1, 6)
        return lines, np.concatenate(sources).astype(np.uint32), memory, int(result_at[0])

    def _run(self, value: Any, shape: tuple[int, ...] | None = None) -> Integers:
        """Return consecutive addresses that hold the value, and move it there if need be."""
        at = _flat(self.symbol(value, shape))
        return at if (np.diff(at) == 1).all() else _flat(self._once(Op.MOVE, [at], at.shape))

    def _once(self, op: Op, reads: list[Integers], shape: tuple[int, ...]) -> Symbol:
        key = op, shape, *(read.tobytes() for read in reads)
        if key not in self._done:
            self._done[key] = self.allocate(shape)
            self._instructions.append(_Instruction(op, reads, _flat(self._done[key])))
        return self._done[key]


def _require_room(n_floats: int) -> None:
    if n_floats > MAX_FLOATS:
        raise Unsupported("the batch is too large")


def _flat(symbol: Symbol) -> Integers:
    return symbol.at.ravel(order="F")
