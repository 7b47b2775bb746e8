"""Models of the behaviour policy, from the actions' shares to boosted trees."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

from ocb._util.validation import Booleans, Floats, Integers
from ocb.bandit.propensities.clues import Clues

# The prior variance of the slopes. At 0, the features play no part.
VARIANCES = (0.0, 1e-3, 0.03, 0.3, 3.0, 30.0, 1000.0)
# Terms that were found to matter are hardly shrunk at all.
_LOOSE = 25.0
_TREE_ROWS, _BOOSTED_ROWS = 20_000, 60_000
_MAX_LEAVES = 32
_KNOTS = np.linspace(0, 1, 7)

Terms = Callable[[Floats], Floats]


class Rows(NamedTuple):
    """Scaled states, then the time's rank from 0 to 1 if there is one, and what was done."""

    inputs: Floats
    available: Booleans
    actions: Integers

    def take(self, rows: Integers | Booleans | slice) -> Rows:
        """Return these rows."""
        return Rows(self.inputs[rows], self.available[rows], self.actions[rows])


Logger = Callable[[Floats, Booleans], Floats]


def fit_loggers(rows: Rows, single: Rows, *, timed: bool) -> list[Logger]:
    """Fit every model, starting with one logistic regression for each of ``VARIANCES``.

    Trees would memorise a user, so they learn from ``single``, which has a row for each draw. The
    rows are in random order. A model maps inputs and availability to probabilities (n, K).
    """
    plain = list(_logistic_path(rows, None))
    loggers = plain.copy()
    if not rows.inputs.shape[1]:
        return loggers
    searched = single.take(slice(_TREE_ROWS))
    clues = Clues.find(searched.inputs, searched.actions)

    def with_clues(inputs: Floats) -> Floats:
        return np.column_stack([inputs, clues(inputs)])

    families = [_leaves(searched, with_clues)]
    if timed:
        families += [_leaves(single, lambda inputs: inputs[:, -1:]), _curve]
    for terms in families:
        loggers += plain if terms is None else _logistic_path(rows, terms)
    return [*loggers, _boosted(single.take(slice(_BOOSTED_ROWS)), with_clues) or plain[0]]


def _logistic_path(rows: Rows, terms: Terms | None) -> Iterator[Logger]:
    """Yield a softmax over the available actions for each variance, each starting from the last."""

    def expand(inputs: Floats) -> Floats:
        extra = [] if terms is None else [terms(inputs)]
        return np.column_stack([np.ones(len(inputs)), *extra, inputs])

    def predict(weights: Floats, inputs: Floats, available: Booleans) -> Floats:
        scores = expand(inputs)[:, : len(weights)] @ weights
        return np.exp(_log_softmax(scores.T, available.T)).T

    design, dim = np.ascontiguousarray(expand(rows.inputs).T), rows.inputs.shape[1]
    weights = np.zeros((len(design), rows.available.shape[1]))
    for variance in VARIANCES:
        prior = np.r_[np.full(len(design) - dim, _LOOSE), np.full(dim if variance else 0, variance)]
        used = slice(len(prior))
        weights[used] = _most_probable(design[used], rows, prior, weights[used])
        yield partial(predict, weights[used].copy())


def _most_probable(design: Floats, rows: Rows, prior: Floats, start: Floats) -> Floats:
    """Return the weights (m, K) for a design (m, n), under a normal prior with these variances."""
    logged, available = (rows.actions, np.arange(design.shape[1])), rows.available.T.copy()
    # Steps in units of each weight's rough standard error converge in a few dozen iterations.
    unit = (np.einsum("mn,mn->m", design, design) / start.shape[1] + 1 / prior)[:, None] ** -0.5

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape) * unit
        logs = _log_softmax(weights.T @ design, available)
        errors, pull = np.exp(logs), weights / prior[:, None]
        errors[logged] -= 1
        value = (weights * pull).sum() / 2 - logs[logged].sum()
        return value, ((design @ errors.T + pull) * unit).ravel()

    best = scipy.optimize.minimize(
        loss,
        (start / unit).ravel(),
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": 100, "gtol": 0.01, "ftol": 0},
    )
    return np.asarray(best.x.reshape(start.shape) * unit)


def _log_softmax(scores: Floats, available: Booleans) -> Floats:
    """Normalise scores (K, n) over the available actions."""
    scores = np.where(available, scores, -np.inf)
    scores -= scores.max(axis=0)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))


def _curve(inputs: Floats) -> Floats:
    """Return terms that add up to any broken line in time."""
    return np.asarray(1 - np.abs(inputs[:, -1:] - _KNOTS) / _KNOTS[1]).clip(0)


def _leaves(rows: Rows, view: Terms) -> Terms | None:
    """Return indicators of the leaves of a tree, such as a ramp's stages, if it has any."""
    inputs, kinds = view(rows.inputs), len(np.unique(rows.actions))
    if kinds > len(inputs) / 10:
        return None
    # A split must explain more than the best of so many could by chance.
    bits = (np.log(inputs.size) + kinds - 1) / np.log(2)
    tree = DecisionTreeClassifier(
        criterion="log_loss",
        max_leaf_nodes=_MAX_LEAVES,
        min_samples_leaf=5,
        ccp_alpha=bits / len(inputs),
        random_state=0,
    ).fit(inputs, rows.actions)
    leaves = np.unique(tree.apply(inputs))
    return None if len(leaves) == 1 else lambda new: tree.apply(view(new))[:, None] == leaves


def _boosted(rows: Rows, view: Terms) -> Logger | None:
    """Return boosted trees for the common actions. The others keep their shares."""
    counts = np.bincount(rows.actions, minlength=rows.available.shape[1])
    common, shares = counts >= 30, (counts + 0.5) / (counts + 0.5).sum()
    if not 2 <= common.sum() <= 20:
        return None
    rows = rows.take(common[rows.actions])
    model = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=300,
        max_leaf_nodes=8,
        l2_regularization=1.0,
        early_stopping=True,
        n_iter_no_change=20,
        validation_fraction=0.15,
        random_state=0,
    ).fit(np.column_stack([view(rows.inputs), rows.available]), rows.actions)

    def predict(inputs: Floats, available: Booleans) -> Floats:
        table = np.tile(shares, (len(inputs), 1))
        fitted = model.predict_proba(np.column_stack([view(inputs), available]))
        table[:, common] = fitted * shares[common].sum()
        table *= available
        return np.asarray(table / table.sum(axis=1, keepdims=True))

    return predict
