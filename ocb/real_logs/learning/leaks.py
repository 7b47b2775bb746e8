"""Finding the columns that say most about the reward, or about the logged action.

A column that leaks the outcome may raise every action's prediction alike. It then changes no choice
and appears in no rule, so it has to be looked for.
"""

import numpy as np
from scipy.special import expit

from ocb._util.validation import Booleans, Floats, Integers
from ocb.bandit import Log
from ocb.real_logs.learning.columns import Category, Column, Sample
from ocb.report import Clue

# Bins narrow towards both ends, where the rows with a rare reward would gather.
_QUANTILES = expit(np.linspace(-5.5, 5.5, 23))
_WORTH_SAYING, _MOST_CLUES = 0.05, 3
# An action is judged apart if this many of its rewards differ from its median,
_VARIED_ROWS = 20
# and is named if the column explains this much more there.
_APART = 0.2


def reward_clues(sample: Sample, log: Log) -> tuple[Clue, ...]:
    """Return columns whose bins, with the action, best predict the ranks of held-out rewards."""
    actions, rewards = log.actions[sample.rows], log.rewards[sample.rows]
    ordered = np.sort(rewards)
    ranks = (np.searchsorted(ordered, rewards) + np.searchsorted(ordered, rewards, "right")) / 2
    means = np.bincount(actions, ranks) / np.maximum(np.bincount(actions), 1)
    residuals = ranks - means[actions]
    totals = np.bincount(actions, residuals**2)
    if not totals.any():
        return ()
    own = (rewards[actions == action] for action in range(len(totals)))
    varied = np.array([np.count_nonzero(r != np.median(r)) if len(r) else 0 for r in own])
    judged = np.flatnonzero(varied >= _VARIED_ROWS)

    clues = []
    for column in sample.features:
        bins = _bins(column)
        errors = _held_out_errors(bins + (bins.max() + 1) * actions, residuals, sample.first)
        left = np.bincount(actions, errors**2)
        # With many actions, each has too few rows to a bin, and they do better together.
        shared = _held_out_errors(bins, residuals, sample.first)
        clue = Clue(column.name, float(1 - np.minimum(left.sum(), shared @ shared) / totals.sum()))
        if len(judged):
            best = judged[np.argmin(left[judged] / totals[judged])]
            apart = Clue(column.name, float(1 - left[best] / totals[best]), log.action_labels[best])
            clue = apart if apart.explained > max(clue.explained, 0) + _APART else clue
        clues.append(clue)
    return _strongest(clues)


def action_clues(sample: Sample, log: Log) -> tuple[Clue, ...]:
    """Return the columns that best predict which action was logged.

    A column that the action caused contradicts recorded propensities, but fitted ones absorb it.
    """
    if not log.propensities_estimated:
        return ()
    actions = log.actions[sample.rows]
    counts = np.bincount(actions)
    judged = np.flatnonzero((counts >= _VARIED_ROWS) & (counts <= len(actions) - _VARIED_ROWS))
    residuals = (actions == judged[:, None]) - counts[judged, None] / len(actions)
    clues = []
    for column in sample.features if len(judged) else ():
        bins = _bins(column)
        left = [np.mean(_held_out_errors(bins, r, sample.first) ** 2) / r.var() for r in residuals]
        best = log.action_labels[judged[np.argmin(left)]]
        clues.append(Clue(column.name, float(1 - min(left)), best))
    return _strongest(clues)


def _strongest(clues: list[Clue]) -> tuple[Clue, ...]:
    strong = [clue for clue in clues if clue.explained >= _WORTH_SAYING]
    return tuple(sorted(strong, key=lambda clue: -clue.explained)[:_MOST_CLUES])


def _bins(column: Column) -> Integers:
    if isinstance(column, Category):
        return column.codes
    # A value that many rows share, such as a spend of zero, gets a bin to itself. So does missing.
    edges = np.quantile(column.codes, _QUANTILES, method="lower")
    common = edges[1:][np.diff(edges) == 0]
    edges = np.unique([*edges, *(common - 1), len(column.values) - 1])
    return np.searchsorted(edges, column.codes)


def _held_out_errors(cells: Integers, residuals: Floats, first: Booleans) -> Floats:
    """Predict each half of the rows by the other half's mean in the same cell, shrunk a little."""
    own, other = 2 * cells + first, 2 * cells + ~first
    size = 2 * cells.max() + 2
    means = np.bincount(own, residuals, size) / (np.bincount(own, minlength=size) + 0.5)
    return np.asarray(residuals - means[other])
