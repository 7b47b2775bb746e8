"""Copying code with its state: unlike ``deepcopy``, this goes into closures and globals."""

import copy
import io
import pickle
from collections.abc import Iterable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ocb._util.inspection import library_of, reachable, reducers, sinks, variables

_CODE = FunctionType, CodeType, ModuleType, type, property


def copy_with_state[T](thing: T, shared: Iterable[Any]) -> T:
    """Return a copy of all that a thing can reach, apart from what is to stay ``shared``."""
    copies = {id(one): one for one in shared}
    things = {id(one): one for one in reachable(thing) if id(one) not in copies}
    functions = [one for one in things.values() if isinstance(one, FunctionType)]
    functions = [one for one in functions if one.__closure__ or not library_of(one)]

    # Functions may refer to each other, so all get a twin before any value is copied. Twins share
    # their cells and globals wherever the originals do.
    cells = {id(c): CellType(c.cell_contents) for one in functions for c in one.__closure__ or ()}
    scopes = {id(one.__globals__): dict(one.__globals__) for one in functions}
    states = []
    for one in functions:
        closure = tuple(cells[id(cell)] for cell in one.__closure__ or ())
        copies[id(one)] = FunctionType(one.__code__, scopes[id(one.__globals__)], closure=closure)
        copies |= {id(sink): sink for sink in sinks(one).values() if id(sink) not in things}
        used = {} if library_of(one) else variables(one)
        named = {name: used[name] for name in used if name not in one.__code__.co_freevars}
        states.append((one, one.__defaults__, one.__kwdefaults__, vars(one), named))

    contents = [cell.cell_contents for cell in cells.values()]
    thing, contents, states = _deep_copy((thing, contents, states), copies)
    for cell, value in zip(cells.values(), contents, strict=True):
        cell.cell_contents = value
    for twin, *bound, named in states:
        twin.__defaults__, twin.__kwdefaults__, twin.__dict__ = bound
        twin.__globals__.update(named)
    return thing


def _deep_copy(thing: Any, copies: dict[int, Any]) -> Any:
    """Go through a pickle, because ``deepcopy`` takes no ready-made copy of a function."""

    class Pickler(pickle.Pickler):
        dispatch_table = reducers() | {MethodType: lambda m: (MethodType, (m.__func__, m.__self__))}

        def persistent_id(self, one: Any) -> int | None:
            if isinstance(one, _CODE):
                copies.setdefault(id(one), one)
            elif id(one) not in copies and hasattr(type(one), "__deepcopy__"):
                copies[id(one)] = copy.deepcopy(one, copies)  # so a tensor's views stay views
            return id(one) if id(one) in copies else None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return copies[key]

    Pickler(file := io.BytesIO()).dump(thing)
    return Unpickler(io.BytesIO(file.getbuffer())).load()
