"""What a piece of the user's code is made of, and so all that it can reach.

A function leads to its code, defaults and closure, and to the globals and imports that it names.
A module of the user's leads to everything in it. Libraries are known by name alone.
"""

import ast
import copyreg
import dis
import itertools
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch

Parts = Callable[[Any], Iterable[Any]]

ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes)
PACKAGE = Path(__file__).parents[1]
INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())

_EVERY_MODULE_HAS = vars(torch.nn.Module())
_WRITTEN_BY_DATACLASS = {"__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__"}
_WRITTEN_BY_DATACLASS |= {"__replace__"}


@dataclass(frozen=True)
class Opaque:
    """Stands for the inside of something that cannot be looked into, such as an open file."""

    kind: str


class Sink:
    """Stands for a list that the code only appends to, and so cannot be swayed by."""


def reducers() -> dict[type, Callable[[Any], Any]]:
    """Return pickle's table, with the commonest counter, which shows its state only as text."""
    return copyreg.dispatch_table | {
        itertools.count: lambda count: (type(count), ast.literal_eval(f"{repr(count)[5:-1]},)"))
    }


def reachable(*things: Any, skipped: Iterable[Any] = ()) -> list[Any]:
    """Return the things, their parts and so on, each once, but not the parts of the ``skipped``."""
    found = {id(thing): thing for thing in skipped}
    waiting = list(things)
    while waiting:
        thing = waiting.pop()
        if not (is_leaf(thing) or isinstance(thing, torch.Tensor) or id(thing) in found):
            waiting += parts(thing)
        if not isinstance(thing, ATOMS):
            found[id(thing)] = thing
    return list(found.values())


def is_leaf(thing: Any) -> bool:
    """Return whether a thing is a plain value or an array of them."""
    return isinstance(thing, ATOMS) or (isinstance(thing, np.ndarray) and not thing.dtype.hasobject)


def parts(thing: Any) -> list[Any]:
    """Return what decides how a thing behaves, apart from the libraries' own code."""
    if isinstance(thing, Opaque):
        return [thing.kind]
    try:
        return list(_parts(thing))
    except Exception:  # what cannot be pickled says so in many ways
        return [Opaque(type(thing).__name__)]


def _parts(thing: Any) -> Iterable[Any]:
    if type(thing) in (list, tuple):
        return list(thing)
    if type(thing) in (dict, MappingProxyType):
        return [item for item in thing.items() if item[0] != "_sklearn_version"]
    if isinstance(thing, set | frozenset):
        return sorted(thing, key=repr)
    if isinstance(thing, torch.Tensor):
        flat = thing.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return str(thing.dtype), tuple(thing.shape), thing.requires_grad, flat
    if isinstance(thing, torch.nn.Module):  # without the empty tables that torch adds and drops
        own = {k: v for k, v in vars(thing).items() if k not in _EVERY_MODULE_HAS or v}
        return type(thing), own
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames
    if isinstance(thing, FunctionType):
        return _function_parts(thing)
    if isinstance(thing, ModuleType | type):
        if library_of(thing):
            return [_name(thing)]
        skipped = _WRITTEN_BY_DATACLASS if is_dataclass(thing) else ()
        return getattr(thing, "__bases__", ()), sorted(members(thing, skipped).items())
    if isinstance(thing, property):
        return (thing.fget,)
    if isinstance(thing, cached_property):
        return (thing.func,)
    if isinstance(thing, classmethod) or (callable(thing) and hasattr(thing, "__wrapped__")):
        settings = {k: v for k, v in getattr(thing, "__dict__", {}).items() if k[:2] != "__"}
        return thing.__wrapped__, settings, type(thing)
    reducer = reducers().get(type(thing))
    reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced, library_of(thing)
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _function_parts(function: FunctionType) -> Iterable[Any]:
    if library_of(function):
        return _name(function), [cell.cell_contents for cell in function.__closure__ or ()]
    code, unread = function.__code__, sinks(function)
    used = {name: Sink() if name in unread else one for name, one in variables(function).items()}
    defaults = function.__defaults__, function.__kwdefaults__
    return code, used, defaults, list(_imports(code, function.__globals__)), vars(function)


def variables(function: FunctionType) -> dict[str, Any]:
    """Return the globals that a function reads, and its closure, by name."""
    code, scope = function.__code__, function.__globals__
    names = {step.argval for step in _steps(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    found = {name: _imported(scope[name]) for name in sorted(names & scope.keys())}
    return found | {name: cell.cell_contents for name, cell in cells}


def sinks(function: FunctionType) -> dict[str, list[Any]]:
    """Return the lists among a function's variables that it only ever appends to."""
    lists = {name: one for name, one in variables(function).items() if type(one) is list}
    for step, following in itertools.pairwise(_steps(function.__code__)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and following.argval != "append":
            lists.pop(step.argval, None)
    return lists


@lru_cache
def _steps(code: CodeType) -> list[dis.Instruction]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return [step for step in steps if step.opname != "EXTENDED_ARG"]


def _imports(code: CodeType, scope: dict[str, Any]) -> Iterator[ModuleType]:
    steps = _steps(code)
    for i, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            yield __import__(step.argval, scope, None, steps[i - 1].argval, steps[i - 2].argval)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def names_in(code: CodeType) -> set[str]:
    """Return the globals and attributes that some code names."""
    return {name for inner in _nested(code) for name in inner.co_names}


def members(owner: type | ModuleType, skipped: Iterable[str] = ()) -> Mapping[str, Any]:
    """Return what a class or module defines, without Python's bookkeeping."""

    def matters(name: str, member: Any) -> bool:
        is_descriptor = type(member).__name__.endswith("descriptor")
        is_bookkeeping = is_descriptor or name.startswith(("__", "_abc_"))
        is_code = isinstance(member, FunctionType) and not name.startswith("__annotate")
        return name not in skipped and (is_code or not is_bookkeeping)

    return {name: _imported(one) for name, one in vars(owner).copy().items() if matters(name, one)}


def _imported(thing: Any) -> Any:
    """Carry out a ``lazy import``, which would otherwise change what we see at its first use."""
    return thing.resolve() if type(thing).__name__ == "lazy_import" else thing


def library_of(thing: Any) -> str | None:
    """Return where a module, class or function is from, unless it is the user's own."""
    if isinstance(thing, ModuleType):
        module: ModuleType | None = thing
    elif isinstance(thing, FunctionType):
        module = sys.modules.get(thing.__globals__.get("__name__", ""))
    elif isinstance(thing, type) or _is_compiled_function(thing):
        module = sys.modules.get(thing.__module__ or "builtins")
    else:
        return None
    if module is None or module.__name__ == "__main__":
        return None
    top = sys.modules.get(module.__name__.partition(".")[0], module)
    file = getattr(top, "__file__", None)
    is_pythons = top.__name__ in sys.stdlib_module_names
    is_library = is_pythons if file is None else file.startswith((*INSTALLED, f"{PACKAGE}{os.sep}"))
    return module.__name__ if is_library else None


def _is_compiled_function(thing: Any) -> bool:
    return isinstance(thing, BuiltinFunctionType) or "cython_function" in type(thing).__name__


def _name(thing: Any) -> str:
    library = library_of(thing) or ""
    if isinstance(thing, ModuleType):
        return library
    return f"{'ocb' if library.startswith('ocb.') else library}.{thing.__qualname__}"  # ours move
