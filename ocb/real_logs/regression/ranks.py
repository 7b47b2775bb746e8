"""Scaling that also copes with long tails, such as those of spend."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ocb._util.scaling import Scaling
from ocb._util.validation import Floats, Integers

_MIN_VALUES, _KNOTS = 20, np.linspace(-3, 3, 25)
# How far a long tail's last percentile lies from the median, in interquartile ranges. It is 1.7
# for a normal distribution, and 3.6 for an exponential one.
_LONG, _SHARES = 3.2, (0.01, 0.25, 0.5, 0.75, 0.99)


@dataclass(frozen=True, eq=False)
class Ranking:
    """Adds to the states a copy of each long-tailed column, made normal by rank, and scales all.

    First ``signs`` turn each column one way, so that no later step can tell x from -x.
    """

    signs: Floats
    columns: Integers
    knots: tuple[Floats, ...]
    scores: tuple[Floats, ...]
    scaling: Scaling

    @classmethod
    def of(cls, states: Floats) -> Ranking:
        """Measure states (n, d)."""
        other = states[(states != states[0]).argmax(axis=0), np.arange(states.shape[1])]
        signs = np.where(other < states[0], -1.0, 1.0)
        ordered = np.sort(states.T * signs[:, None], axis=1)
        columns = np.flatnonzero([_is_long_tailed(column) for column in ordered])
        curves = [_curve(ordered[column]) for column in columns]
        knots, scores = tuple(one[0] for one in curves), tuple(one[1] for one in curves)
        widened = _widened(states * signs, columns, knots, scores)
        return cls(signs, columns, knots, scores, Scaling.of(widened))

    @property
    def factor(self) -> Floats:
        """What each column is multiplied by, which is 0 if it is constant."""
        return self.scaling.factor

    def __call__(self, states: Floats) -> Floats:
        return self.scaling(_widened(states * self.signs, self.columns, self.knots, self.scores))


def _widened(
    states: Floats, columns: Integers, knots: tuple[Floats, ...], scores: tuple[Floats, ...]
) -> Floats:
    ranked = list(map(np.interp, states.T[columns], knots, scores, strict=True))
    return np.column_stack([states, *ranked]) if ranked else states


def _is_long_tailed(ordered: Floats) -> bool:
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) < _MIN_VALUES:
        return False
    # Without its commonest value, a column of spend is judged by those who spent.
    rest = ordered[ordered != values[counts.argmax()]]
    first, low, middle, high, last = np.interp(_SHARES, np.linspace(0, 1, len(rest)), rest)
    return bool(max(last - middle, middle - first) > (_LONG + 1e-6) * (high - low))


def _curve(ordered: Floats) -> tuple[Floats, Floats]:
    """Return knots and their normal scores. A knot is a mean of rows, and so is no row's value."""
    n = len(ordered)
    normal = ndtri((np.arange(n) + 0.5) / n)
    values, first, counts = np.unique(ordered, return_index=True, return_counts=True)
    middles = normal[first + counts // 2]
    edges = np.unique(np.searchsorted(middles, _KNOTS).clip(3, len(values) - 3) // 3 * 3)
    starts = np.r_[0, edges]
    sizes = np.add.reduceat(counts, starts)
    knots, scores = (np.add.reduceat(x * counts, starts) / sizes for x in (values, middles))
    return knots, scores
