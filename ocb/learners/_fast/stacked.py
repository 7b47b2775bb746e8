"""Training modules of one kind together, by ``torch.vmap`` over their stacked weights."""

import copy
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.overrides import TorchFunctionMode

from ocb.learners._fast.tape import Unsupported
from ocb.learners.divergence import require_finite
from ocb.learners.member import Member, epoch_orders
from ocb.learners.recipe import Recipe
from ocb.objectives.base import Batch, Objective


class Stack:
    """Copies of several networks' parameters and buffers, with a first axis for the network."""

    def __init__(self, networks: Sequence[nn.Module], *, has_dropout: bool) -> None:
        self._networks = networks
        self._template = copy.deepcopy(networks[0]).train()
        parameters, buffers = torch.func.stack_module_state(list(networks))
        self._tensors = parameters | buffers
        self.trained = [p for p in parameters.values() if p.requires_grad]
        # Tied weights have several names. Torch would look for them again at every step.
        places = {id(one): place for place, one in enumerate(_named(self._template).values())}
        named = _named(self._template, remove_duplicate=False)
        self._places = {name: places[id(tensor)] for name, tensor in named.items()}
        self._generators = [torch.Generator() for _ in networks]
        self._dropout = Dropout(self._generators)
        self._mode = self._dropout if has_dropout else nullcontext()
        self._numbers = torch.arange(len(networks))

    def seed(self, seeds: Sequence[int]) -> None:
        """Seed each network's dropout."""
        for generator, seed in zip(self._generators, seeds, strict=True):
            generator.manual_seed(seed)

    def loss(self, objective: Objective, fields: dict[str, Tensor], epoch: Tensor) -> Tensor:
        """Return the sum of the networks' losses, each on its own row of the fields."""

        def one(number: Tensor, *tensors: Tensor) -> Tensor:  # vmap is slow to unpack a dict
            state = {name: tensors[place] for name, place in self._places.items()}
            own = dict(zip(fields, tensors[len(self._tensors) :], strict=True), epoch=epoch)
            self._dropout.number = number
            with self._mode:
                outputs = functional_call(self._template, state, own["states"], tie_weights=False)
                return objective(objective.prediction(outputs, many=True), Batch(own))

        given = self._numbers, *self._tensors.values(), *fields.values()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")  # a loop is slower
            losses = torch.vmap(one, randomness="same")(*given)
        return torch.sum(losses)

    def clip(self, limit: float) -> None:
        """Clip each network's gradient by its own norm, as ``clip_grad_norm_`` does."""
        gradients = [p.grad for p in self.trained if p.grad is not None]
        norms = [
            torch.linalg.vector_norm(g[..., None], dim=[*range(1, g.ndim + 1)]) for g in gradients
        ]
        scale = (limit / (torch.linalg.vector_norm(torch.stack(norms), dim=0) + 1e-6)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(scale.view(-1, *[1] * (gradient.ndim - 1)))

    @torch.no_grad()
    def write_back(self) -> None:
        """Copy the present values into the networks."""
        for number, network in enumerate(self._networks):
            for name, tensor in _named(network).items():
                tensor.copy_(self._tensors[name][number])


def _named(network: nn.Module, **options: Any) -> dict[str, Tensor]:
    return dict([*network.named_parameters(**options), *network.named_buffers(**options)])


class Dropout(TorchFunctionMode):
    """Drops, in network ``number``, the units that its own generator would drop in the plain loop.

    With no generators it only notes whether there is any dropout, and what vmap would get wrong.
    """

    def __init__(self, generators: Sequence[torch.Generator] = ()) -> None:
        super().__init__()
        self._generators = generators
        self._masks: dict[Any, tuple[Tensor, Sequence[Tensor]]] = {}
        self.number: Any = None
        self.is_used = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.embedding and kwargs["padding_idx"] is not None:
            raise Unsupported("vmap keeps only the first network's padding fixed")
        is_dropout = func is nn.functional.dropout and kwargs["training"] and 0 < kwargs["p"] < 1
        if not (is_dropout and args[0].is_cpu):
            return func(*args, **kwargs)
        self.is_used, units, kept = True, args[0], 1 - kwargs["p"]
        if not self._generators:
            return units * 1
        if (kind := (units.shape, units.dtype)) not in self._masks:
            masks = torch.empty((len(self._generators), *units.shape), dtype=units.dtype)
            self._masks[kind] = masks, masks.unbind()
        masks, each = self._masks[kind]
        for mask, generator in zip(each, self._generators, strict=True):
            mask.bernoulli_(kept, generator=generator)
        mask = nn.functional.embedding(self.number, masks.flatten(1)).view(units.shape).div_(kept)
        return units.mul_(mask) if kwargs["inplace"] else units * mask


def train_stacked(
    members: Sequence[Member],
    objective: Objective,
    recipe: Recipe,
    field_names: Sequence[str],
    has_dropout: bool,
    advance: Callable[[int], None],
) -> None:
    """Train members of one shape together. An optimiser treats each weight alone, so one serves."""
    stack = Stack([member.network for member in members], has_dropout=has_dropout)
    optimizer, device = recipe.build_optimizer(stack.trained), stack.trained[0].device
    n_rows = len(members[0].log)
    columns = {name: torch.cat([one.tensor(name) for one in members]) for name in field_names}
    orders = [epoch_orders(member.order_seed, n_rows) for member in members]
    first_rows = n_rows * np.arange(len(members))[:, None]
    watched = [member for member in members if member.watched is not None]
    for member in watched:
        member.record(0, objective)

    for epoch in range(1, recipe.epochs + 1):
        optimizer.param_groups[0]["lr"] = recipe.rate(epoch)
        if has_dropout:
            stack.seed([member.noise_seed(epoch) for member in members])
        order = torch.tensor(np.array(list(map(next, orders))) + first_rows, device=device)
        for rows in order.split(recipe.rows_per_step(n_rows), dim=1):
            flat = rows.reshape(-1)
            fields = {
                k: v.index_select(0, flat).unflatten(0, rows.shape) for k, v in columns.items()
            }
            optimizer.zero_grad()
            stack.loss(objective, fields, torch.tensor(epoch, device=device)).backward()
            if recipe.clip_norm is not None:
                stack.clip(recipe.clip_norm)
            optimizer.step()
            advance(rows.numel())
        require_finite(stack.trained, epoch)
        if watched:
            stack.write_back()
        for member in watched:
            member.record(epoch, objective)
    stack.write_back()
