"""Repeating the operators that a pure function ran, without its Python, vmap or autograd."""

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

import torch
from torch import Tensor, fx

from ocb.learners._fast.dispatcher import Mode, tensors_in

StandIn = Callable[[Any, Any], Callable[..., Any]]  # from an operator and its arguments


class Replay:
    """Records a function's first call on tensors of each shape, and repeats that for later ones.

    It leaves its results in other tensors. Those that it reads may change in place between calls.
    """

    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in = stand_in
        self._recorded: dict[Any, Callable[..., Any]] = {}

    def __call__(self, function: Callable[..., Any], *inputs: Tensor) -> None:
        if (shapes := tuple(tensor.shape for tensor in inputs)) not in self._recorded:
            recorder = _Recorder(inputs, self._stand_in)
            with recorder:
                function(*inputs)
            self._recorded[shapes] = recorder.finish()
            return
        try:
            self._recorded[shapes](*inputs)
        except _OtherTurn as turn:  # pure code reads a value only to check it, and says why best
            function(*inputs)
            raise turn from None


class _OtherTurn(RuntimeError):
    pass


def _require_same(found: Any, recorded: Any) -> None:
    if found != recorded:
        raise _OtherTurn(f"a value that steers the training step was {recorded}, and is {found}")


class _Recorder(Mode):
    def __init__(self, inputs: Sequence[Tensor], stand_in: StandIn) -> None:
        super().__init__()
        self._stand_in, self._graph = stand_in, fx.Graph()
        self._nodes: dict[Tensor, fx.Node] = {}  # tensors hash by identity
        self._given: list[Tensor] = []  # the inputs, and then whatever else no operator made
        fx.node.map_aggregate(inputs, self._node)

    def _node(self, thing: Any) -> Any:
        if not isinstance(thing, Tensor):
            return thing
        if thing not in self._nodes:
            self._nodes[thing] = self._graph.placeholder(f"given_{len(self._given)}")
            self._given.append(thing)
        return self._nodes[thing]

    def on_operator(self, operator: Any, name: str, args: Any, kwargs: Any) -> Any:
        function = self._stand_in(operator, args)
        result = function(*args, **kwargs)
        nodes: Any = fx.node.map_aggregate((args, kwargs), self._node)
        node = self._graph.call_function(function, *nodes)
        if isinstance(result, Tensor):
            self._nodes[result] = node
        elif tensors_in(result):
            for place, one in enumerate(result):
                self._nodes[one] = self._graph.call_function(getitem, (node, place))
        else:
            self._graph.call_function(_require_same, (node, result))
        return result

    def finish(self) -> Callable[..., Any]:
        self._graph.output(None)
        forward, given = fx.GraphModule({}, self._graph).forward, self._given
        return torch.no_grad()(lambda *inputs: forward(*inputs, *given[len(inputs) :]))
