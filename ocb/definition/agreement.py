"""The search for one prediction that is optimal for several logged actions."""

import numpy as np

from ocb._util.validation import Floats, Integers, frozen
from ocb.definition.optima import Probabilities, Space, minimise
from ocb.definition.pointwise import PointLoss
from ocb.definition.verdict import Conflict, Verdict

# A group of up to this many actions grows and shrinks by one at a time. A larger one doubles.
_SMALL_GROUP = 8


class Optima:
    """What each logged action asks for, and the search for a prediction that suits several."""

    def __init__(self, loss: PointLoss, space: Space, actions: Integers, n_actions: int) -> None:
        self._loss, self._space, self._actions = loss, space, actions
        self._optimum = np.zeros((n_actions, n_actions))
        self._lowest, self._range, self._tolerance = np.zeros((3, n_actions))
        for action in actions:
            self._solve_alone(action)

    def verdict(self) -> Verdict:
        """Suit ever more logged actions, the worst served first, until all are or some clash."""
        # Most losses read only the logged action's entry, and then this start suits all at once.
        stitched = self._space.inside(np.diag(self._optimum)[None])
        starts = np.vstack([self._space.starts(self._actions[0])[:1], stitched])
        point = starts[self._excess(starts, self._actions).sum(axis=1).argmin()]
        group = self._actions[:0]
        while len(unsuited := np.setdiff1d(self._unsuited(point, self._actions), group)):
            worst = np.argsort(-self._excess(point[None], unsuited)[0].round(9), kind="stable")
            n_added = 1 if len(group) < _SMALL_GROUP else len(group)
            group = np.union1d(group, unsuited[worst[:n_added]])
            point = self._solve_together(group, np.vstack([point, starts]))
            if len(self._unsuited(point, group)):
                return Verdict(conflict=self._conflict(group, starts))
        return Verdict(optimum=self._tidy(point))

    def _solve_alone(self, action: int) -> None:
        logged, starts = np.array([action]), self._space.starts(action)
        point, lowest = minimise(
            lambda points: self._loss(points, logged)[:, 0],
            lambda point: self._loss.gradient(point, logged)[0],
            starts,
            self._space,
            settled=lambda before, after: before - after <= 1e-14 * abs(before),
        )

        def rise(points: Floats) -> float:
            rises = self._loss(points, logged) - lowest
            return float(rises[np.isfinite(rises)].max(initial=0))

        # Halfway to the centre, since a loss may blow up at the edge of the space.
        span = rise((starts + starts[0]) / 2)
        rounding = 1e-13 * abs(lowest) + self._space.rounding * span
        self._optimum[action], self._lowest[action], self._range[action] = point, lowest, span or 1
        self._tolerance[action] = rise(self._space.neighbours(point)) + rounding

    def _solve_together(self, group: Integers, starts: Floats) -> Floats:
        """Minimise the total excess loss, which reaches zero just if ``group`` has an optimum."""
        weights = self._range[group].min() / self._range[group]
        enough = 1e-3 * (self._tolerance[group] / self._range[group]).min()
        own = self._optimum[group]
        return minimise(
            lambda points: self._excess(points, group).sum(axis=1),
            lambda point: weights @ self._loss.gradient(point, group),
            np.vstack([starts, own[:_SMALL_GROUP], own.mean(axis=0)]),
            self._space,
            settled=lambda before, after: bool(before <= enough or before - after <= 1e-8 * before),
        )[0]

    def _conflict(self, group: Integers, starts: Floats) -> Conflict:
        """Drop each action without which the others still clash."""
        for action in group[::-1] if len(group) <= _SMALL_GROUP else ():
            rest = group[group != action]
            if len(rest) > 1 and len(self._unsuited(self._solve_together(rest, starts), rest)):
                group = rest
        return Conflict(tuple(group.tolist()), self._tidy(self._optimum[group]))

    def _excess(self, points: Floats, group: Integers) -> Floats:
        return (self._loss(points, group) - self._lowest[group]) / self._range[group]

    def _unsuited(self, point: Floats, group: Integers) -> Integers:
        suited = self._loss(point[None], group)[0] - self._lowest[group] <= self._tolerance[group]
        return np.compress(~suited, group)

    def _tidy(self, points: Floats) -> Floats:
        return frozen(points.round(12) if isinstance(self._space, Probabilities) else points)
