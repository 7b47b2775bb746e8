"""Training an ``MLP`` in the kernel: laying out its weights and data, and taking them back."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from ocb._util.validation import Floats
from ocb.learners._fast import kernel
from ocb.learners._fast.interpreter import Array, Program
from ocb.learners._fast.lanes import LANES
from ocb.learners._fast.recording import EXACT_BELOW
from ocb.learners.divergence import NOT_FINITE, TrainingDiverged
from ocb.learners.member import Member, order_tables
from ocb.learners.recipe import ADAM_EPSILON, ADAM_SQUARE_DECAY, Recipe
from ocb.models.networks import MLP
from ocb.objectives.base import Objective

# Between calls, Python draws the next orders and hears Ctrl-C.
_WORK_PER_CALL = 5e8
_ROWS_PER_CALL = 30_000
_WORK_PER_FLOAT = 20  # of a program
_CACHE_LINE = 16


def step_work(model: MLP, dim: int, n_actions: int, batch_size: int) -> int:
    """Return roughly the multiply-adds of the kernel's forward pass, with the update as 4 rows."""
    padded = _round_up(model.width, LANES)
    return (batch_size + 4) * padded * (1 + dim + (model.depth - 1) * padded + n_actions)


def train_compiled(
    member: Member,
    objective: Objective,
    recipe: Recipe,
    model: MLP,
    programs: Sequence[Program],
    field_names: Sequence[str],
    advance: Callable[[int], None],
) -> None:
    """Train one member with programs, from :func:`record`, for a full batch and for the last."""
    n_rows, dim, n_actions = member.shape
    size = recipe.rows_per_step(n_rows)
    per_epoch = math.ceil(n_rows / size)
    net = _allocate(model, dim, n_actions, size)
    pairs = list(_pairs(member.network, net))
    for own, packed in pairs:
        packed[...] = own
    is_adam = recipe.optimizer == "adam"
    numbers = recipe.momentum, is_adam * ADAM_SQUARE_DECAY, ADAM_EPSILON, recipe.weight_decay
    columns = [np.empty((n_rows, 0)), *map(member.column, field_names)]
    states = np.zeros((n_rows + LANES, dim), np.float32)[:n_rows]  # a vector may read past the end
    states[...] = member.log.states
    fixed = (
        tuple(net),
        tuple(map(float, kernel.Settings(*numbers, recipe.clip_norm or math.inf))),
        tuple(tuple(one._replace(memory=one.memory.copy())) for one in programs),
        states,
        np.ascontiguousarray(
            np.concatenate([c.reshape(n_rows, -1) for c in columns], 1), np.float32
        ),
    )

    def write_back() -> None:
        for own, packed in pairs:
            own[...] = packed

    work = step_work(model, dim, n_actions, size) + _WORK_PER_FLOAT * programs[0].memory.size
    steps_per_call = max(1, int(_WORK_PER_CALL // work))
    stride = 1 if member.watched is not None else -(-_ROWS_PER_CALL // n_rows)
    stride = math.ceil(recipe.epochs / math.ceil(recipe.epochs / stride))  # to waste few orders
    orders, take_steps = order_tables(member.order_seed, n_rows, stride), kernel.take_steps()
    if member.watched is not None:
        member.record(0, objective)
    for first in range(1, recipe.epochs + 1, stride):
        rates = _rates(recipe, range(first, recipe.epochs + 1)[:stride])
        next_orders, n_steps = next(orders).view(np.uint64), len(rates) * per_epoch
        for start in range(0, n_steps, steps_per_call):
            stop = min(n_steps, start + steps_per_call)
            _require_finished(*take_steps(*fixed, next_orders, rates, first, (start, stop)))
            advance(stop * n_rows // per_epoch - start * n_rows // per_epoch)
        if member.watched is not None:
            write_back()
            member.record(first, objective)
    write_back()


@lru_cache(maxsize=256)
def _rates(recipe: Recipe, epochs: range) -> Floats:
    return np.array(list(map(recipe.rate, epochs)))


def _require_finished(status: int, epoch: int) -> None:
    if status == kernel.NOT_FINITE:
        raise TrainingDiverged.in_epoch(epoch, NOT_FINITE)
    if status == kernel.OUT_OF_RANGE:
        raise ValueError(
            f"in epoch {epoch}, the objective has an index or a distribution's argument out of "
            f"range, or a whole number past {EXACT_BELOW:,}: clamp it, or convert it with float()"
        )


def _round_up(number: int, unit: int) -> int:
    return unit * math.ceil(number / unit)


def _zeros(*shape: int) -> Array:
    # torch aligns to cache lines and NumPy does not; a vector across two lines loads twice.
    return torch.zeros(shape, dtype=torch.float32, device="cpu").numpy()


def _after_ones(*shape: int) -> Array:
    """Zeros, after a column of ones. That ends a cache line, so rows share no cache sets either."""
    array = _zeros(*shape[:-1], _CACHE_LINE + shape[-1])[..., _CACHE_LINE - 1 :]
    array[..., 0] = 1
    return array


def _allocate(model: MLP, dim: int, n_actions: int, batch_size: int) -> kernel.Network:
    """Units that pad a block have zero weights, so they never fire or learn."""
    depth, padded = model.depth, _round_up(model.width, LANES)
    blocks, rows = padded // LANES, 1 + dim + (depth - 1) * (1 + padded) + n_actions
    state = _zeros(4, blocks * rows + math.ceil(n_actions / LANES), LANES)
    layers = _after_ones(depth, batch_size, padded)
    return kernel.Network(
        state=state,
        weights=state[:2, : blocks * rows].reshape(2, blocks, rows, LANES),
        bias=state[:2, blocks * rows :].reshape(2, -1)[:, :n_actions],
        inputs=_after_ones(batch_size, _round_up(dim, LANES))[:, : 1 + dim],
        hidden=layers[..., : 1 + model.width],
        blocks=layers[..., 1:].reshape(depth, -1, blocks, LANES).swapaxes(1, 2),
        transposed=_zeros(depth - 1, blocks, padded, LANES),
        slopes=_zeros(n_actions, _round_up(batch_size, LANES)),
    )


def _pairs(network: nn.Module, net: kernel.Network) -> Iterator[tuple[Array, Array]]:
    """Yield views of the network's parameters, each beside its place in the kernel's layout."""
    *hidden, output_weights, output_bias = (p.detach().numpy() for p in network.parameters())
    yield output_bias, net.bias[0]
    layers, first = [(output_weights, net.weights.shape[2] - len(output_weights))], 0
    for weights, bias in zip(hidden[::2], hidden[1::2], strict=True):
        layers += [(bias[None], first), (weights.T, first + 1)]
        first += 1 + net.transposed.shape[2] if first else net.inputs.shape[1]
    for matrix, first in layers:
        packed = net.weights[0, :, first : first + len(matrix)].swapaxes(0, 1)
        whole, rest = divmod(matrix.shape[1], LANES)
        yield matrix[:, : whole * LANES].reshape(len(matrix), whole, LANES), packed[:, :whole]
        yield matrix[:, whole * LANES :], packed[:, -1, :rest]
