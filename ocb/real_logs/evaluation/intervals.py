"""Estimates as means over rows, and intervals that allow for the rows that were not drawn.

The usual interval, mean ± 2 standard errors, fails when a few rows decide the mean: if no click
fell on a heavily weighted row, the standard error is small too. So each end of the interval is
computed with one more row, which has a large weight and an extreme reward on that side.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ocb._util.validation import Floats, Integers
from ocb.bandit import Log
from ocb.real_logs.dependence import Units
from ocb.real_logs.evaluation.tails import (
    Pair,
    certain_range,
    large,
    range_of,
    reach,
    seen_range,
    tail_factor,
)
from ocb.real_logs.regression.evidence import effective_size
from ocb.report.estimate import Estimate

FEW_EFFECTIVE_ROWS = 30


@dataclass(frozen=True, eq=False)
class Terms:
    """One term for each row, whose mean is an estimate.

    ``leverage`` is each group's share of the weight, if there are ``groups``. ``extremes`` are a
    low and a high term that one more row could add, and a long tail can ``stretch`` them. ``skew``
    runs from 0 for normal rewards to 1 for rare ones. ``unknown`` is how far the mean could move
    down and up, in the part of the policy that the log does not cover. ``bounds`` hold the true
    value for certain.
    """

    rows: Floats
    groups: Integers | None
    leverage: Floats
    extremes: Pair
    stretch: Pair
    skew: float
    unknown: Pair
    bounds: Pair
    effective_sample_size: float
    warnings: tuple[str, ...]

    def minus(self, other: Terms, *, in_every_row: bool = False) -> Terms:
        """Return the paired difference. The logging policy is one that counts ``in_every_row``."""
        (low, high), (other_low, other_high) = self.extremes, other.extremes
        if in_every_row:
            low, high = low - other_low, high - other_high
        return replace(
            self,
            rows=self.rows - other.rows,
            leverage=(self.leverage + other.leverage) / 2,
            extremes=(min(low, -other_high), max(high, -other_low)),
            stretch=(1.0, 1.0),  # a tail that neither policy has seen largely cancels
            unknown=(self.unknown[0] - other.unknown[1], self.unknown[1] - other.unknown[0]),
            bounds=(self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]),
            effective_sample_size=min(self.effective_sample_size, other.effective_sample_size),
            warnings=(),
        )

    def estimate(self, method: str, confidence: float = 0.95, inflation: float = 1.0) -> Estimate:
        """Return the mean with its interval. ``inflation`` multiplies the variance."""
        n, value = len(self.rows), float(self.rows.mean())
        squares, freedom, copies = self._spread()
        quantile = float(stdtrit(max(freedom, 1), (1 + confidence) / 2))
        extremes = copies * np.array(self.extremes) * self.stretch
        errors = np.sqrt(inflation * squares + extremes**2) / n
        ends = value + extremes / n + np.array([-quantile, quantile]) * errors + self.unknown
        held = float(np.clip(value, *self.bounds))
        # Plain IPS may stray from the rewards' range, and its interval then strays with it.
        if method != "ips" or held == value:
            value, ends = held, ends.clip(*self.bounds)
        low, high = min(float(ends[0]), value), max(float(ends[1]), value)
        size = self.effective_sample_size
        return Estimate(value, low, high, size, method, confidence, self.warnings)

    def _spread(self) -> tuple[float, float, float]:
        """The variance of the total, its degrees of freedom, and how many rows move as one."""
        deviations = self.rows - self.rows.mean()
        by_row = float(deviations @ deviations)
        if self.groups is None:
            return by_row, len(deviations) - 1, 1.0
        # A heavy group pulls the mean towards itself, which hides part of its own deviation.
        totals = np.bincount(self.groups, deviations)
        by_group = float((totals**2 / np.maximum(1 - self.leverage, 0.05)).sum())
        freedom = 1 / float(self.leverage @ self.leverage) - 1
        if by_row and self.effective_sample_size > 2:
            # The more skewed the rewards, the more the extra row must stand for a whole group.
            return by_group, freedom, 1 + max(self.skew, 0.3) * max(by_group / by_row - 1, 0)
        return by_group, freedom, len(deviations) / len(totals)


def weighted_terms(
    log: Log,
    units: Units,
    chosen: Floats,
    unlogged_share: float = 0.0,
    *,
    normalize: bool,
    predictions: tuple[Floats, Floats] | None = None,
) -> Terms:
    """Return the terms of an importance-weighted estimate.

    Parameters
    ----------
    log : Log
    units : Units
        The log's independent groups.
    chosen : array of shape (n,)
        The policy's probability of each logged action.
    unlogged_share : float
        Its mean probability of actions that appear nowhere in the log.
    normalize : bool
        Whether to divide the weights by their mean.
    predictions : pair of arrays of shape (n,), optional
        A reward model's value for the policy, and for the logged action. With these, the weights
        apply to the model's errors, and the estimate is doubly robust.
    """
    rewards, groups = log.rewards.astype(np.float64, copy=False), units.groups
    # The floor keeps the squares of weighted rewards finite.
    weights = chosen / np.maximum(log.propensities, 1e-100, dtype=np.float64)
    direct, at_logged = predictions or (0.0, 0.0)
    residuals = rewards - at_logged
    total, size = float(weights.mean()), effective_size(weights, groups)
    swings = weights - total if groups is None else np.bincount(groups, weights - total)
    noise = float(np.linalg.norm(swings)) / len(log)
    if normalize and total:
        weights = weights / total
        correction = float((weights * residuals).mean())
        direct, residuals = direct + correction, residuals - correction
    rows = direct + weights * residuals

    lowest, highest = range_of(log, seen_range)
    assumed = 0.0
    if normalize or predictions:
        assumed = float(np.clip(rows.mean(), lowest, highest))
        rows += assumed - rows.mean()
    below = large(-residuals + (rewards.min() - lowest))
    above = large(residuals + (highest - rewards.max()))
    heavy = large(weights)
    # Weights average 1 where the log covers the policy, so a clear shortfall measures the rest.
    uncovered = max(unlogged_share, 1 - total - 2 * noise, 0)
    mass = np.ones(1) if groups is None else np.bincount(groups, weights if total else None)
    return Terms(
        rows,
        groups,
        mass / mass.sum(),
        (-heavy * below, heavy * above),
        (tail_factor(-rewards), tail_factor(rewards)),
        float(np.clip(max(reach(rewards), reach(-rewards)) - 2, 0, 1)),
        (uncovered * min(lowest - assumed, 0), uncovered * max(highest - assumed, 0)),
        range_of(log, certain_range),
        size,
        _warnings(log, units, unlogged_share, total, noise, size),
    )


def policy_terms(
    log: Log, units: Units, probabilities: Floats, model: Floats | None, *, normalize: bool
) -> Terms:
    """Return :func:`weighted_terms` for probabilities (n, K), and a ``model`` of the same shape."""
    logged = np.arange(len(log)), log.actions
    unlogged = np.bincount(log.actions, minlength=probabilities.shape[1]) == 0
    share = float(probabilities[:, unlogged].sum()) / len(log)
    predictions = None
    if model is not None:
        predictions = np.einsum("nk,nk->n", probabilities, model, dtype=np.float64), model[logged]
    chosen = probabilities[logged]
    return weighted_terms(log, units, chosen, share, normalize=normalize, predictions=predictions)


def _warnings(
    log: Log, units: Units, unlogged: float, total: float, noise: float, size: float
) -> tuple[str, ...]:
    found = list(units.warnings)
    if unlogged > 1e-6:
        found.append(
            f"Lack of overlap: {100 * unlogged:.2g}% of the policy's probability is on actions "
            "that were never logged. The interval allows them any reward in the logged range."
        )
    if 1 - total - unlogged > 4 * noise + 0.02:
        found.append(
            f"Lack of overlap, or wrong propensities: the weights average {total:.2g}, not 1, so "
            "the policy acts where the log did not. The interval is widened for that."
        )
    if total - 1 > 4 * noise + 0.02:
        found.append(
            f"The weights average {total:.3g}, not 1. Check that each propensity is the "
            "probability of the action logged in its row, and that the policy never saw these rows."
        )
    if size < FEW_EFFECTIVE_ROWS:
        count, kind = (
            (len(log), "rows") if units.groups is None else (units.groups.max() + 1, "groups")
        )
        cause = "Little overlap" if size < count / 10 else f"Few {kind}"
        found.append(f"{cause}: the estimate rests on about {size:.0f} of {count:,} {kind}.")
    if log.propensities_estimated:
        found.append(
            "The propensities were estimated. This assumes that the features hold everything that "
            "swayed the logged actions, and the interval leaves out the error of that estimate."
        )
    return tuple(found)
