"""The plain loop's steps for one ReLU network of any depth, compiled, so that it stays in cache.

Units are grouped in blocks of ``LANES``. The weights are one array (blocks, rows, LANES): each
hidden layer has a row for its bias and a row for each input, and the last K rows hold the output
layer. The kernel knows nothing of objectives: a program turns the outputs into their slopes.
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import numba
from numpy.lib.stride_tricks import as_strided

from ocb._util.validation import Floats, Integers
from ocb.learners._fast import interpreter
from ocb.learners._fast.interpreter import Array, Program, cached, called, inlined
from ocb.learners._fast.lanes import (
    LANES,
    borrowed,
    fma,
    lane_numbers,
    load,
    over,
    plus,
    root,
    size,
    splat,
    store,
    times,
    total,
    transpose,
    where_above,
)
from ocb.learners._fast.tiles import ADD, GATE, RECTIFY, SET, WIDEST, add_dots, multiply

PIECE = 120  # a batch is taken this many rows at a time, which stay in cache
SLAB = 32_000  # floats, which fit in any second-level cache
# Subnormal floats are very slow on some processors. These two keep them out, far below rounding.
NEGLIGIBLE_SLOPE = 1e-18
NEGLIGIBLE_MOMENT = 1e-30

FINISHED, NOT_FINITE, OUT_OF_RANGE = range(3)


class Network(NamedTuple):
    """One network's state and scratch space. Several fields are views of the same memory."""

    state: Array  # (4, vectors, LANES): parameters, gradient, and the optimiser's two moments
    weights: Array  # (2, blocks, rows, LANES): these parameters, and their gradient
    bias: Array  # (2, K): likewise, for the outputs
    inputs: Array  # (B, 1 + d), after a column of ones for the bias
    hidden: Array  # (depth, B, 1 + width), likewise
    blocks: Array  # (depth, blocks, B, LANES): those units, until their slopes replace them
    transposed: Array  # (depth - 1, blocks, units, LANES): the later layers, from output to input
    slopes: Array  # (K, B), and room for a whole vector


class Settings(NamedTuple):
    """The recipe. ``square_decay`` is Adam's second beta, and is 0 for SGD."""

    momentum: float
    square_decay: float
    epsilon: float
    weight_decay: float
    clip_norm: float


@inlined
def _first_row(net: Network, layer: int) -> int:
    """Return where a layer's weights begin. Layer ``depth`` is the output layer."""
    return net.inputs.shape[1] + (layer - 1) * (1 + net.transposed.shape[2]) if layer else 0


@inlined
def _inputs_of(net: Network, layer: int, start: int, stop: int) -> Array:
    inputs: Array = net.hidden[layer - 1, start:stop] if layer else net.inputs[start:stop]
    return inputs


@inlined
def _start_outputs(net: Network, memory: Array, at: int, n_rows: int) -> Array:
    """Return the outputs (K, n_rows) in a program's memory, with only their biases so far."""
    outputs: Array = as_strided(memory[at:], (net.bias.shape[1], n_rows), (4 * n_rows, 4))
    for k in range(len(outputs)):  # each action overwrites what the last one spilt
        for i in range(0, n_rows, LANES):
            store(outputs, (k, i), splat(net.bias[0, k]))
    return outputs


@inlined
def _forward(net: Network, start: int, stop: int, outputs: Array) -> None:
    weights, depth = net.weights[0], len(net.hidden)
    for layer in range(depth):
        inputs, units = _inputs_of(net, layer, start, stop), net.blocks[layer, :, start:stop]
        multiply(inputs, weights[:, _first_row(net, layer) :], units, RECTIFY)
    units, first = net.blocks[depth - 1, :, start:stop], _first_row(net, depth)
    add_dots(units, weights[:, first:], outputs[:, start:stop])


@called
def _transpose_layers(net: Network) -> None:
    for layer in range(1, len(net.hidden)):
        first, target = _first_row(net, layer) + 1, net.transposed[layer - 1]
        for i in range(len(target)):
            for j in range(len(target)):
                transpose(net.weights[0], (j, first + i * LANES, 0), target, (i, j * LANES, 0))


@inlined
def _take_slopes(net: Network, memory: Array, at: int, n_rows: int) -> None:
    """Fetch the outputs' slopes from a program's memory, and sum them for the biases."""
    for k in range(len(net.slopes)):
        summed = splat(0)
        for i in range(0, n_rows, LANES):
            slope = load(memory, (at + k * n_rows + i,))
            slope = where_above(splat(n_rows - i), lane_numbers(), slope)
            slope = where_above(size(slope), splat(NEGLIGIBLE_SLOPE), slope)
            summed = plus(summed, store(net.slopes, (k, i), slope))
        net.bias[1, k] = total(summed)


@inlined
def _backward(net: Network, start: int, stop: int) -> float:
    """Add these rows' share to the weights' gradient, and return its squared norm.

    Blocks are taken a slab at a time, which stays in cache for all of its products.
    """
    depth, how = len(net.hidden), ADD if start else SET
    squares = 0.0
    for layer in range(depth - 1, -1, -1):
        inputs, first = _inputs_of(net, layer, start, stop), _first_row(net, layer)
        per_block = LANES * (len(inputs) + inputs.shape[1] + len(net.slopes))
        n_blocks = WIDEST * (1 + SLAB // (WIDEST * per_block))
        for low in range(0, net.weights.shape[1], n_blocks):
            high = low + n_blocks
            units, gradient = net.blocks[layer, low:high, start:stop], net.weights[1, low:high]
            if layer == depth - 1:
                slopes, last = net.slopes[:, start:stop], _first_row(net, depth)
                squares += multiply(slopes, units, gradient[:, last:], how)
                multiply(slopes.T, net.weights[0, low:high, last:], units, GATE)
            else:
                above = net.hidden[layer + 1, start:stop, 1:]
                multiply(above, net.transposed[layer, low:high], units, GATE)
            squares += multiply(inputs.T, units, gradient[:, first:], how)
    return squares


@inlined
def _average(moments: Array, i: int, decay: float, new: Any) -> Any:
    moment = fma(splat(decay), load(moments, (i, 0)), new)
    return store(moments, (i, 0), where_above(size(moment), splat(NEGLIGIBLE_MOMENT), moment))


@called
def _update(state: Array, settings: Settings, scale: float, lr: float, count: int) -> None:
    """Take step number ``count`` of SGD or Adam, along ``scale`` times the gradient."""
    parameters, gradient, means, squares = state[0], state[1], state[2], state[3]
    momentum, square_decay, epsilon, weight_decay, _ = settings
    if square_decay:  # Adam's averages are kept as sums, so their weights come in here
        spread = math.sqrt((1 - square_decay) / (1 - square_decay**count))
        lr *= (1 - momentum) / (1 - momentum**count)
    for i in range(len(parameters)):
        weight = load(parameters, (i, 0))
        pull = fma(splat(scale), load(gradient, (i, 0)), times(splat(weight_decay), weight))
        step = _average(means, i, momentum, pull)
        if square_decay:
            square = _average(squares, i, square_decay, times(pull, pull))
            step = over(step, fma(root(square), splat(spread), splat(epsilon)))
        store(parameters, (i, 0), fma(splat(-lr), step, weight))


def _take_steps(
    arrays: tuple[Array, ...],
    numbers: tuple[float, ...],
    programs: tuple[tuple[Any, ...], tuple[Any, ...]],
    states: Array,
    fields: Array,
    orders: Integers,
    rates: Floats,
    first_epoch: int,
    steps: tuple[int, int],
) -> tuple[int, int]:
    """Take a range of the steps in some epochs, and return how that ended, in which epoch.

    Each epoch has an order of the rows and a rate. ``fields`` (n, c) holds what the objective
    reads of each row. ``programs`` are for a full batch, and for the last of an epoch.
    """
    arrays, programs, states, fields, orders = borrowed((arrays, programs, states, fields, orders))
    net, settings = Network(*arrays), Settings(*numbers)
    batch_size = len(net.inputs)
    per_epoch = -(-len(states) // batch_size)
    for step in range(*steps):
        nth, batch = divmod(step, per_epoch)
        epoch, rows = first_epoch + nth, orders[nth, batch * batch_size : (batch + 1) * batch_size]
        n_rows = len(rows)
        program = Program(*(programs[0] if n_rows == batch_size else programs[1]))
        memory = program.memory
        memory[program.epoch_at] = epoch
        for c in range(fields.shape[1]):
            field = memory[program.fields_at + c * n_rows :]
            for i in range(n_rows):
                field[i] = fields[rows[i], c]
        for i in range(n_rows):
            for j in range(0, states.shape[1], LANES):
                store(net.inputs, (i, 1 + j), load(states, (rows[i], j)))

        outputs = _start_outputs(net, memory, program.outputs_at, n_rows)
        for start in range(0, n_rows, PIECE):
            _forward(net, start, min(start + PIECE, n_rows), outputs)
        if not interpreter.run(program):
            return OUT_OF_RANGE, epoch
        _take_slopes(net, memory, program.slopes_at, n_rows)
        _transpose_layers(net)
        for start in range(0, n_rows, PIECE):
            squares = _backward(net, start, min(start + PIECE, n_rows))
        for k in range(net.bias.shape[1]):
            squares += net.bias[1, k] ** 2

        norm = math.sqrt(squares)
        if not math.isfinite(norm):
            return NOT_FINITE, epoch
        scale = min(1.0, settings.clip_norm / (norm + 1e-6))
        _update(net.state, settings, scale, rates[nth], (epoch - 1) * per_epoch + batch + 1)
    return FINISHED, 0


@cache
def take_steps() -> Any:
    """Return ``_take_steps``, compiled once for networks of every shape."""
    real, whole, types = numba.float32, numba.int64, numba.types
    any_order = partial(types.Array, real, layout="A")
    # The fields of Network, and then of Program.
    arrays = [
        real[:, :, ::1],
        *map(any_order, (4, 2)),
        *map(any_order, (2, 3, 4)),
        real[:, :, :, ::1],
        real[:, ::1],
    ]
    program = types.Tuple([numba.uint32[:, ::1], numba.uint32[::1], real[::1], *[whole] * 4])
    signature = (
        *(types.Tuple(arrays), types.UniTuple(numba.float64, 5), types.UniTuple(program, 2)),
        *(real[:, ::1], real[:, ::1], numba.uint64[:, ::1], numba.float64[::1]),
        *(whole, types.UniTuple(whole, 2)),
    )
    return cached(_take_steps, signature)
