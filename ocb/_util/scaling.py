"""Taking the units and origin out of states."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ocb._util.validation import Floats

_CHUNK_ROWS = 2048
# A value is stray if it lies this many interquartile ranges beyond the nearer quartile.
_FENCE = 15


def chunks(n_rows: int, size: int = _CHUNK_ROWS) -> Iterator[slice]:
    """Cut ``n_rows`` into slices, by default small enough to expand in memory."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


@dataclass(frozen=True, eq=False)
class Scaling:
    """Centres each feature and scales it, so that the variances add up to 1.

    Values are first held between ``limits`` (2, d), so that a code for "missing", such as
    999999999, lies just past the real values and does not flatten them.
    """

    center: Floats
    factor: Floats
    limits: Floats | None = None

    @classmethod
    def of(cls, states: Floats) -> Scaling:
        """Measure states (n, d). A constant feature gets the factor 0."""
        limits = np.array([_limits(column) for column in states.T], float).reshape(-1, 2).T
        states = states.clip(*limits)
        center = states.mean(axis=0)
        centered = states - center
        deviation = centered.std(axis=0)
        # By its deviation alone, a feature that is nearly always zero would dwarf the others.
        low, high = np.quantile(centered, [0.001, 0.999], axis=0)
        spread = np.maximum(deviation, (high - low) / 4)
        varies = np.ptp(states, axis=0) > 4 * np.spacing(np.abs(center))
        factor = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        return cls(center, factor / (np.linalg.norm(deviation * factor) or 1), limits)

    def __call__(self, states: Floats) -> Floats:
        held = states if self.limits is None else states.clip(*self.limits)
        return (held - self.center) * self.factor


def _limits(column: Floats) -> tuple[float, float]:
    """Judge by the distinct values, among which a code counts once, however many rows hold it."""
    values = np.unique(column).astype(np.float64)
    if len(values) == 3:  # too few for quartiles, so the closer pair are the real values
        low, high = values[:2] if values[1] - values[0] <= values[2] - values[1] else values[1:]
    else:
        low, high = values[len(values) // 4], values[-1 - len(values) // 4]
    width = high - low
    # The half keeps a value on a grid from lying on the fence, where rounding would decide.
    floor, ceiling = low - (_FENCE + 0.5) * width, high + (_FENCE + 0.5) * width
    real = values[(floor <= values) & (values <= ceiling)]
    return (
        real[0] - width if values[0] < floor else floor,
        real[-1] + width if values[-1] > ceiling else ceiling,
    )
