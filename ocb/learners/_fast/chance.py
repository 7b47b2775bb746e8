"""Giving each network of a stack the random numbers that it would draw in the plain loop."""

from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from ocb.learners._fast.dispatcher import draws, tensors_in, writes_in_place
from ocb.learners.member import Member
from ocb.models.networks import random_state, seeded_torch


class Chance:
    """The members' generators, which take turns in the default one's place."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._epoch, self._turns = 1, cycle(range(len(members)))
        self._generators: dict[torch.device, list[torch.Generator]] = {}

    def begin(self, epoch: int) -> None:
        """Start from an epoch's seeds."""
        self._epoch, self._generators = epoch, {}

    def stand_in(self, operator: Any, args: Any) -> Callable[..., Any]:
        """Return the operator or, if it draws, a function that runs it once for each member."""

        def for_each_member(*args: Any, **kwargs: Any) -> Any:
            named = kwargs.get("device") or tensors_in(args)[0].device
            device = torch.empty(0, device=named).device  # "cuda" and "cuda:0" share a generator
            generators, (get_state, set_state) = self._generators_on(device), random_state(device)
            if operator is torch.ops.aten.bernoulli_.float:  # dropout's, so worth a short cut
                for mask, generator in zip(args[0].chunk(len(generators)), generators, strict=True):
                    mask.bernoulli_(*args[1:], generator=generator)
                return args[0]
            results = []
            with seeded_torch(0, device):  # not every operator takes a generator
                for number, own in self._calls(args):
                    set_state(generators[number].get_state())
                    results.append(operator(*own, **kwargs))
                    generators[number].set_state(get_state())
            if writes_in_place(operator):
                return args[0]
            if isinstance(results[0], Tensor):
                return torch.cat(results)
            return tuple(map(torch.cat, zip(*results, strict=True)))

        return for_each_member if draws(operator, args) else operator

    def _calls(self, args: Any) -> Iterable[tuple[int, Any]]:
        """Divide tensors and shapes among the members, which vmap lays along the first axis."""
        if not any(isinstance(one, Tensor | list) for one in args):  # vmap loops, as for randperm
            return [(next(self._turns), args)]
        count = len(self._members)

        def shares(one: Any) -> Sequence[Any]:
            if isinstance(one, Tensor):
                return one.chunk(count)
            return [[one[0] // count, *one[1:]] if isinstance(one, list) else one] * count

        return enumerate(zip(*map(shares, args), strict=True))

    def _generators_on(self, device: torch.device) -> list[torch.Generator]:
        if device not in self._generators:
            seeds = (member.noise_seed(self._epoch) for member in self._members)
            self._generators[device] = [torch.Generator(device).manual_seed(one) for one in seeds]
        return self._generators[device]
