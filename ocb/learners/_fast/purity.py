"""Evidence that some code does the same thing at every step, so that one call shows all of it.

It rests on three facts. The code can reach only plain data and mathematics, which we read off its
variables. No tensor's value reaches Python or decides a shape, which we watch for in one call. And
that call changes nothing. The next call then starts from the same state, and takes the same turns.
"""

import dis
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ocb._util.inspection import Opaque, Sink, library_of, names_in, reachable
from ocb.learners._fast.dispatcher import Mode, draws, storage, tensors_in, writes_in_place

_TRUSTED = re.compile(
    r"torch(\.(nn|functional|special|linalg|fft|distributions|autograd|_tensor|_C)\b.*)?"
    r"|torch\.(_jit_internal|utils\._contextlib)|numpy(\.(linalg|_core)\b.*)?"
    r"|ocb(\.(objectives|images)\b.*)?"
    r"|builtins|math|_?operator|_?functools|_?collections|copyreg|types|typing|enum|abc|argparse"
)
# The ways out of those libraries: to chance, the clock, files, and the interpreter itself.
_WAYS_OUT = re.compile(
    r".*(random|seed|rng_state|datetime|fromfile|tofile|txt|memmap).*|__(?!init__|name__).*__"
    r"|load|save|savez.*|open|print|input|eval|exec|id|hash|globals|locals|vars|setattr|delattr|breakpoint"
)
_ASSIGNMENTS = {"STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL"}
_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_SAME_AT_EVERY_STEP = {"shape", "size", "dim", "ndim", "numel", "__len__", "dtype", "device"}
_SAME_AT_EVERY_STEP |= {"is_floating_point", "is_complex", "is_cuda", "is_cpu", "is_nested"}
_SAME_AT_EVERY_STEP |= {"is_sparse", "layout", "__setitem__", "__hash__"}


class Impure(Exception):
    """The code may do something else at a later step."""


def call_if_pure(
    call: Callable[[], object],
    code: object,
    writable: Iterable[Tensor] = (),
    *,
    may_draw: bool = False,
) -> int:
    """Make a ``call`` that runs ``code``, and return the bytes of the tensors that it makes.

    Raises ``Impure`` without that evidence, and leaves the code's state as it was. Only the
    ``writable`` tensors, such as a module's running statistics, may change. ``may_draw`` allows
    random numbers from torch's default generators.
    """
    things = reachable(code)
    for thing in things:
        if cause := _danger(thing):
            raise Impure(f"it uses {cause}")
    _require_no_untrusted_submodule(things)
    attributes = [getattr(thing, "__dict__", None) for thing in things if not library_of(thing)]
    mutable = list, dict, set, np.ndarray
    kept = [(one, one.copy()) for one in (*things, *attributes) if isinstance(one, mutable)]
    operators = _WatchOperators(writable, may_draw)
    functions = _WatchFunctions(operators.refuse)
    try:
        with operators, functions:
            call()
    finally:
        changed = [_put_back(container, before) for container, before in kept]
    if any(changed) or operators.refusal:  # a bare ``except`` may have hidden the refusal
        raise Impure(operators.refusal or "it keeps state from one call to the next")
    return operators.n_bytes


def _danger(thing: Any) -> str | None:
    if isinstance(thing, Opaque):
        return f"a {thing.kind}"
    if isinstance(thing, Sink | Iterator | deque | bytearray):
        return f"a {type(thing).__name__.lower()}, which keeps state"
    if library := library_of(thing):
        name = getattr(thing, "__name__", "")
        is_safe = _TRUSTED.fullmatch(library) and not _WAYS_OUT.fullmatch(name.strip("_"))
        return None if is_safe else f"{name} from {library}"
    if isinstance(thing, CodeType) and thing.co_name not in ("__init__", "__post_init__"):
        for step in dis.get_instructions(thing):
            is_nonlocal = step.opname.endswith("E_DEREF") and step.argval in thing.co_freevars
            if is_nonlocal or step.opname in _ASSIGNMENTS:
                return f"an assignment to {step.argval}"
        spelt = {text for text in thing.co_consts if isinstance(text, str) and text.isidentifier()}
        names = names_in(thing) | (spelt if "getattr" in thing.co_names else set())
        return next(filter(_WAYS_OUT.fullmatch, sorted(names)), None)
    return None


def _require_no_untrusted_submodule(things: list[Any]) -> None:
    names = set().union(*(names_in(one) for one in things if isinstance(one, CodeType)))
    modules = [one for one in things if isinstance(one, ModuleType) and library_of(one)]
    for module in modules:
        for inner in map(vars(module).get, names):
            if isinstance(inner, ModuleType) and inner not in modules:
                if cause := _danger(inner):
                    raise Impure(f"it uses {cause}")
                modules.append(inner)


def _put_back(container: Any, before: Any) -> bool:
    """Undo any change to a container, and return whether there was one."""
    if isinstance(container, np.ndarray):
        if changed := container.tobytes() != before.tobytes():
            container[...] = before
        return bool(changed)

    def contents(one: Any) -> list[int]:
        ids = list(map(id, [*one, *one.values()] if isinstance(one, dict) else one))
        return sorted(ids) if isinstance(one, set) else ids

    if changed := contents(container) != contents(before):
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(before)
    return bool(changed)


class _WatchOperators(Mode):
    """Stops an operator, before it runs, that draws at random, reads data or changes state."""

    def __init__(self, writable: Iterable[Tensor], may_draw: bool) -> None:
        super().__init__()
        self._made, self._may_draw = set(map(storage, writable)), may_draw
        self.n_bytes = 0
        self.refusal: str | None = None

    def refuse(self, cause: str) -> None:
        self.refusal = cause
        raise Impure(cause)

    def on_operator(self, operator: Any, name: str, args: Any, kwargs: Any) -> Any:
        tags = operator.tags
        if draws(operator, args) and not (self._may_draw and _uses_default(args, kwargs)):
            self.refuse(f"it draws random numbers, in {name}")
        has_mask = name != "index" or any(i.dtype == torch.bool for i in tensors_in(args[1]))
        if torch.Tag.dynamic_output_shape in tags and has_mask:
            self.refuse(f"the data decides a shape, in {name}")
        if torch.Tag.data_dependent_output in tags:
            self.refuse("it turns a tensor into a Python number")
        targets = tensors_in(args[0]) if writes_in_place(operator) else []
        if "out" in operator.__name__.partition(".")[2] or not self._made >= set(
            map(storage, targets)
        ):
            self.refuse(f"it writes to a tensor that outlives the call, in {name}")
        given = set(map(storage, tensors_in(args, kwargs)))
        result = operator(*args, **kwargs)
        for tensor in tensors_in(result):
            if storage(tensor) not in given:
                self._made.add(storage(tensor))
                self.n_bytes += tensor.untyped_storage().nbytes()
        return result


def _uses_default(args: Any, kwargs: Any) -> bool:
    return not any(isinstance(one, torch.Generator) for one in (*args, *kwargs.values()))


class _WatchFunctions(TorchFunctionMode):
    """Stops anything but a tensor, or a fact about its shape, from coming out of a tensor."""

    def __init__(self, refuse: Callable[[str], None]) -> None:
        super().__init__()
        self._refuse = refuse
        self._assertions: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        # ``torch.distributions`` asks whether its arguments are valid, and goes on only if so.
        if name == "__bool__" and any(args[0] is one for one in self._assertions):
            return True
        # ``one_hot`` likewise reads its input, but only to check the range.
        if name == "one_hot" and (count := [*args, *kwargs.values(), -1][1]) > 0:
            return (args[0][..., None] == torch.arange(count).to(args[0])).long()
        if name in ("backward", "numpy", "__array__"):  # too late to undo, once they have run
            self._refuse(f"it calls {name}")
        if name in _CONSTRUCTORS and tensors_in(
            [one for one in args if isinstance(one, list | tuple)]
        ):
            self._refuse("it makes a tensor from a list of tensors, where torch.stack would do")
        result = func(*args, **kwargs)
        if name == "_is_all_true":
            self._assertions.append(result)
        if tensors_in(args, kwargs) and not tensors_in(result) and name not in _SAME_AT_EVERY_STEP:
            self._refuse(f"it reads a tensor's {name}")
        return result
