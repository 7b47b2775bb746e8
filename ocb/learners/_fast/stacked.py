"""Training modules of one kind together, by ``torch.vmap`` over their stacked weights."""

import copy
import math
import warnings
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.overrides import TorchFunctionMode

from ocb.learners._fast.chance import Chance
from ocb.learners._fast.replay import Replay
from ocb.learners.divergence import require_finite
from ocb.learners.member import Member, epoch_orders
from ocb.learners.recipe import Recipe
from ocb.models.networks import seeded_torch
from ocb.objectives.base import Batch, Objective

Named = dict[str, Tensor]


class Stack:
    """Copies of several members' parameters and buffers, with a first axis for the member.

    ``fields`` names what the objective reads, and ``trained`` the parameters that get a gradient.
    """

    def __init__(
        self,
        members: Sequence[Member],
        objective: Objective,
        fields: Sequence[str],
        trained: Sequence[str],
    ) -> None:
        self.members, self._objective = members, objective
        self._template = copy.deepcopy(members[0].network).train()
        self._own = [
            dict(chain(m.network.named_parameters(), m.network.named_buffers())) for m in members
        ]
        self._state = {
            name: torch.stack([own[name] for own in self._own]).detach() for name in self._own[0]
        }
        self._trained = {name: self._state.pop(name) for name in trained}
        self._gradients = list(map(torch.empty_like, self._trained.values()))
        self.device = self._gradients[0].device
        self._columns = {name: torch.cat([m.tensor(name) for m in members]) for name in fields}
        self._n_rows = len(members[0].log)
        self._chance = Chance(members)
        self._replay = Replay(self._chance.stand_in)

    def train(self, recipe: Recipe, advance: Callable[[int], None]) -> None:
        """Train the members. An optimiser treats each weight alone, so one serves them all."""
        parameters = list(self._trained.values())
        for parameter, gradient in zip(parameters, self._gradients, strict=True):
            parameter.grad = gradient
        optimizer = recipe.build_optimizer(parameters)
        orders = [epoch_orders(member.order_seed, self._n_rows) for member in self.members]
        limit = self._tensor(recipe.clip_norm or math.inf)
        self._record(0)
        for epoch in range(1, recipe.epochs + 1):
            optimizer.param_groups[0]["lr"] = recipe.rate(epoch)
            order, settings = self._rows(list(map(next, orders))), (self._tensor(epoch), limit)
            self._chance.begin(epoch)
            for rows in order.split(recipe.rows_per_step(self._n_rows), dim=1):
                self._replay(self._differentiate, rows.flatten(), *settings)
                optimizer.step()
                advance(rows.numel())
            require_finite(parameters, epoch)
            self._record(epoch)
        self._write_back()

    def rehearse(self, size: int) -> list[Tensor]:
        """Record a step, and return its replay's gradients on the first rows, in epoch 1."""
        buffers = {name: self._state[name].clone() for name, _ in self._template.named_buffers()}
        for rows, epoch in (np.arange(self._n_rows)[::-1], 2), (np.arange(size), 1):
            inputs = self._rows(rows[:size]).flatten(), *map(self._tensor, (epoch, math.inf))
            self._chance.begin(epoch)
            self._replay(self._differentiate, *inputs)
            for name, before in buffers.items():
                self._state[name].copy_(before)
        return self._gradients

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, device=self.device)

    def _rows(self, own_rows: Any) -> Tensor:
        """Return where rows of each member's own log lie in the columns."""
        return self._tensor(own_rows + self._n_rows * np.arange(len(self.members))[:, None])

    def _differentiate(self, rows: Tensor, epoch: Tensor, limit: Tensor) -> None:
        """Find each member's gradient on its share of the rows, clipped to ``limit``."""
        objective = self._objective

        def loss(trained: Named, others: Named, fields: Named) -> Tensor:
            with _AsInThePlainLoop():
                outputs = functional_call(self._template, trained | others, fields["states"])
                batch = Batch(fields | {"epoch": epoch})
                return objective(objective.prediction(outputs, many=True), batch)

        fields = {
            name: column.index_select(0, rows).unflatten(0, (len(self.members), -1))
            for name, column in self._columns.items()
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")  # a loop is slower
            # Inside vmap, a weight's gradient has the weight's layout; outside, it is transposed.
            for_each = torch.vmap(torch.func.grad(loss), randomness="different")
            _clip(for_each(self._trained, self._state, fields).values(), limit, self._gradients)

    def _record(self, epoch: int) -> None:
        if watched := [member for member in self.members if member.watched is not None]:
            self._write_back()
        for member in watched:
            with seeded_torch(0, self.device):
                member.record(epoch, self._objective)

    @torch.no_grad()
    def _write_back(self) -> None:
        for name, stacked in (self._trained | self._state).items():
            for own, values in zip(self._own, stacked, strict=True):
                own[name].copy_(values)


def _clip(gradients: Collection[Tensor], limit: Tensor, outputs: Sequence[Tensor]) -> None:
    """Clip each member's gradient as ``clip_grad_norm_`` does, and write it to ``outputs``."""
    norm = torch.linalg.vector_norm
    norms = torch.stack([norm(one.reshape(len(one), -1), dim=1) for one in gradients])
    scale = (limit / (norm(norms, dim=0) + 1e-6)).clamp(max=1)
    for one, output in zip(gradients, outputs, strict=True):
        torch.mul(one, scale.view(-1, *[1] * (one.ndim - 1)), out=output)


class _AsInThePlainLoop(TorchFunctionMode):
    """Writes out the functions for which vmap's own rule gives something else."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_dropout = func is nn.functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1
        if is_dropout and args[0].is_cpu:  # the mask is drawn in the order of the units' memory
            units, kept = args[0], 1 - kwargs["p"]
            mask = torch.empty_like(units).bernoulli_(kept).div_(kept)
            return units.mul_(mask) if kwargs["inplace"] else units * mask
        if func is nn.functional.embedding and kwargs["padding_idx"] is not None:
            found = func(*args, **kwargs | {"padding_idx": None})  # vmap fixes only the first's
            is_padding = args[0] == kwargs["padding_idx"] % len(args[1])
            return torch.where(is_padding[..., None], found.detach(), found)
        if func is nn.functional.one_hot and (count := [*args, *kwargs.values(), -1][1]) > 0:
            zeros = args[0].new_zeros(*args[0].shape, count)  # under grad, torch's reads its input
            return zeros.scatter(-1, args[0][..., None], 1)
        return func(*args, **kwargs)
