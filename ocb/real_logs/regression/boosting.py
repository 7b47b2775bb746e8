"""scikit-learn's boosted trees, with each split graded by the evidence for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocb._util.validation import Floats, Integers
from ocb.real_logs.regression.trees import MAX_DEPTH, Nodes, joined

Binned = NDArray[np.uint8]

# A split's score is the squared error that it removes, over the noise. Grade g keeps the splits
# that score at least GRADES[g] more than luck would.
GRADES = np.array([0.0, 6.0, 16.0])
# Boosting stops when the last _PATIENCE trees score no more than luck.
_RATE, _MAX_TREES, _PATIENCE = 0.3, 40, 3
# Small trees come first. If they leave under _STRONG of the variance, large ones follow.
_SMALL_TREE, _LARGE_TREE, _STRONG, _LARGE_TREE_ROWS = 6, 20, 0.7, 400
_MIN_ROWS = 20
# Between two values, and off the middle, where a third value may well lie.
_BETWEEN = 0.5137


@dataclass(frozen=True, eq=False)
class Bins:
    """Where some ``columns`` of the scaled states may be cut: ``cuts`` (d, B), padded with inf."""

    columns: Integers
    cuts: Floats

    @classmethod
    def of(cls, states: Floats, columns: Integers) -> Bins:
        """Cut between all values of a column, or if they are many, into equal shares of rows."""
        count = int(np.clip(len(states) // 32, 48, 160))
        cuts = np.full((len(columns), count - 1), np.inf)
        for own, column in zip(cuts, states.T[columns], strict=True):
            values, rows = np.unique(column, return_counts=True)
            gaps = np.arange(len(values) - 1)
            if len(values) > count:
                # A value that many rows share needs no more than one bin.
                ranks = np.minimum(rows, len(column) // count).cumsum()
                gaps = np.flatnonzero(np.diff((ranks - 1) * count // ranks[-1]))
            own[: len(gaps)] = values[gaps] + _BETWEEN * (values[gaps + 1] - values[gaps])
        return cls(columns, cuts)

    @cached_property
    def luck(self) -> float:
        """About what the best split scores if no column matters. Nearby cuts are nearly one try."""
        return float(2 * np.log(6 + np.log1p(np.isfinite(self.cuts).sum(axis=1)).sum())) - 0.5

    def __call__(self, states: Floats) -> Binned:
        pairs = zip(self.cuts, states.T[self.columns], strict=True)
        return np.array([cuts.searchsorted(column) for cuts, column in pairs], np.uint8).T


def boost(bins: Bins, binned: Binned, targets: Floats, weights: Floats | None) -> Nodes:
    """Fit targets (n,), all but their mean. The nodes have a weight for each grade."""
    if len(targets) < _MIN_ROWS:
        return Nodes.none(len(GRADES))
    binned = np.asfortranarray(binned)  # scikit-learn reads it column by column
    booster, noise = fit_booster(binned, targets, weights, _SMALL_TREE, bins.luck)
    nodes = as_nodes(booster, bins, noise)
    if noise < _STRONG * targets.var() and len(targets) >= _LARGE_TREE_ROWS:
        rest = targets - booster.predict(binned)
        booster, noise = fit_booster(binned, rest, weights, _LARGE_TREE, bins.luck / 2)
        nodes = joined([nodes, as_nodes(booster, bins, noise)])
    return nodes


def fit_booster(
    binned: Binned, targets: Floats, weights: Floats | None, leaves: int, luck: float
) -> tuple[Any, float]:
    """Add trees until they do no better than luck. Return them, and the noise that is left."""
    # Slow to load, and a very small log does without.
    from sklearn import config_context
    from sklearn.ensemble import HistGradientBoostingRegressor

    # What a split removes by luck grows with the weights.
    total = len(targets) if weights is None else weights.sum()
    spread = 1.0 if weights is None else weights @ weights / total
    by_luck = _PATIENCE * (leaves - 1) * luck * spread * targets.var() / total
    booster = HistGradientBoostingRegressor(
        learning_rate=_RATE,
        max_iter=_MAX_TREES,
        max_leaf_nodes=leaves,
        max_depth=MAX_DEPTH,
        min_samples_leaf=int(np.clip(len(targets) // 40, 4, 15 if leaves == _SMALL_TREE else 5)),
        early_stopping=True,
        validation_fraction=None,
        n_iter_no_change=_PATIENCE,
        tol=float(by_luck * _RATE * (1 - _RATE / 2) + 1e-9),
        random_state=0,
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        # Rounded, so that ties between splits fall the same way whatever the units.
        booster.fit(binned, targets.round(5), None if weights is None else weights.round(9))
    return booster, float(spread * max(-2 * booster.train_score_[-1], 1e-9))


def as_nodes(booster: Any, bins: Bins, noise: float) -> Nodes:
    """Give each node the step in value from its parent, in the grades that its split earned."""
    trees = [tree.nodes for [tree] in booster._predictors]  # there is no public way to read them
    sizes = np.array([len(tree) for tree in trees])
    every, starts = np.concatenate(trees), np.repeat(sizes.cumsum() - sizes, sizes)
    is_leaf = every["is_leaf"].astype(bool)
    values = np.where(is_leaf, 1, booster.learning_rate) * every["value"]
    # Each split makes two of our nodes: first all that go left, and then all that go right.
    above = np.tile(np.flatnonzero(~is_leaf), 2)
    splits, below = every[above], np.arange(len(above)) < len(above) // 2
    own = starts[above] + np.where(below, splits["left"], splits["right"])
    numbers = np.full(len(every), -1)
    numbers[own] = np.arange(len(own))
    parents = np.where(numbers[above] < 0, numbers[own], numbers[above])
    bounds = bins.cuts[splits["feature_idx"], splits["num_threshold"].astype(int)]
    steps = (values[own] - values[above])[:, None] * (
        splits["gain"][:, None] >= noise * (bins.luck + GRADES)
    )
    return Nodes(parents, bins.columns[splits["feature_idx"]], bounds, below, steps).pruned()
