"""A fitted model of every action's reward."""

from dataclasses import dataclass

import numpy as np

from ocb._util.scaling import Scaling, chunks
from ocb._util.validation import Booleans, Floats
from ocb.real_logs.regression.bases import Basis
from ocb.real_logs.regression.ranks import Ranking
from ocb.real_logs.regression.support import Region
from ocb.real_logs.regression.trees import Nodes, Trees


@dataclass(frozen=True, eq=False)
class Fit:
    """A basis of m features with its weights, of shape (m,) or (m, K)."""

    basis: Basis
    weights: Floats

    @property
    def name(self) -> str:
        """The model class."""
        return self.basis.expansion.name

    def __call__(self, scaled_states: Floats) -> Floats:
        return self.basis(scaled_states) @ self.weights


Part = Fit | Nodes | Trees


@dataclass(frozen=True, eq=False)
class Sum:
    """A multiple of the sum of several models, the most telling first."""

    parts: tuple[Part, ...]
    factor: float = 1.0

    @property
    def name(self) -> str:
        """The model class of the first part."""
        return self.parts[0].name

    def __call__(self, scaled_states: Floats) -> Floats:
        if not (self.parts and self.factor):
            return np.zeros(len(scaled_states))
        return np.asarray(self.factor * sum(part(scaled_states) for part in self.parts))


@dataclass(frozen=True, eq=False)
class RewardModel:
    """Q(s, a) = origin + unit · (shared(s) + per_action(s, a)).

    The rest says how far to act on Q. ``logged`` (K,) marks the actions that had enough rows to
    learn from, ``margins`` (K,) are what each must win by, and in the ``closed`` regions some
    actions had no chance.
    """

    scaling: Ranking | Scaling
    shared: Sum | Fit
    per_action: Sum | Fit
    origin: float
    unit: float
    logged: Booleans
    margins: Floats | None = None
    closed: tuple[Region, ...] = ()

    @property
    def name(self) -> str:
        """The model class of the part that tells actions apart."""
        return self.per_action.name

    def predict(self, states: Floats) -> Floats:
        """Return the estimated rewards (n, K) at states (n, d)."""
        rewards = np.empty((len(states), len(self.logged)))
        for part in chunks(len(states)):
            scaled = self.scaling(states[part])
            # Rounded, so that actions which tie stay tied whatever the units.
            rewards[part] = self.per_action(scaled).round(9) + self.shared(scaled)[:, None]
        rewards *= self.unit
        rewards += self.origin
        return rewards

    def __call__(self, states: Floats) -> Floats:
        return self.judge(states, self.predict(states))

    def judge(self, states: Floats, predicted: Floats) -> Floats:
        """Turn predictions (n, K) into scores, with -inf for the actions that are ruled out."""
        scores = predicted - (0.0 if self.margins is None else self.unit * self.margins)
        for part in chunks(len(states)):
            had_chance = np.ones(scores[part].shape, bool)
            scaled = self.scaling(states[part]) if self.closed else states[part]
            for region in self.closed:
                had_chance[np.ix_(np.flatnonzero(region.holds(scaled)), region.actions)] = False
            usable = had_chance & self.logged
            # Where only thinly logged actions were on offer, one of them has to do.
            usable = np.where(usable.any(axis=1, keepdims=True), usable, had_chance)
            scores[part][~usable] = -np.inf
        return scores

    def describe(self) -> RewardModel:
        """Return the model, which is plain data already."""
        return self
