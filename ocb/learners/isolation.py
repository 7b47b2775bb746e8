"""Keeping an objective's state, such as a counter or a running mean, to the run that made it."""

import copy
import pickle
import random
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, NoReturn, cast

import numpy as np
import torch
from torch.nn.parameter import is_lazy

from ocb._util.copying import copy_with_state
from ocb._util.fingerprint import fingerprint
from ocb._util.inspection import Opaque, is_leaf, library_of, parts, reachable
from ocb.models.networks import Model
from ocb.objectives.base import Objective

GENERATORS = random.Random, np.random.Generator, np.random.RandomState, torch.Generator
_GLOBAL_GENERATORS = [cast("Any", module.random).__self__ for module in (random, np.random)]
# Their objects may hold the user's state beside something that cannot be copied.
_HOLDERS = {"builtins", "collections", "functools", "types", "argparse", "torch", "ocb"}
_ADVICE = "Write a schedule with batch.epoch, or keep the state in the function's own variables"


@contextmanager
def own_copy(objective: Objective, model: Model) -> Iterator[Objective]:
    """Yield a copy of the objective with its state, and raise if using it changes the original.

    What the model can reach too stays shared, so that its hooks still speak to the objective.
    """
    shared = [*reachable(model), *outsiders(objective), *_GLOBAL_GENERATORS]
    before = state_hash(objective, shared)
    try:
        copied = copy_with_state(objective, shared)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(
            f"objective {objective.name} cannot be copied for each run ({error}). {_ADVICE}"
        ) from None
    yield copied
    if state_hash(objective, shared) != before:
        raise ValueError(
            f"objective {objective.name} keeps state in a class or a module, so one run would "
            f"change the next. {_ADVICE}"
        )


def outsiders(objective: Any) -> list[Any]:
    """Return what an objective uses that cannot be copied, such as a file or a progress bar."""
    found = list(filter(_cannot_be_copied, reachable(objective)))
    return [one for one in found if not isinstance(one, Iterator) or hasattr(one, "write")]


def state_hash(thing: Any, ignored: Iterable[Any]) -> str:
    """Hash a thing, but not what is ``ignored``, nor how far its random generators have got."""
    ids = set(map(id, ignored))
    return fingerprint(
        thing, lambda x: [] if id(x) in ids or isinstance(x, GENERATORS) else parts(x)
    )


@contextmanager
def rehearsal(objective: Objective, model: Model) -> Iterator[Objective]:
    """Yield a copy that can be called without moving the objective's state or random numbers on."""
    pythons, numpys = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with own_copy(objective, model) as copied:
            yield copied
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)  # noqa: NPY002


@contextmanager
def untouched(model: Model) -> Iterator[None]:
    """Raise if a gradient reaches the weights of the module that the network was copied from."""

    def refuse(_: torch.Tensor) -> NoReturn:
        raise ValueError(
            "the objective depends on the parameters of the module given as model, but a copy of "
            "that module is trained, so a penalty on them would do nothing. Use "
            "Recipe(weight_decay=...) for a penalty, or detach() what is meant to stay fixed"
        )

    with ExitStack() as hooks:
        for thing in reachable(model):
            if isinstance(thing, torch.nn.Parameter) and thing.requires_grad and not is_lazy(thing):
                hooks.enter_context(thing.register_hook(refuse))
        yield


def _cannot_be_copied(thing: Any) -> bool:
    if isinstance(thing, torch.Tensor):
        return not thing.is_leaf
    if is_leaf(thing) or isinstance(thing, FunctionType | ModuleType | type):
        return False
    if isinstance(thing, MappingProxyType) or any(isinstance(one, Opaque) for one in parts(thing)):
        return True
    if (library_of(type(thing)) or "builtins").partition(".")[0] in _HOLDERS:
        return False
    try:
        copy.deepcopy(thing)
    except Exception:  # each library has its own way of failing
        return True
    return False
