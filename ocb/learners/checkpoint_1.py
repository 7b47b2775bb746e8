"""Recognising the run of a format 1 checkpoint, which holds only a hash of it.

That hash took in module paths and library versions. So we spell today's run as it was spelt then.
"""

import hashlib
import sys
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import partial
from itertools import product
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from ocb._util.fingerprint import piece, spelling
from ocb._util.inspection import library_of, members, names_in, parts
from ocb.bandit import Log
from ocb.bandit.exact_hashes import SeenRows

_SALT = bytes.fromhex("0f48c9de7133a6b908b7ac34849dfdf0acd6a4553dc240b1b06fdc74b6ee24ec")
_HOMES = {
    "ocb.models.networks": "ocb.models",
    "ocb.learners.recipe": "ocb.training.recipe",
    "ocb.learners.learner": "ocb.learners",
    "ocb.bandit.log": "ocb.data.log",
    "ocb.bandit.simulation": "ocb.data.simulation",
    "ocb.bandit.problems": "ocb.problems",
    "ocb.bandit.schema": "ocb.schema",
    "ocb.bandit.exact_hashes": "ocb.seen",
}
_LOG_FIELDS = ["states", "actions", "rewards", "propensities", "n_actions", "schema", "features"]
_LOG_FIELDS += ["propensities_estimated"]
_N_FIELDS = {"MLP": 1, "Recipe": 8, "Learner": 7, "PessimisticLearner": 8}
_VERSIONS = {np: "<version of NumPy>", torch: "<version of torch>"}  # filled in by trial
_BUILDS = "", "+cpu", "+cu118", "+cu121", "+cu124", "+cu126", "+cu128", "+cu129", "+cu130"
_TORCHES = [f"2.{a}.{b}{build}" for a, b, build in product(range(4, 15), range(2), _BUILDS)]
_NUMPIES = [f"2.{a}.{b}" for a, b in product(range(6), range(7))]


def is_same_run(stored: str, settings: Mapping[str, Any], columns: Mapping[str, Any]) -> bool:
    """Return whether this run had the hash ``stored``, with any release of torch and NumPy."""
    values = tuple(settings.values())
    run = (
        (
            values[:4],
            *values[4:],
            {k: v for k, v in columns.items() if k != "behavior_probabilities"},
        ),
        *_VERSIONS.values(),
    )
    spellings = {spelling(run, partial(_parts_then, used)) for used in (False, True)}
    numpies, torches = [np.__version__, *_NUMPIES], [str(torch.__version__), *_TORCHES]
    for *versions, spelt in product(numpies, torches, spellings):
        respelt = spelt
        for blank, version in zip(_VERSIONS.values(), versions, strict=True):
            respelt = respelt.replace(piece(repr(blank)), piece(repr(version)))
        if hashlib.sha256(_SALT + respelt).hexdigest() == stored:
            return True
    return False


def _parts_then(logs_were_used: bool, thing: Any) -> Iterable[Any]:
    library = library_of(thing)
    if isinstance(thing, ModuleType):
        return thing.__name__, _VERSIONS.get(thing, str(getattr(thing, "__version__", "")))
    if isinstance(thing, type) and library:
        home = ModuleType(_HOMES[library]) if library in _HOMES else sys.modules[library]
        return home, thing.__qualname__
    if isinstance(thing, type):
        return thing.__bases__, members(thing)
    if isinstance(thing, FunctionType):
        return _function_parts(thing)
    if type(thing) is dict:
        return thing.items()
    if isinstance(thing, torch.nn.Module):
        return thing.__reduce_ex__(4)
    found = parts(thing)
    if (library or isinstance(thing, np.ufunc)) and isinstance(found[0], str):
        return found[:1]
    if callable(thing) and hasattr(thing, "__wrapped__"):
        return found[:2]
    if isinstance(thing, Log):  # a call of log() took in any global of that name
        found[2] = {name: getattr(thing, name) for name in _LOG_FIELDS}
        if logs_were_used:
            found[2]["seen_rows"] = SeenRows.of(thing.states, thing.actions, thing.rewards)
    if type(thing).__name__ in _N_FIELDS and library_of(type(thing)):
        newer = {one.name: one.default for one in fields(thing)[_N_FIELDS[type(thing).__name__] :]}
        state = {one.name: getattr(thing, one.name) for one in fields(thing)}
        found[2] = {k: v for k, v in state.items() if k not in newer or v != newer[k]}
    return found


def _function_parts(function: FunctionType) -> Iterable[Any]:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    bound = closure, function.__defaults__, function.__kwdefaults__
    if library_of(function):
        return _HOMES.get(function.__module__, function.__module__), function.__qualname__, bound
    names, scope = sorted(names_in(function.__code__)), function.__globals__
    mentioned = {name: scope[name] for name in names if name in scope}
    imported = [sys.modules[name] for name in names if name in sys.modules]
    reached, visited = [*closure, *mentioned.values(), *imported], []
    for module in reached:
        if isinstance(module, ModuleType) and module not in visited and not library_of(module):
            visited.append(module)
            found = {name: vars(module)[name] for name in names if name in vars(module)}
            mentioned |= {f"{module.__name__}.{name}": value for name, value in found.items()}
            reached += found.values()
    return function.__code__, bound, mentioned, vars(function)
