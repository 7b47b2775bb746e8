"""One fit: take out what all actions share, try each model on the rest, and blend them."""

from typing import NamedTuple

import numpy as np

from ocb._util.scaling import chunks
from ocb._util.validation import Floats
from ocb.bandit import Log
from ocb.real_logs.regression.blend import blend, nonnegative
from ocb.real_logs.regression.committee import Committee
from ocb.real_logs.regression.design import Design
from ocb.real_logs.regression.model import Fit, Part, Sum
from ocb.real_logs.regression.trials import Training, Trial, best_common, try_design


class Blended(NamedTuple):
    """The two parts of a model, its held-out errors (n,), and each action's free parameters."""

    shared: Sum
    per_action: Sum
    errors: Floats
    freedoms: Floats


def fit_blend(
    log: Log,
    designs: list[Design],
    committee: Committee | None,
    training: Training,
    targets: Floats,
) -> Blended:
    """Fit targets, which are given for all rows of the log. The first design is the constant."""
    compared, roots = training.compared, training.roots[training.compared]
    # A shared part spares each action from learning the same thing, if there is such a thing.
    shared, rest = _shared(designs, committee, training, targets[compared])
    options = np.array([targets[compared], rest][: 1 + bool(shared.parts)])
    totals = np.bincount(log.actions[compared], roots**2, log.n_actions)
    shares = totals / totals.sum()
    pooled = committee.pooled(training.places) if committee else []
    trials = [try_design(design, training, options, shares) for design in designs + pooled]

    means = np.array([options[0] - options[one.target] + one.mean for one in trials]).T
    differences = np.array([one.logged - one.mean for one in trials]).T
    errors = options[0] - means[:, 0] - differences[:, 0]
    means, differences = (x[:, 1:] - x[:, :1] for x in (means, differences))
    if committee:
        means = np.c_[means, committee.mean]
        differences = np.c_[differences, committee.logged - committee.mean]
    weights = blend(means, differences, errors, roots, training.groups)
    sizes = np.linalg.norm(differences * weights.differences * roots[:, None], axis=0)

    # The constant model makes the ridge models' weights up to 1.
    n = len(trials) - 1
    of_mean, of_own = (np.r_[1 - x[:n].sum(), x[:n]] for x in (weights.means, weights.differences))
    everywhere = [targets, targets.copy()]
    if any(one.target for one in trials):
        everywhere[1][compared] = rest
        for at in (training.unsampled[part] for part in chunks(len(training.unsampled))):
            everywhere[1][at] -= shared(designs[0].inputs(at))
    parts: list[tuple[float, Part]] = []
    freedoms = np.zeros(log.n_actions)
    for trial, mean, own, size in zip(trials, of_mean, of_own, [1e-12, *sizes[:n]], strict=True):
        if mean or own:
            # With no features to fit, the best action is the one with the best plain mean.
            exact = trial if n else trial._replace(penalty=1e-12)
            fitted, free = _solve(exact, training, everywhere[trial.target])
            fitted = own * fitted + (mean - own) * (fitted @ shares)[:, None]
            parts.append((size, Fit(trial.design.basis, fitted)))
            freedoms = np.maximum(freedoms, free * min(abs(own), 1))
    if committee:
        own = weights.differences[n:]
        parts += [(sizes[n], committee.lines(own))] if own[0] else []
        parts += [(float(sizes[n + 1 :].sum()), committee.trees(own))] if own[1:].any() else []
    return Blended(
        Sum(shared.parts, float(of_mean @ [one.target for one in trials])),
        Sum(tuple(part for _, part in sorted(parts, key=lambda pair: -pair[0]))),
        weights.errors,
        freedoms,
    )


def _shared(
    designs: list[Design], committee: Committee | None, training: Training, targets: Floats
) -> tuple[Sum, Floats]:
    """Return a model that ignores the action, and its held-out errors.

    It is a ridge model, on top of trees if those help.
    """
    options, roots = [targets], training.roots[training.compared]
    if committee:
        weights, errors = nonnegative(
            committee.shared * roots[:, None], targets * roots, training.groups
        )
        options += [errors / roots] if weights.any() else []
    common = best_common(designs, training, np.array(options))
    parts: list[Part] = [committee.shared_trees(weights)] if committee and common.target else []
    if parts or common.design is not designs[0]:
        parts.append(Fit(common.design.basis, common.weights))
    return Sum(tuple(parts)), common.errors


def _solve(trial: Trial, training: Training, targets: Floats) -> tuple[Floats, Floats]:
    """Return the weights (m, K) on all of each action's rows, and their free parameters (K,)."""
    design, roots = trial.design, training.roots
    fits = [design.solve(rows, targets, roots, trial.penalty) for rows in training.all_arms]
    return np.array([fit[0] for fit in fits]).T, np.array([fit[1] for fit in fits])
