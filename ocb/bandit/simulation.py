"""What only a simulator knows, and telling it from a log."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ocb._util.seeding import derive_seed, stream
from ocb._util.validation import (
    MAX_ACTIONS,
    Floats,
    as_distributions,
    as_floats,
    frozen,
    require_integer,
)
from ocb.bandit.log import Log


class Simulation:
    """A log together with the truth behind it.

    Regret and action resampling need that truth. Learners get ``log`` alone.

    Parameters
    ----------
    states : array of shape (n, d)
        What was known before each decision.
    mean_rewards : array of shape (n, K)
        The expected reward of every action, Q(s, a).
    reward_vectors : array of shape (n, K)
        The reward that every action would have given, noise included.
    behavior_probabilities : array of shape (n, K)
        The behaviour policy at each state.
    seed : int
        Seeds the draw of the logged actions.

    Attributes
    ----------
    log : Log
        The states, the drawn actions, and the reward and propensity of those actions.

    Examples
    --------
    >>> means = [[1.0, 3.0], [2.0, -2.0]]
    >>> always_second = [[0, 1], [0, 1]]
    >>> ocb.Simulation([[0.3], [-1.2]], means, means, always_second).log.rewards
    array([ 3., -2.])
    """

    def __init__(
        self,
        states: ArrayLike,
        mean_rewards: ArrayLike,
        reward_vectors: ArrayLike,
        behavior_probabilities: ArrayLike,
        seed: int = 0,
    ) -> None:
        require_integer("seed", seed, low=0)
        self.states: Floats = frozen(as_floats("states", states, ("n", "d")))
        self.mean_rewards: Floats = frozen(
            as_floats("mean_rewards", mean_rewards, (len(self), "K"))
        )
        require_integer("the number of columns of mean_rewards", self.n_actions, 2, MAX_ACTIONS)
        shape = (len(self), self.n_actions)
        self.reward_vectors: Floats = frozen(as_floats("reward_vectors", reward_vectors, shape))
        self.behavior_probabilities: Floats = frozen(
            as_distributions("behavior_probabilities", behavior_probabilities, shape)
        )
        self._seed = seed

    @property
    def n_actions(self) -> int:
        """The number of actions, K."""
        return int(self.mean_rewards.shape[1])

    @cached_property
    def log(self) -> Log:
        """The part that a learner may see, with one action drawn at each state."""
        cumulative = self.behavior_probabilities.cumsum(axis=1)
        draws = stream(self._seed, "actions").random((len(self), 1)) * cumulative[:, -1:]
        actions = (draws >= cumulative).sum(axis=1)
        logged = np.arange(len(self)), actions
        propensities = np.minimum(self.behavior_probabilities[logged], 1)
        columns = self.states, actions, self.reward_vectors[logged], propensities
        return Log(*columns, self.n_actions, behavior_probabilities=self.behavior_probabilities)

    def resample_actions(self, seed: int = 0) -> Simulation:
        """Return the same states and reward vectors, with the actions drawn again from ``seed``."""
        return Simulation(
            self.states,
            self.mean_rewards,
            self.reward_vectors,
            self.behavior_probabilities,
            derive_seed(seed, "resampled actions"),
        )

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        dim = self.states.shape[1]
        return f"Simulation({len(self)} rows, {dim} features, {self.n_actions} actions)"


def require_log(log: object) -> Log:
    """Return ``log`` if it is a :class:`Log`, or raise with a hint for the usual mistakes."""
    if not isinstance(log, Log):
        hint = ": pass its .log" if isinstance(log, Simulation) else ""
        hint = ": make one with ocb.Log.from_frame" if hasattr(log, "columns") else hint
        raise ValueError(f"log must be an ocb.Log, but is a {type(log).__name__}{hint}")
    return log


def require_simulation(name: str, simulation: object, reason: str) -> None:
    """Raise unless the argument ``name`` is a :class:`Simulation`, saying why it has to be."""
    if not isinstance(simulation, Simulation):
        found = type(simulation).__name__
        raise ValueError(f"{name} must be a Simulation, but is a {found}: {reason}")
