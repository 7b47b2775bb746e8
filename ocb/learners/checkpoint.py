"""Saving a run after each epoch, so that the same call can resume it."""

import io
import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch.optim import Optimizer

from ocb._util.files import atomic_write
from ocb._util.fingerprint import fingerprint
from ocb._util.inspection import ATOMS, Opaque, library_of, reachable
from ocb.learners.checkpoint_1 import is_same_run
from ocb.learners.isolation import GENERATORS, outsiders, state_hash
from ocb.learners.member import Member

FORMAT = 2
_KEEPS_STATE = ". A counter in it would start afresh, so build schedules from batch.epoch"
_NEW_PYTHON = ". If only Python's version has changed, call ocb.learners.adopt_checkpoint on it"
_HASH = " with hash "
_DRAWS = "cannot put back this run's own random generator: use torch's, as in torch.rand(n)"


class Checkpoint:
    """A file, and the settings and columns of the one run that may use it."""

    def __init__(self, file: Path, settings: Mapping[str, Any], columns: Mapping[str, Any]) -> None:
        self.file, self.settings, self.columns = file, settings, columns
        self._data = {name: fingerprint(column)[:12] for name, column in columns.items()}
        self._unused: dict[int, str] = {}  # a generator that stays as it is here plays no part
        list(self._described())  # refuse a run that cannot be described, before it starts

    def save(self, member: Member, optimizer: Optimizer, epoch: int) -> None:
        """Store the state after ``epoch``, whole or not at all."""
        state = {
            "format": FORMAT,
            "run": {name: value for name, value, _ in self._described()},
            "epoch": epoch,
            "network": member.network.state_dict(),
            "optimizer": optimizer.state_dict(),
            "history": member.history,
            "generators": dict(self._generators(member).items() - self._unused.items()),
        }
        self.file.parent.mkdir(parents=True, exist_ok=True)
        _write(state, self.file)

    def restore(self, member: Member, optimizer: Optimizer, epochs: int) -> int:
        """Load the stored state, if there is one, and return the number of epochs done."""
        self._unused = self._generators(member)
        if not self.file.exists():
            return 0
        state = _read(self.file)
        self._require_same_run(state.get("format", 1), state["run"], "adopted" in state)
        if state["epoch"] > epochs:
            _refuse(self.file, f"is already past epoch {epochs}")
        for place, stored in state.get("generators", {}).items():
            if self._unused.pop(place, None) != stored and state["epoch"] < epochs:
                _refuse(self.file, _DRAWS)
        member.network.load_state_dict(state["network"])
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizer"]["state"]})
        member.history[:] = state["history"]
        return int(state["epoch"])

    def _generators(self, member: Member) -> dict[int, str]:
        """Hash each random generator that training can reach."""
        things = reachable(self.settings["objective"], member.network)
        return dict(enumerate(fingerprint(one) for one in things if isinstance(one, GENERATORS)))

    def _require_same_run(self, version: int, run: Any, is_adopted: bool) -> None:
        if version == 1:
            if not (is_adopted or is_same_run(run, self.settings, self.columns)):
                _refuse(self.file, f"comes from other data, settings or code{_NEW_PYTHON}")
            return
        for name, value, default in self._described():
            then = run.get(name, default)  # a setting that is newer than the file had its default
            is_namesake = str(then).partition(_HASH)[:2] == (str(value).partition(_HASH)[0], _HASH)
            if then != value and not (is_adopted and is_namesake):
                cause = f"is from another run: {name} was {then!r}, and is now {value!r}"
                hints = _KEEPS_STATE * (name == "objective") + _NEW_PYTHON * is_namesake
                _refuse(self.file, cause + hints)

    def _described(self) -> Iterator[tuple[str, Any, Any]]:
        """Described afresh each time, so that an objective's state has to match as well."""
        for name, setting in self.settings.items():
            yield from _describe(name, setting, None)
        for name, digest in self._data.items():
            yield f"the hash of the log's {name}", digest, None


def adopt_checkpoint(path: str | os.PathLike[str]) -> None:
    """Vouch that your own code is unchanged since the checkpoint at ``path`` was written.

    The next run then resumes under another version of Python. It still compares the data and
    the other settings, unless the file has format 1, where one hash covers them all.
    """
    _write(_read(Path(path)) | {"adopted": True}, Path(path))


def _read(file: Path) -> dict[str, Any]:
    with file.open("rb") as contents:
        try:
            state = torch.load(contents, map_location="cpu", weights_only=True)
        except RuntimeError, EOFError, OSError, LookupError, pickle.UnpicklingError:
            _refuse(file, "is corrupt")
    if not isinstance(state, dict) or "run" not in state:
        _refuse(file, "is not one of ocb's")
    if (version := state.get("format", 1)) > FORMAT:
        _refuse(file, f"has format {version}, which needs a newer ocb")
    return state


def _write(state: dict[str, Any], file: Path) -> None:
    contents = io.BytesIO()  # torch would report a full disk as a RuntimeError
    torch.save(state, contents)
    with atomic_write(file) as output:
        output.write(contents.getbuffer())


def _refuse(file: Path, cause: str) -> NoReturn:
    raise ValueError(f"checkpoint {file} {cause}. To start again, delete it or choose another path")


def _describe(name: str, thing: Any, default: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield names, plain values and defaults. Code and weights are known by their hash."""
    if isinstance(thing, np.generic):
        yield name, thing.item(), default
    elif isinstance(thing, ATOMS):
        yield name, thing, default
    elif isinstance(thing, tuple):
        yield name, tuple(np.array(thing).tolist()), default
    elif is_dataclass(thing) and library_of(type(thing)):
        yield name, type(thing).__name__, default
        for field in fields(thing):
            yield from _describe(f"{name}.{field.name}", getattr(thing, field.name), field.default)
    else:
        label = getattr(thing, "__name__", type(thing).__name__)
        outputs = [one for one in outsiders(thing) if hasattr(one, "write")]  # such as a bar
        for part in reachable(thing, skipped=outputs):
            if isinstance(part, Opaque):
                raise ValueError(
                    f"{name} uses a {part.kind}, which cannot be hashed, so a checkpoint could not "
                    "tell if it changed. Use plain Python and torch there, or drop checkpoint="
                )
        yield name, f"{label}{_HASH}{state_hash(thing, outputs)[:12]}", default
