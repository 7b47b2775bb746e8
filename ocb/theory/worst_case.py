"""The problems on which Theorem 1 is tight: built by hand, and found by a blind search."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, differential_evolution

from ocb._util.seeding import stream
from ocb._util.validation import Floats, require_integer
from ocb.bandit import Simulation
from ocb.theory.regression_bound import regrets_and_errors, require_floor

MAX_SEARCHED_ENTRIES = 64


def sharp_instance(tau: float, n_actions: int) -> tuple[Floats, Simulation]:
    """Return estimates (1, K) and a one-state problem whose regret equals the sharp bound.

    Action 1 is best. The estimates tie it with action 0, and the greedy policy takes the first.
    ``tau`` is the floor τ, and ``n_actions`` is K.

    Examples
    --------
    >>> sides = ocb.theory.value_bound(*ocb.theory.sharp_instance(0.1, 3))
    >>> sides.regret, round(sides.sharp_bound, 12)
    (1.0, 1.0)
    """
    require_floor(tau, n_actions)
    truth = np.concatenate([[0.0, 1.0], np.full(n_actions - 2, -1.0)])
    behavior = np.full(n_actions, float(tau))
    behavior[0 if n_actions == 2 else -1] += 1 - n_actions * tau
    estimates = truth.copy()
    # The cheapest way to tie two actions is to meet at their weighted mean.
    estimates[:2] = np.average(truth[:2], weights=behavior[:2])
    return estimates[None], _finite_problem(truth[None], behavior[None])


@dataclass(frozen=True, eq=False)
class Search:
    """The outcome of :func:`search_worst_case`.

    Attributes
    ----------
    estimates : array of shape (n_states, K)
        The estimate of Q in the worst case.
    simulation : Simulation
        The worst case found, as :func:`value_bound` takes it.
    records : array of shape (generations + 1,)
        The largest ratio of regret to error among all the problems tried up to each generation.
    n_tried : int
        How many problems were tried.
    """

    estimates: Floats
    simulation: Simulation
    records: Floats
    n_tried: int


def search_worst_case(
    tau: float, n_actions: int, n_states: int = 1, generations: int = 300, seed: int = 0
) -> Search:
    """Search small problems for the largest ratio of regret to root mean squared error.

    Differential evolution varies Q, its estimate and the behaviour policy at equally likely states.
    It keeps the floor ``tau``, runs for ``generations`` rounds from ``seed``, and knows neither
    constant. ``n_states * n_actions`` is at most 64.

    Examples
    --------
    >>> round(float(ocb.theory.search_worst_case(0.5, 2).records[-1]), 2)
    2.0
    """
    require_floor(tau, n_actions)
    require_integer("n_states", n_states)
    require_integer("n_states * n_actions", n_states * n_actions, 2, MAX_SEARCHED_ENTRIES)
    require_integer("generations", generations, 1, 100_000)
    tried: list[tuple[int, float]] = []

    def decode(genes: Floats) -> tuple[Floats, Floats, Floats]:
        truth, errors, scores = np.moveaxis(genes.reshape(-1, 3, n_states, n_actions), 1, 0)
        odds = np.exp(10 * scores)
        behavior = tau + (1 - n_actions * tau) * odds / odds.sum(axis=-1, keepdims=True)
        return truth + errors, truth, behavior

    def minus_ratios(genes: Floats) -> Floats:
        regrets, squared_errors = regrets_and_errors(*decode(genes.T))
        ratios: Floats = regrets.mean(axis=1) / np.sqrt(squared_errors.mean(axis=1))
        tried.append((len(ratios), float(ratios.max())))
        return -ratios

    limits = np.ones(3 * n_states * n_actions)
    best = differential_evolution(
        minus_ratios,
        Bounds(-limits, limits),
        maxiter=generations,
        popsize=10,
        recombination=0.9,
        mutation=(0.4, 0.9),
        tol=0,
        atol=-1,  # never stop early
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=stream(seed, "worst case"),
    )
    estimates, truth, behavior = (array[0] for array in decode(best.x))
    counts, ratios = zip(*tried, strict=True)
    records = np.maximum.accumulate(np.array(ratios))
    return Search(estimates, _finite_problem(truth, behavior), records, sum(counts))


def _finite_problem(truth: Floats, behavior: Floats) -> Simulation:
    return Simulation(np.arange(len(truth))[:, None], truth, truth, behavior)
