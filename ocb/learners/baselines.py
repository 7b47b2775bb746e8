"""Baselines that know the state and nothing of the action."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ocb._util.validation import Floats
from ocb.bandit import Log
from ocb.crossfit import RewardModelLike, ValueLearner, cross_fit


def cross_fit_baselines(
    logs: Sequence[Log], reward_model: RewardModelLike = None, folds: int = 5, **seeds: Any
) -> list[Floats]:
    """Predict each row's reward (n,) from its state, as :func:`cross_fit` does for each action."""

    def blinded(log: Log) -> Log:
        # A user's network has an output for each action. Other models need no more than a log does.
        n_actions = log.n_actions if isinstance(reward_model, ValueLearner) else 2
        alike, certain = np.zeros(len(log), int), np.ones(len(log))
        # With groups, the default model is chosen on folds. Leave-one-out now and then prefers a
        # wild fit that has about as many features as the log has rows.
        groups = np.arange(len(log)) if log.groups is None else log.groups
        return Log(log.states, alike, log.rewards, certain, n_actions, groups=groups)

    predictions = cross_fit(list(map(blinded, logs)), reward_model, folds, **seeds)
    return [predicted[:, 0].copy() for predicted in predictions]
