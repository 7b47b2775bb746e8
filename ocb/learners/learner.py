"""An objective, a model and a recipe, which together turn logs into policies."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ocb._util.seeding import derive_seed
from ocb._util.validation import require_integer, require_memory
from ocb.bandit import Log, Simulation, require_log, require_simulation
from ocb.crossfit import RewardModelLike, cross_fit, require_reward_model
from ocb.learners.baselines import cross_fit_baselines
from ocb.learners.checkpoint import Checkpoint
from ocb.learners.fitting import fit_members
from ocb.learners.member import LOGGED, Member
from ocb.learners.recipe import Recipe
from ocb.models.networks import MLP, Model, build_network, raw_outputs, seeded_torch
from ocb.models.policy import Policy
from ocb.objectives.base import Objective

History = bool | Mapping[str, Simulation]
_CROSS_FITTED = {"predicted_rewards": cross_fit, "baselines": cross_fit_baselines}


@dataclass(frozen=True)
class Learner:
    """A way to learn a policy. It never changes: fitting returns a :class:`Policy`.

    Rewards and states are used as they are, with no centring or scaling.

    Parameters
    ----------
    objective : Objective
        One of ``ocb.objectives``, or your own made with :func:`objective`.
    model : MLP, torch.nn.Module or callable, optional
        A module from (n, d) to (n, K), which is copied and starts from its present weights, or a
        function of ``(d, K)`` that builds one. The default is the paper's ``MLP(width=512)``.
    recipe : Recipe, optional
        The default is the paper's.
    seed : int
        Seeds the initial weights and the order of batches.
    device : str, optional
        Where to train, such as ``"cuda"``. By default, where the model is.
    reward_model : Learner or regressor, optional
        What predicts rewards for an objective that needs them, such as ``doubly_robust``: a
        value-based :class:`Learner`, or a scikit-learn regressor, which is copied for each action.
        The default is the cross-validated ridge regression of :func:`learn`. For
        ``state_baseline`` it is fitted to all rows at once, and is not told their actions.
    folds : int
        Each row's rewards are predicted from the other ``folds - 1`` parts of its log. 1 turns
        cross-fitting off, so that the reward model has seen every row.

    Examples
    --------
    >>> problem = ocb.LinearGaussian(seed=0)
    >>> policy = ocb.Learner(ocb.objectives.squared_error).fit(problem.sample(100, seed=1).log)
    >>> ocb.regret(policy, problem.sample(500, seed=2)) < 0.05
    True
    """

    objective: Objective
    _: KW_ONLY
    model: Model = MLP()  # noqa: RUF009
    recipe: Recipe = Recipe()  # noqa: RUF009
    seed: int = 0
    device: str | None = None
    reward_model: RewardModelLike = None
    folds: int = 5

    def __post_init__(self) -> None:
        for name in ("model", "recipe"):
            if getattr(self, name) is None:
                vars(self)[name] = getattr(Learner, name)
        if not isinstance(self.objective, Objective):
            raise ValueError(
                f"objective must be made with @ocb.objective(...), but is {self.objective!r}"
            )
        if not callable(self.model):
            raise ValueError(f"model must be an nn.Module or build one, but is {self.model!r}")
        if not isinstance(self.recipe, Recipe):
            raise ValueError(f"recipe must be an ocb.Recipe, but is {self.recipe!r}")
        require_integer("seed", self.seed, low=0)
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError, TypeError) as error:
            raise ValueError(f"device {self.device!r} cannot be used: {error}") from None
        require_reward_model(self.reward_model, self.folds)
        if self.reward_model is not None and self.objective.needs not in _CROSS_FITTED:
            raise ValueError(
                f"reward_model would go unused: {self.objective.name} needs no predicted rewards"
            )

    def fit(
        self,
        log: Log | Simulation,
        *,
        history: History = False,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Policy:
        """Train one policy.

        Parameters
        ----------
        log : Log
            Only a full-feedback objective takes a :class:`Simulation`.
        history : bool or dict of Simulation
            Fill ``policy.history`` with the ``loss`` on the whole log at each ``epoch``, from 0.
            Each entry of a dict such as ``{"test": test}`` adds a column, here ``test_value``.
        checkpoint : path, optional
            A file that is written after each epoch, and from which the same call resumes.
        """
        self._require_memory([self._log_of(log)])
        member = self._member(log, self.seed, self.seed, history)
        resume = None if checkpoint is None else self._checkpoint(Path(checkpoint), member)
        return self._fit([member], [self.seed], resume, independently=False)[0]

    def fit_many(
        self,
        logs: Iterable[Log | Simulation],
        *,
        seeds: Iterable[int] | None = None,
        order_seeds: Iterable[int] | None = None,
        history: History | Sequence[History] = False,
    ) -> list[Policy]:
        """Train one policy for each log, together. Each is what :meth:`fit` gives, up to rounding.

        An objective that keeps state, such as a counter, starts each from a copy of that state.

        Parameters
        ----------
        logs : sequence of Log
            They may differ in size.
        seeds : sequence of int, optional
            One for each log, in place of the learner's. By default every member starts from the
            same weights and sees its rows in the same order.
        order_seeds : sequence of int, optional
            Separate seeds for the order of batches, which otherwise follows ``seeds``.
        history : bool, dict of Simulation, or a list of these, one for each log
            As in :meth:`fit`.
        """
        if not isinstance(logs, Iterable):
            raise ValueError(f"logs must be a sequence of logs, but is {logs!r}: use fit for one")
        logs = list(logs)
        if not logs:
            raise ValueError("logs is empty: at least one log is needed")
        seeds = _one_each("seeds", seeds, [self.seed] * len(logs))
        order_seeds = _one_each("order_seeds", order_seeds, seeds)
        histories = history if isinstance(history, Sequence) else None
        histories = _one_each("history", histories, [history] * len(logs))
        self._require_memory([self._log_of(log) for log in logs])
        return self._fit(
            list(map(self._member, logs, seeds, order_seeds, histories, strict=True)), seeds
        )

    def observe(self, simulation: Simulation) -> Log | Simulation:
        """Return what this learner may see of ``simulation``: its log, unless feedback is full."""
        return simulation if self.objective.needs == "reward_vectors" else simulation.log

    def _member(
        self, source: Log | Simulation, seed: int, order_seed: int, history: History
    ) -> Member:
        require_integer("each of seeds", seed, low=0)
        require_integer("each of order_seeds", order_seed, low=0)
        log = self._log_of(source)
        untrained = partial(self._network, log, seed)
        network = untrained()
        policy = self._policy(network, log).remember(log)
        extra = {"reward_vectors": source.reward_vectors} if isinstance(source, Simulation) else {}
        return Member(network, untrained, policy, log, order_seed, extra, _watched(history, log))

    def _checkpoint(self, file: Path, member: Member) -> Checkpoint:
        names = "objective", "model", "recipe", "seed", "reward_model", "folds"
        settings = {name: getattr(self, name) for name in names}
        # A longer run may continue a shorter one, since the schedule counts from the start.
        settings["recipe"] = replace(self.recipe, epochs=1)
        columns = {name: member.column(name) for name in LOGGED} | member.extra_columns
        return Checkpoint(file, settings, columns)

    def _fit(
        self,
        members: Sequence[Member],
        seeds: Sequence[int],
        checkpoint: Checkpoint | None = None,
        *,
        independently: bool = True,
    ) -> list[Policy]:
        if (needs := self.objective.needs) in _CROSS_FITTED:
            logs, order_seeds = [one.log for one in members], [one.order_seed for one in members]
            predictions = _CROSS_FITTED[needs](
                logs, self.reward_model, self.folds, seeds=seeds, order_seeds=order_seeds
            )
            for member, predicted in zip(members, predictions, strict=True):
                member.extra_columns[needs] = predicted
        fit_members(members, self.objective, self.recipe, self.model, checkpoint, independently)
        for member in members:
            if member.history:
                import pandas as pd  # slow to load, and most fits do without it

                member.policy.history = pd.DataFrame(member.history)
        return [member.policy for member in members]

    def _policy(self, network: nn.Module, log: Log) -> Policy:
        """Return the policy that acts on ``network``, which is then trained in place."""
        return Policy(network, log.dim, log.n_actions, greedy=self.objective.output == "value")

    def _log_of(self, source: Any) -> Log:
        if self.objective.needs != "reward_vectors":
            return require_log(source)
        require_simulation("log", source, f"{self.objective.name} needs every action's reward")
        return require_log(source.log)

    def _network(self, log: Log, seed: int) -> nn.Module:
        network = build_network(self.model, log.dim, log.n_actions, seed)
        if self.device is not None:
            network.to(self.device)
        if type(self.model) is not MLP:
            if not any(parameter.requires_grad for parameter in network.parameters()):
                raise ValueError("model has no trainable parameters")
            rows = log.states[:2]
            wanted = f"model must map states (n, {log.dim}) to (n, {log.n_actions})"
            try:
                with seeded_torch(derive_seed(seed, "lazy layers")):  # they draw their weights here
                    shape = tuple(raw_outputs(network, rows).shape)
            except RuntimeError as error:
                raise ValueError(f"{wanted}, but failed: {error}") from error
            if shape != (len(rows), log.n_actions):
                raise ValueError(f"{wanted}, but maps {rows.shape} to {shape}")
        return network

    def _require_memory(self, logs: Sequence[Log]) -> None:
        """Refuse what cannot fit: every finished network, plus one member's working space."""
        largest = max(logs, key=lambda log: log.states.size)
        if isinstance(self.model, MLP):
            width, depth = self.model.width, self.model.depth
            floats = [
                width * (log.dim + log.n_actions + (depth - 1) * width + depth) for log in logs
            ]
            activations = (2 + depth) * width * self.recipe.rows_per_step(max(map(len, logs)))
        else:
            weights = sum(map(torch.numel, self._network(largest, self.seed).parameters()))
            floats, activations = [weights] * len(logs), 0
        working = 4 * max(floats) + activations + 2 * largest.states.size
        require_memory(f"training this model on {len(logs):,} log(s)", 4 * (sum(floats) + working))


def _watched(history: History, log: Log) -> Mapping[str, Simulation] | None:
    if isinstance(history, bool):
        return {} if history else None
    shape = log.dim, log.n_actions
    if not isinstance(history, Mapping) or not all(
        isinstance(one, Simulation) and (one.states.shape[1], one.n_actions) == shape
        for one in history.values()
    ):
        raise ValueError(
            f"history must be True, False, or a dict of Simulations with {log.dim} features and "
            f"{log.n_actions} actions, but is {history!r}"
        )
    return history


def _one_each(name: str, given: Iterable[Any] | None, default: list[Any]) -> list[Any]:
    if given is None:
        return default
    values = list(given) if isinstance(given, Iterable) else []
    if len(values) != len(default):
        raise ValueError(f"{name} must have one entry for each of the {len(default)} logs")
    return values
