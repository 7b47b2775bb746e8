"""Running an objective's recorded gradient inside the kernel.

On a batch of ten rows, nearly all the time of autograd goes to bookkeeping that is the same at
every step. A program keeps the arithmetic alone, as instructions on one array of floats. Whole
numbers and truth values are held as floats too.
"""

import math
import zlib
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from ocb.learners._fast.lanes import (
    LANES,
    fma,
    larger,
    load,
    minus,
    nearest_whole,
    over,
    plus,
    power_of_two,
    splat,
    store,
    times,
)

Array = NDArray[np.float32]
Addresses = NDArray[np.uint32]  # unsigned, so that Numba need not allow for negative indices

_LOG_2_HEAD = 355 / 512  # so short that its whole multiples are exact

jit: Any = partial(numba.njit, nogil=True, error_model="numpy")


def cached(function: Callable[..., Any], *signature: Any) -> Any:
    """Compile a function that Python calls, and keep the result for later processes."""
    # Numba notices an edit to the function's own file alone, and not to what it calls.
    sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    try:
        return jit(*signature, cache=True)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return jit(*signature)(function)


def called(function: Callable[..., Any]) -> Any:
    """Compile a function once. Inlining large ones swells the stack frame, and slows each step."""
    return jit(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into each of its callers."""
    return jit(forceinline=True)(function)


class Op(IntEnum):
    """What an instruction does with its runs of numbers ``out``, ``a``, ``b`` and ``c``."""

    MOVE = 0  # out is made of runs of b numbers, which begin at sources[a], sources[a + 1], ...
    TAKE = 1  # out[i] = b[a[i]]
    PUT = 2  # out[a[i]] = b[i]
    ACCUMULATE = 3  # out[a[i]] += b[i]
    REQUIRE = 4  # stop unless 0 <= a[i] < b[i]
    # The rest go entry by entry, and the first six of them a vector at a time.
    ADD, SUB, MUL, DIV, MAX, EXP = range(5, 11)
    WHERE, POW, MOD, MIN, LESS, AT_MOST, EQUAL = range(11, 18)
    EXPM1, LOG, LOG1P, SQRT, TANH, SIN, COS, ERF, FLOOR = range(18, 27)


class Program(NamedTuple):
    """Instructions, and where their inputs and result lie in memory, each in column order."""

    code: Addresses  # a row for each instruction: op, length, and the addresses of out, a, b, c
    sources: Addresses
    memory: Array  # each result is followed by room for a whole vector
    outputs_at: int  # (B, K)
    fields_at: int  # (B, c)
    epoch_at: int
    slopes_at: int  # (B, K)


@inlined
def _exp(x: Any, _: Any) -> Any:
    """Take out a power of two, and sum the series for the rest, to within a float's rounding."""
    x = larger(times(splat(-1), larger(times(splat(-1), x), splat(-100))), splat(-150))
    twos = nearest_whole(times(x, splat(1 / math.log(2))))
    rest = fma(twos, splat(_LOG_2_HEAD - math.log(2)), fma(twos, splat(-_LOG_2_HEAD), x))
    series = splat(1 / 5040)
    for factorial in (720, 120, 24, 6, 2, 1, 1):
        series = fma(series, rest, splat(1 / factorial))
    half = nearest_whole(times(twos, splat(0.5)))  # in two halves, to reach 0 and infinity
    return times(times(series, power_of_two(half)), power_of_two(minus(twos, half)))


def _on_vectors(function: Callable[..., Any]) -> Any:
    """Return a loop that applies a function to two runs of memory, a vector at a time."""

    def loop(memory: Array, length: int, out: int, a: int, b: int) -> None:
        for i in range(0, length, LANES):
            store(memory, (out + i,), function(load(memory, (a + i,)), load(memory, (b + i,))))

    return inlined(loop)


_add, _sub, _mul, _div, _max, _exps = map(_on_vectors, (plus, minus, times, over, larger, _exp))


@inlined
def _entry(op: int, a: Any, b: Any, c: Any) -> Any:
    match op:
        case Op.WHERE:
            return b if a else c
        case Op.POW:
            return a**b
        case Op.MOD:
            return a % b
        case Op.MIN:
            return np.minimum(a, b)
        case Op.LESS:
            return np.float32(a < b)
        case Op.AT_MOST:
            return np.float32(a <= b)
        case Op.EQUAL:
            return np.float32(a == b)
        case Op.EXPM1:
            return math.expm1(a)
        case Op.LOG:
            return math.log(a)
        case Op.LOG1P:
            return math.log1p(a)
        case Op.SQRT:
            return math.sqrt(a)
        case Op.TANH:
            return math.tanh(a)
        case Op.SIN:
            return math.sin(a)
        case Op.COS:
            return math.cos(a)
        case Op.ERF:
            return math.erf(a)
    return np.floor(a)


@inlined
def _move(memory: Array, out: int, starts: Addresses, length: int, run: int) -> None:
    if run == 1:
        for i in range(length):
            memory[out + i] = memory[starts[i]]
        return
    for nth in range(length // run):  # each run overwrites what the last one spilt
        for i in range(0, run, LANES):
            store(memory, (out + nth * run + i,), load(memory, (starts[nth] + i,)))


@cached
def run(program: Program) -> bool:
    """Run a program on its memory, and return whether all that it requires held."""
    code, memory = program.code, program.memory
    for line in range(len(code)):
        op, length, out = np.int64(code[line, 0]), code[line, 1], code[line, 2]
        a, b, c = code[line, 3], code[line, 4], code[line, 5]
        if op == Op.ADD:
            _add(memory, length, out, a, b)
        elif op == Op.SUB:
            _sub(memory, length, out, a, b)
        elif op == Op.MUL:
            _mul(memory, length, out, a, b)
        elif op == Op.DIV:
            _div(memory, length, out, a, b)
        elif op == Op.MAX:
            _max(memory, length, out, a, b)
        elif op == Op.EXP:
            _exps(memory, length, out, a, b)
        elif op == Op.MOVE:
            _move(memory, out, program.sources[a:], length, b)
        elif op == Op.TAKE:
            for i in range(length):
                memory[out + i] = memory[b + np.uint32(memory[a + i])]
        elif op == Op.PUT:
            for i in range(length):
                memory[out + np.uint32(memory[a + i])] = memory[b + i]
        elif op == Op.ACCUMULATE:
            for i in range(length):
                memory[out + np.uint32(memory[a + i])] += memory[b + i]
        elif op == Op.REQUIRE:
            for i in range(length):
                if not 0 <= memory[a + i] < memory[b + i]:
                    return False
        else:
            for i in range(length):
                memory[out + i] = _entry(op, memory[a + i], memory[b + i], memory[c + i])
    return True
