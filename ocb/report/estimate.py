"""A value, with how far to trust it."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True, repr=False)
class Estimate:
    """An estimate of a policy's mean reward or cost, or of its gain over a baseline.

    Attributes
    ----------
    value : float
        The estimate itself.
    low, high : float
        The ends of its confidence interval.
    effective_sample_size : float
        (Σw)² / Σw² for the importance weights w: roughly how many rows the estimate rests on. If
        rows come in groups, w is a group's total, and this counts groups.
    method : str
        The estimator: one of :func:`evaluate`'s, or in a report ``"held-out dr"`` or ``"mean"``.
    confidence : float
        The share of such intervals that should hold the true value.
    warnings : tuple of str
        Reasons for more doubt than the interval shows, or for its being wide.
    baseline : str or None
        If this is a gain, what it is over, in words. A positive gain is always the better one.
    minimize : bool
        Whether the log held costs, so that this is a mean cost, or with a baseline the cost saved.

    Examples
    --------
    >>> estimate = ocb.Estimate(0.5234, 0.4012, 0.6456, effective_sample_size=80, method="snips")
    >>> f"{estimate}", f"{estimate:.0%}"
    ('0.52 [0.40, 0.65]', '52% [40%, 65%]')
    """

    value: float
    low: float
    high: float
    effective_sample_size: float
    method: str
    confidence: float = 0.95
    warnings: tuple[str, ...] = ()
    baseline: str | None = None
    minimize: bool = False

    def as_cost(self) -> Estimate:
        """Return this estimate from negated costs in their own sign. A gain keeps its sign."""
        if self.baseline is not None or self.minimize:
            return replace(self, minimize=True)
        return replace(
            self, value=0 - self.value, low=0 - self.high, high=0 - self.low, minimize=True
        )

    @property
    def decimals(self) -> int:
        """The decimal places that show the interval's width, and a small rate, to two digits."""
        width = self.high - self.low
        places = 2 - math.ceil(math.log10(width / 2)) if width > 0 else 3
        if self.low >= 0 and self.value > 1e-6 * width:
            places = max(places, 1 - math.floor(math.log10(self.value)))
        return max(0, places)

    def __format__(self, spec: str) -> str:
        spec = spec or f"z.{self.decimals}f"
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def __repr__(self) -> str:
        what = f"cost {self}" if self.minimize else f"{self}"
        if self.baseline is not None:
            gain = "cost saved" if self.minimize else "gain"
            what = f"{gain} {self:+z.{self.decimals}f} over {self.baseline}"
        summary = (
            f"Estimate({what}, {self.method}, {100 * self.confidence:g}% interval, "
            f"effective sample size {self.effective_sample_size:,.1f})"
        )
        return "\nWarning: ".join([summary, *self.warnings])
