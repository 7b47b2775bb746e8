"""A hash of what some objects and code are made of.

A pickle will not do, since it refers to an importable function by name, and so misses an edit.
"""

import hashlib
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ocb._util import inspection
from ocb._util.inspection import ATOMS, Parts, is_leaf


def fingerprint(thing: Any, parts: Parts = inspection.parts) -> str:
    """Return a hex digest that changes with a thing's parts, but not with a library's version."""
    seen: dict[int, int] = {}

    def parts_once(one: Any) -> Iterable[Any]:
        if isinstance(one, FunctionType | type | ModuleType):  # many callers may share a helper
            if id(one) in seen:
                return [seen[id(one)]]
            seen[id(one)] = len(seen)
        return parts(one)

    return hashlib.sha256(spelling(thing, parts_once)).hexdigest()


def spelling(thing: Any, parts: Parts) -> bytes:
    """Spell a thing out. Stored checkpoints hold hashes of this, so it must not change."""
    texts: list[str | bytes] = []
    enclosing: dict[int, int] = {}

    def spell(one: Any) -> None:
        texts.append(type(one).__qualname__)
        if isinstance(one, ATOMS):
            texts.append(repr(one))
        elif is_leaf(one):
            raw = np.ascontiguousarray(one).reshape(-1).view(np.uint8).data
            texts.extend((f"{one.dtype}{one.shape}", hashlib.sha256(raw).digest()))
        elif id(one) in enclosing:
            texts.append(f"cycle {enclosing[id(one)]}")
        else:
            enclosing[id(one)] = len(enclosing)
            for part in parts(one):
                spell(part)
            del enclosing[id(one)]
            texts.append("end")

    spell(thing)
    return b"".join(map(piece, texts))


def piece(text: str | bytes) -> bytes:
    """Prefix the length, so that no two sequences of pieces run together alike."""
    raw = text.encode() if isinstance(text, str) else text
    return len(raw).to_bytes(8) + raw
