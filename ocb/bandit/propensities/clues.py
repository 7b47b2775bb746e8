"""Combinations of features that predict the action where no single feature does."""

from dataclasses import dataclass

import numpy as np

from ocb._util.validation import Floats, Integers

_MAX_ACTIONS = 8
_MAX_PAIRED = 100


@dataclass(frozen=True)
class Clues:
    """For each of the commonest actions, a linear score and the most telling product of a pair."""

    slopes: Floats
    center: Floats
    spread: Floats
    pairs: Integers

    @classmethod
    def find(cls, inputs: Floats, actions: Integers, weights: Floats | float = 1.0) -> Clues:
        """Search inputs (n, d) for what goes with the actions (n,), each counted by its weight."""
        counts = np.bincount(actions)
        kinds = np.count_nonzero(counts)
        common = np.argsort(-counts)[: min(_MAX_ACTIONS, kinds) if kinds > 2 else 1]
        taken = (actions == common[:, None]) * weights
        taken = taken - taken.mean(axis=1, keepdims=True)
        center, spread = inputs.mean(axis=0), inputs.std(axis=0)
        spread = np.where(spread > 0, spread, 1)
        scaled = (inputs - center) / spread
        ridge = np.eye(len(center)) * (1 + len(center))
        slopes = np.linalg.solve(scaled.T @ scaled + ridge, scaled.T @ taken.T)
        sides = np.tanh(2 * scaled[:, :_MAX_PAIRED])
        sides -= sides.mean(axis=0)
        sides /= sides.std(axis=0) + 1e-9
        links = [np.abs((sides.T * one) @ sides) for one in taken if len(center)]
        pairs = [np.unravel_index(link.argmax(), link.shape) for link in links]
        return cls(slopes, center, spread, np.array(pairs, np.int64).reshape(-1, 2))

    def __call__(self, inputs: Floats) -> Floats:
        """Return the scores, the products, and which of several scores is highest, as columns."""
        scaled = (inputs - self.center) / self.spread
        scores = scaled @ self.slopes
        return np.column_stack([scores, scaled[:, self.pairs].prod(axis=2), scores.argmax(axis=1)])
