"""A sample of a log's rows, in the columns that the user knows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ocb._util.folds import folds
from ocb._util.seeding import derive_seed, stream
from ocb._util.validation import Booleans, Floats, Integers
from ocb.bandit import Log
from ocb.bandit.schema import Feature

_SAMPLE_ROWS = 6000
_LISTED_LEVELS = 6
# A threshold may pass this share of the rows on its way to a rounder number.
_SLACK = 0.005


@dataclass(eq=False)
class Category:
    """A column whose ``codes`` (n,) are places among its ``levels``."""

    name: str
    codes: Integers
    levels: list[str]

    @property
    def n_codes(self) -> int:
        return len(self.levels)

    def describe(self, allowed: Booleans) -> str:
        """Say that a row's code is among the ``allowed``, by the shorter of the two lists."""
        negated = allowed.sum() > len(allowed) / 2
        listed = np.flatnonzero(allowed != negated)
        sizes = np.bincount(self.codes, minlength=self.n_codes)
        commonest = np.argsort(-sizes[listed], kind="stable")
        shown = commonest if len(listed) <= _LISTED_LEVELS else commonest[: _LISTED_LEVELS - 1]
        names = [self.levels[code] for code in np.sort(listed[shown])]
        names += [f"{len(listed) - len(names)} others"] if len(listed) > len(names) else []
        choice = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        return f"{self.name} is {'not ' * int(negated)}{choice}"


@dataclass(eq=False)
class Number:
    """A column whose ``codes`` (n,) are places among its sorted ``values``, or next if missing."""

    name: str
    codes: Integers
    values: Floats
    _thresholds: dict[int, str] = field(default_factory=dict)

    @property
    def n_codes(self) -> int:
        return len(self.values) + 1

    def cut(self, code: int) -> int:
        """Find a round threshold near this code, and return the first code above it."""
        ordered = np.sort(self.codes[self.codes < len(self.values)])
        place, slack = np.searchsorted(ordered, code, "right"), int(_SLACK * len(ordered))
        if place == len(ordered):
            return len(self.values)
        low, high = self.values[ordered.take([place - 1 - slack, place + slack], mode="clip")]
        threshold = _roundest(float(low), float(high))
        above = int(np.searchsorted(self.values, threshold, "right"))
        self._thresholds[above] = f"{threshold:z,.15g}"
        return above

    def describe(self, allowed: Booleans) -> str:
        """Say that a row's code is among the ``allowed``: a run between cuts, and maybe missing."""
        run = np.flatnonzero(allowed[:-1])
        if len(run) in (0, len(self.values)):
            return f"{self.name} is {'not ' * bool(len(run))}missing"
        low, high = self._thresholds.get(run[0]), self._thresholds.get(run[-1] + 1)
        text = f"{self.name} ≤ {high}" if high else f"{self.name} > {low}"
        text = f"{low} < {text}" if low and high else text
        return f"{text} or missing" if allowed[-1] and len(self.values) in self.codes else text


Column = Category | Number


@dataclass(frozen=True, eq=False)
class Sample:
    """Some ``rows`` of a log. The ``first`` half shares no group with the second."""

    rows: Integers
    first: Booleans
    features: list[Column]
    availability: list[Column]

    @classmethod
    def of(cls, log: Log, groups: Integers | None, seed: int) -> Sample:
        """Draw the rows, and undo the encoding of their features."""
        rows = np.sort(stream(seed, "described rows").permutation(len(log))[:_SAMPLE_ROWS])
        own = None if groups is None else groups[rows]
        _, half = next(folds(len(rows), derive_seed(seed, "described halves"), 2, own))
        first = np.isin(np.arange(len(rows)), half)
        return cls(rows, first, list(_decode(log, rows)), list(_availability(log, rows)))


def _availability(log: Log, rows: Integers) -> Iterator[Column]:
    if log.available is not None:
        for label, is_open in zip(log.action_labels, log.available[rows].T, strict=True):
            yield Category(repr(label), is_open.astype(np.int64), ["not available", "available"])


def _decode(log: Log, rows: Integers) -> Iterator[Column]:
    plain = (Feature(f"feature {place}", None, (0.0,), False) for place in range(log.dim))
    start = 0
    for feature in log.schema.features if log.schema else plain:
        block = log.states[rows, start : start + feature.width]
        start += feature.width
        missing = block[:, -1] == 1 if feature.flagged else np.zeros(len(rows), bool)
        if feature.levels is not None:
            levels = [*map(repr, feature.levels), *["missing"] * feature.flagged]
            codes = np.where(missing, len(levels) - 1, block.argmax(axis=1))
            yield Category(feature.name, codes, levels)
            continue
        values = np.unique(block[~missing, 0]).astype(np.float64)
        codes = np.where(missing, len(values), np.searchsorted(values, block[:, 0]))
        if np.array_equal(values, [0, 1]):
            yield Category(feature.name, codes, ["0", "1", *["missing"] * feature.flagged])
        else:
            yield Number(feature.name, codes, values)


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits that is at least ``low``, and below ``high``."""
    candidates = (
        round(near, places)
        for places in count(-math.ceil(math.log10(max(abs(low), abs(high)))) - 1)
        for near in (low / 2 + high / 2, low)
    )
    return next(candidate for candidate in candidates if low <= candidate < high)
