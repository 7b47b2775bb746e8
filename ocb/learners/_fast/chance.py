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
    """The states of the members' generators, which take turns in the default one's place."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._epoch, self._turns = 1, cycle(range(len(members)))
        self._states: dict[torch.device, list[Tensor]] = {}

    def begin(self, epoch: int) -> None:
        """Start from an epoch's seeds."""
        self._epoch, self._states = epoch, {}

    def stand_in(self, operator: Any, args: Any) -> Callable[..., Any]:
        """Return the operator or, if it draws, a function that runs it once for each member."""

        def for_each_member(*args: Any, **kwargs: Any) -> Any:
            named = kwargs.get("device") or tensors_in(args)[0].device
            device = torch.empty(0, device=named).device  # "cuda" and "cuda:0" share a generator
            states, (get_state, set_state) = self._states_on(device), random_state(device)
            results = []
            with seeded_torch(0, device):  # not every operator takes a generator
                for number, own in self._calls(args):
                    set_state(states[number])
                    results.append(operator(*own, **kwargs))
                    states[number] = get_state()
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

    def _states_on(self, device: torch.device) -> list[Tensor]:
        if device not in self._states:
            seeds = (member.noise_seed(self._epoch) for member in self._members)
            generator = torch.Generator(device)
            self._states[device] = [generator.manual_seed(seed).get_state() for seed in seeds]
        return self._states[device]
