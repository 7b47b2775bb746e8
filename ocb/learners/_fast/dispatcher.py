"""Seeing each operator that torch runs. This is ocb's only use of a private part of torch."""

from typing import Any

from torch import Tag, Tensor, fx
from torch.utils._python_dispatch import TorchDispatchMode


class Mode(TorchDispatchMode):
    """Inside ``with``, this thread's operators, autograd's included, go to ``on_operator``."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import torch's compiler, which takes over a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__.removesuffix("_")
        return self.on_operator(func, name, args, kwargs or {})

    def on_operator(self, operator: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Return the operator's result. Its ``name`` lacks the mark of writing in place."""
        raise NotImplementedError


def writes_in_place(operator: Any) -> bool:
    """Return whether an operator changes its first argument."""
    return bool(operator.overloadpacket.__name__.endswith("_"))


def draws(operator: Any, args: Any) -> bool:
    """Return whether an operator draws random numbers. Attention does so only with dropout."""
    if "attention" in operator.__name__ and not any(isinstance(x, float) and x for x in args):
        return False
    return Tag.nondeterministic_seeded in operator.tags


def storage(tensor: Tensor) -> int:
    """Return what a tensor and its views have in common."""
    return tensor.untyped_storage().data_ptr()


def tensors_in(*nest: Any) -> list[Tensor]:
    """Return the tensors in nested lists, tuples and dicts."""
    leaves: list[Any] = []
    fx.node.map_aggregate(nest, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]
