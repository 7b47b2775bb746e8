"""What a sweep runs: draw data for some seeds, train, and score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ocb._util.scaling import chunks
from ocb._util.seeding import derive_seed
from ocb._util.validation import require_integer
from ocb.bandit import Simulation
from ocb.bandit.metrics import regret, value
from ocb.bandit.policies import probabilities_for
from ocb.bandit.problems import Problem
from ocb.behaviors import BehaviorLike
from ocb.learners.interface import LearnerLike, fit_each
from ocb.learners.learner import Learner

Scores = dict[str, float]
Measure = Callable[[Any, Simulation, Simulation], Mapping[str, float]]

_DATA_BYTES = 200_000_000


@dataclass(frozen=True)
class Setting:
    """A problem, with how much of it is logged and how.

    Parameters
    ----------
    problem : Problem or callable
        A :class:`Problem`, or a function that makes one when called with ``seed=``. So the class
        ``LinearGaussian`` itself, or a ``functools.partial`` of it, draws a new θ for each seed.
    n_train, n_test : int
        The numbers of logged rows and of test states.
    behavior : optional
        The policy that logs: see :mod:`ocb.behaviors`.

    Examples
    --------
    >>> ocb.Setting(ocb.LinearGaussian, n_train=30).draw(seed=0)
    (Simulation(30 rows, 10 features, 2 actions), Simulation(500 rows, 10 features, 2 actions))
    """

    problem: Problem | Callable[..., Problem]
    n_train: int = 100
    n_test: int = 500
    behavior: BehaviorLike = None

    def __post_init__(self) -> None:
        if not (callable(self.problem) or hasattr(self.problem, "sample")):
            raise ValueError(f"problem must be a problem or make one, but is {self.problem!r}")
        require_integer("n_train", self.n_train)
        require_integer("n_test", self.n_test)

    def draw(self, seed: int) -> tuple[Simulation, Simulation]:
        """Return the training and test simulations that :func:`sweep` uses for ``seed``."""
        problem = self.problem(seed=seed) if callable(self.problem) else self.problem
        train = problem.sample(self.n_train, seed=2 * seed + 1, behavior=self.behavior)
        return train, problem.sample(self.n_test, seed=2 * seed + 2, behavior=self.behavior)


class Task(NamedTuple):
    """One cell of a sweep's grid."""

    setting: Setting
    learner: LearnerLike
    measure: Measure | None

    def run(self, seeds: Sequence[int]) -> list[Scores]:
        """Return each seed's scores, training as many together as modest memory allows."""
        train, test = self.setting.draw(seeds[0])
        size = sum(one.states.nbytes + 4 * one.mean_rewards.nbytes for one in (train, test))
        parts = chunks(len(seeds), max(1, _DATA_BYTES // size))
        return [scores for part in parts for scores in self._run_together(seeds[part])]

    def _run_together(self, seeds: Sequence[int]) -> list[Scores]:
        draws = [self.setting.draw(seed) for seed in seeds]
        own = self.learner.seed if isinstance(self.learner, Learner) else 0
        derived = [derive_seed(own, f"data seed {seed}") for seed in seeds]
        policies = fit_each(self.learner, [train for train, _ in draws], seeds=derived)
        return [self._score(policy, *draw) for policy, draw in zip(policies, draws, strict=True)]

    def _score(self, policy: Any, train: Simulation, test: Simulation) -> Scores:
        on_test = probabilities_for(policy, test.log, in_sample=True)
        scores = {
            "regret": regret(on_test, test),
            "value": value(on_test, test),
            "train_regret": regret(policy, train),
        }
        extra = self.measure(policy, train, test) if self.measure else {}
        if taken := set(extra) & {"problem", "learner", "seed", *scores}:
            raise ValueError(f"measure must not reuse the column names {sorted(taken)}")
        return scores | {name: float(number) for name, number in extra.items()}
