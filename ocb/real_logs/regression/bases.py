"""The model classes. Each is a basis: a map from scaled states (n, d) to features (n, m).

Those here are built from states alone, and see no action or reward, so folds can share them.
A basis is saved with the policy, so it holds only blends of rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

from ocb._util.scaling import chunks
from ocb._util.seeding import stream
from ocb._util.validation import Floats, Integers
from ocb.real_logs.regression.landmarks import blend, squared_distances
from ocb.real_logs.regression.trees import Trees

_MAX_RAMPS, _RAMPS_PER_FEATURE = 384, 8
_KERNEL_LANDMARKS, _KERNEL_SHARPNESS = (32, 256), (0.3, 1.5)
# In a longer log, trees do part of a kernel's work for less, and one small kernel will do.
_SHORT, _SMALL_KERNEL, _MIDDLE_SHARPNESS = 3000, 128, 0.7
# Clusters among the states help where features are many, and each action has few rows.
_GRAPH_DIM, _GRAPH_ROWS_PER_ACTION = 32, 300
_GRAPH_LANDMARKS, _GRAPH_FEATURES, _NEIGHBORS = 1500, 64, 10
# Curves need this many rows for each action, or in all, to have a chance against a line.
_CURVE_ROWS_PER_ACTION, _CURVE_ROWS = 15, 200
# The intercept is a feature of this size, so it is penalised a tenth as much as all others.
_INTERCEPT = 10**0.5


@dataclass(frozen=True, eq=False)
class Constant:
    """No features: one mean for each action."""

    name: ClassVar[str] = "constant"

    def __call__(self, states: Floats) -> Floats:
        return states[:, :0]


@dataclass(frozen=True, eq=False)
class Linear:
    """The states themselves."""

    name: ClassVar[str] = "linear"

    def __call__(self, states: Floats) -> Floats:
        return states


@dataclass(frozen=True, eq=False)
class Additive:
    """A curve of any shape in each feature, made of ramps between its quantiles."""

    name: ClassVar[str] = "additive"
    columns: Integers
    starts: Floats
    widths: Floats

    @classmethod
    def of(cls, states: Floats, pieces: int) -> Additive:
        """Cut each feature of states (n, d) into at most ``pieces`` ramps."""
        ordered, reach = np.sort(states, axis=0), max(5, len(states) // (8 * pieces))
        places = np.linspace(0, len(states), pieces + 1).astype(int)
        # Each knot is a mean around its quantile, which itself would be one row's value.
        knots = np.array([ordered[max(at - reach, 0) : at + reach].mean(axis=0) for at in places]).T
        widths = np.diff(knots, axis=1)
        kept = widths > 1e-7
        return cls(np.nonzero(kept)[0], knots[:, :-1][kept], widths[kept])

    def __call__(self, states: Floats) -> Floats:
        return np.clip((states[:, self.columns] - self.starts) / self.widths, 0, 1)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Any smooth function: a Gaussian kernel, approximated at landmarks (Nyström's method)."""

    name: ClassVar[str] = "kernel"
    landmarks: Floats
    sharpness: float
    mixing: Floats

    @classmethod
    def of(cls, landmarks: Floats, sharpness: float) -> Kernel:
        """Whiten the similarities exp(-sharpness · distance²) to landmarks (m, d)."""
        similarity = np.exp(-sharpness * squared_distances(landmarks, landmarks))
        values, vectors = np.linalg.eigh(similarity)
        return cls(landmarks, sharpness, vectors / np.sqrt(np.abs(values) + 1e-6))

    def __call__(self, states: Floats) -> Floats:
        similarity: Floats = np.exp(-self.sharpness * squared_distances(states, self.landmarks))
        return similarity @ self.mixing


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Functions that change slowly between neighbouring states, and so follow their clusters.

    These are the slowest modes of a random walk that steps between nearby landmarks.
    """

    name: ClassVar[str] = "neighbours"
    landmarks: Floats
    count: int
    modes: Floats

    @classmethod
    def of(cls, landmarks: Floats, states: Floats) -> Neighbors:
        """Find the slowest modes among landmarks (m, d), which the walk links through states."""
        size = len(landmarks)
        walk = np.zeros((size, size))
        for stops in np.array_split(np.concatenate([landmarks, states]), 4):  # to save memory
            links = _links(stops, landmarks, _NEIGHBORS)
            walk += links.T @ links
        degrees = np.sqrt(walk.sum(axis=0))
        walk /= np.outer(degrees, degrees)
        slowest = (size - _GRAPH_FEATURES - 1, size - 1)
        persistence, modes = scipy.linalg.eigh(walk, subset_by_index=slowest)
        # The prior falls to zero at the last mode kept, so a tie at that cut changes nothing.
        prior = 1 / (1.01 - persistence)
        return cls(landmarks, _NEIGHBORS, modes * np.sqrt(prior - prior[0]) / degrees[:, None])

    def __call__(self, states: Floats) -> Floats:
        return _links(states, self.landmarks, self.count) @ self.modes


Expansion = Constant | Linear | Additive | Kernel | Neighbors | Trees


@dataclass(frozen=True, eq=False)
class Basis:
    """An expansion, centred and brought to a total variance of 1, with an intercept beside it."""

    expansion: Expansion
    center: Floats
    factor: float

    @classmethod
    def of(cls, expansion: Expansion, expanded: Floats) -> Basis:
        """Measure states that are already expanded (n, m). If nothing varies, the factor is 0."""
        spread = float(np.sqrt(expanded.var(axis=0).sum()))
        return cls(expansion, expanded.mean(axis=0), 1 / spread if spread > 1e-5 else 0.0)

    def __call__(self, states: Floats) -> Floats:
        return self.finish(self.expansion(states))

    def finish(self, expanded: Floats) -> Floats:
        """Return the features (n, m + 1) of states that are already expanded (n, m)."""
        intercept = np.full(len(expanded), _INTERCEPT)
        return np.column_stack([(expanded - self.center) * self.factor, intercept])


def finished(expansion: Expansion, states: Floats) -> tuple[Basis, Floats]:
    """Return the basis that standardises an expansion on these states, and their features."""
    expanded = np.concatenate([expansion(states[part]) for part in chunks(len(states))])
    basis = Basis.of(expansion, expanded)
    return basis, basis.finish(expanded)


def candidate_bases(
    states: Floats, n_actions: int = 2, *, beside_trees: bool = False
) -> list[tuple[Basis, Floats]]:
    """Return the bases that suit scaled states, simplest first, with their features."""
    return [finished(one, states) for one in _expansions(states, n_actions, beside_trees)]


def _expansions(states: Floats, n_actions: int, beside_trees: bool) -> Iterator[Expansion]:
    yield Constant()
    varying = int(np.count_nonzero(np.ptp(states, axis=0)))
    if not varying:
        return
    yield Linear()
    if len(states) < min(_CURVE_ROWS_PER_ACTION * n_actions, _CURVE_ROWS):
        return
    pieces = min(_RAMPS_PER_FEATURE, _MAX_RAMPS // varying, len(states) // 10)
    if pieces > 1 and not beside_trees:
        yield Additive.of(states, pieces)
    # Which rows place the landmarks hardly matters, so the user's seed has no say in it.
    rng = stream(0, "landmarks")
    sample = states[rng.permutation(len(states))[: 4 * _GRAPH_LANDMARKS]]
    distinct = sample[np.sort(np.unique(sample, axis=0, return_index=True)[1])]
    count, sharpnesses = int(np.clip(len(distinct) // 8, *_KERNEL_LANDMARKS)), [*_KERNEL_SHARPNESS]
    if beside_trees and len(states) > _SHORT:
        count, sharpnesses = min(count, _SMALL_KERNEL), [_MIDDLE_SHARPNESS]
    distinct = distinct[:_GRAPH_LANDMARKS]
    landmarks = blend(distinct, count, rng)
    for sharpness in sharpnesses:
        yield Kernel.of(landmarks, sharpness)
    is_sparse = varying >= _GRAPH_DIM and len(states) < _GRAPH_ROWS_PER_ACTION * n_actions
    if is_sparse and len(distinct) > 2 * _GRAPH_FEATURES:
        yield Neighbors.of(blend(distinct, len(distinct), rng), distinct)


def _links(states: Floats, landmarks: Floats, count: int) -> Floats:
    """Weights on each state's ``count`` nearest landmarks, which add up to 1.

    They fade to nothing at the next landmark, so rounding cannot decide who is a neighbour.
    """
    distances = squared_distances(states, landmarks)
    horizon = np.partition(distances, count, axis=1)[:, count, None] * (1 + 1e-6) + 1e-9
    links = np.maximum(horizon - distances, 0, out=distances)
    links /= links.sum(axis=1, keepdims=True)
    return links
