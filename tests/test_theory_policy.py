"""Theorem 2: closed forms against simulation, and the bound's failure without its assumptions.

Simulations are held to 4.5 standard errors, so all of them together pass on over 99.9% of seeds.
"""

import itertools

import numpy as np
import pytest
from scipy import integrate, stats

import ocb
from ocb import theory
from ocb.behaviors import FavorBest, Softmax

RUNNING = ocb.LinearGaussian(seed=0)
THREE_ACTIONS = ocb.LinearGaussian(n_actions=3)


def assert_mean(sample, expected):
    assert abs(sample.mean() - expected) <= 4.5 * stats.sem(sample) + 1e-12


def random_problem(seed, n_actions=2):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(rng.integers(1, 6), n_actions))
    return ocb.LinearGaussian(theta=theta, noise=[0, 0.1, 1, 3][seed % 4], offset=rng.normal())


def shortfalls(simulation):
    return simulation.mean_rewards.max(axis=1, keepdims=True) - simulation.mean_rewards


def row_regrets(simulation, tie_break=np.nanmean):
    """The interpolator's regret on each row, written without ocb.theory."""
    log = simulation.log
    logged = np.eye(log.n_actions, dtype=bool)[log.actions]
    allowed = (logged == (log.rewards > 0)[:, None]) | (log.rewards == 0)[:, None]
    return tie_break(np.where(allowed, shortfalls(simulation), np.nan), axis=1)


def unstable(simulation):
    rewards = simulation.reward_vectors
    return ((rewards > 0).sum(axis=1) >= 2) | (rewards < 0).all(axis=1)


def assert_matches_simulation(problem, behavior, tau):
    train = problem.sample(50_000, seed=1, behavior=behavior)
    exact = theory.interpolator_regret(problem, behavior)
    bound = theory.in_sample_lower_bound(problem, behavior)
    assert_mean(row_regrets(train), exact)
    chances = theory.unstable_probability(problem, train.states)
    assert_mean(tau * chances * shortfalls(train).max(axis=1), bound)
    assert bound <= exact + 1e-15


@pytest.mark.parametrize("seed", range(12))
def test_closed_forms_match_simulation_on_random_problems(seed):
    behavior, tau = [(None, 0.5), ([0.8, 0.2], 0.2), (FavorBest(0.1), 0.1)][seed % 3]
    assert_matches_simulation(random_problem(seed), behavior, tau)


def test_state_dependent_logging_matches_simulation():
    softmax = Softmax(3 * RUNNING.theta[::-1], tau=0.05)
    assert_matches_simulation(ocb.LinearGaussian(offset=1), softmax, 0.05)
    assert_matches_simulation(
        ocb.LinearGaussian(offset=-1),
        lambda s: np.where(s[:, 3:4] > 0, [0.1, 0.9], [0.7, 0.3]),
        0.1,
    )


@pytest.mark.parametrize("dim", [1, 30])
def test_quasi_random_integration_matches_the_closed_form(dim):
    problem, behavior = ocb.LinearGaussian(dim, offset=0.3), FavorBest(0.1)
    opaque = theory.interpolator_regret(problem, lambda s: behavior(s, problem.mean_rewards(s)))
    error = opaque - theory.interpolator_regret(problem, behavior)
    assert abs(error) < 1e-3 * theory.random_regret(problem)


@pytest.mark.parametrize("theta", [[[1, 1]], [[1, 0]], [[0, 0]], [[1, -1]], [[2, 1]]])
@pytest.mark.parametrize("offset", [0, 1])
def test_degenerate_problems_without_noise(theta, offset):
    problem = ocb.LinearGaussian(theta=theta, noise=0, offset=offset)
    assert_matches_simulation(problem, FavorBest(0.2), 0.2)


@pytest.mark.parametrize(
    ("theta", "noise", "offset"),
    [([1, -0.5], 0.5, 0.3), ([1, 0.99], 0.01, -0.5), ([2, 1], 30, 4), ([1, 3], 0.002, 0)],
)
def test_the_bound_matches_adaptive_quadrature_on_a_line(theta, noise, offset):
    problem = ocb.LinearGaussian(theta=[theta], noise=noise, offset=offset)

    def integrand(s):
        first, second = stats.norm.cdf((s * np.array(theta) + offset) / noise)
        same_sign = first * second + (1 - first) * (1 - second)
        return same_sign * abs(s * (theta[0] - theta[1])) * np.exp(-s * s / 2) / np.sqrt(2 * np.pi)

    edges = [0, *((k * noise - offset) / slope for slope in theta for k in (-8, 8))]
    expected = integrate.quad(integrand, -9, 9, points=edges, epsabs=1e-13, limit=200)[0] / 2
    assert theory.in_sample_lower_bound(problem) == pytest.approx(expected, rel=1e-8)


def test_the_formula_for_constant_logging():
    problem, behavior = ocb.LinearGaussian(seed=3, noise=0.7, offset=0.4), np.array([0.3, 0.7])
    theta = problem.theta
    gap, spread = np.linalg.norm(theta @ [1, -1]), np.sqrt((theta**2).sum(axis=0) + 0.7**2)
    rho = (theta * (theta - theta[:, ::-1])).sum(axis=0) / (gap * spread)
    expected = gap * (stats.norm.pdf(0) - behavior @ (rho * stats.norm.pdf(0.4 / spread)))
    assert theory.interpolator_regret(problem, behavior) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("offset", [-1, 0, 3])
def test_the_bound_is_attained_by_uniform_logging_without_noise(offset):
    problem = ocb.LinearGaussian(noise=0, offset=offset)
    assert theory.in_sample_lower_bound(problem) == pytest.approx(
        theory.interpolator_regret(problem)
    )


@pytest.mark.parametrize(
    ("offset", "expected"), [(0, [0.375, 0.375]), (2, [0.109, 0.450]), (-2, [0.792, 0.450])]
)
def test_regret_may_stay_rise_or_fall_while_the_bound_rises(offset, expected):
    problem, behaviors = ocb.LinearGaussian(offset=offset), [FavorBest(0.05), FavorBest(0.5)]
    regrets = [theory.interpolator_regret(problem, one) for one in behaviors]
    low, high = (theory.in_sample_lower_bound(problem, one) for one in behaviors)
    assert regrets == pytest.approx(expected, abs=5e-4)
    assert high == pytest.approx(10 * low)


@pytest.mark.parametrize("seed", range(4))
def test_values_of_simple_policies_match_simulation(seed):
    problem = random_problem(seed)
    test = problem.sample(50_000, seed=2)
    weights, bias = np.random.default_rng(seed + 100).normal(size=problem.dim), 0.5
    lost = shortfalls(test)
    assert_mean(test.mean_rewards.max(axis=1), theory.optimal_value(problem))
    assert_mean(lost.mean(axis=1), theory.random_regret(problem))
    assert_mean(lost[:, 0], theory.linear_policy_regret(problem, 0 * weights, bias))
    assert_mean(
        np.where(test.states @ weights + bias > 0, *lost.T),
        theory.linear_policy_regret(problem, weights, bias),
    )


@pytest.mark.parametrize(("seed", "n_actions"), [(0, 3), (1, 2), (2, 4), (3, 7)])
def test_pointwise_formulas_match_simulation_for_any_number_of_actions(seed, n_actions):
    problem, behavior = random_problem(seed, n_actions), FavorBest(0.1)
    train = problem.sample(20_000, seed=1, behavior=behavior)
    chances = theory.unstable_probability(problem, train.states)
    assert_mean(unstable(train) - chances, 0)
    top = np.sort(train.mean_rewards, axis=1)
    gaps = theory.action_gap(problem, train.states)
    np.testing.assert_allclose(gaps, top[:, -1] - top[:, -2])
    for name, rule in ("best", np.nanmin), ("uniform", np.nanmean), ("worst", np.nanmax):
        exact = theory.interpolator_regret_at(problem, train.states, behavior, name)
        assert_mean(row_regrets(train, rule) - exact, 0)
        assert (exact >= 0.1 * chances * gaps - 1e-12).all()


def test_a_reward_of_exactly_zero_is_stable():
    problem = ocb.LinearGaussian(theta=np.eye(2), noise=0)
    chances = theory.unstable_probability(problem, [[0, 1], [0, -1], [0, 0], [-1, -1]])
    assert chances.tolist() == [0, 0, 0, 1]


def test_no_policy_beats_the_interpolator_on_its_objective():
    rng = np.random.default_rng(0)
    for _ in range(20):
        states, actions = rng.integers(4, size=8), rng.integers(3, size=8)
        rewards, propensities = rng.integers(-2, 3, size=8), rng.uniform(0.1, 1, size=8)
        policy = theory.interpolator(ocb.Log(states[:, None], actions, rewards, propensities, 3))
        rules = np.array(list(itertools.product(range(3), repeat=4)))
        best = ((rules[:, states] == actions) @ (rewards / propensities)).max()
        assert policy[np.arange(8), actions] @ (rewards / propensities) == pytest.approx(best)


def test_the_simulator_reports_the_mean_and_standard_error_of_the_rows():
    rows = row_regrets(THREE_ACTIONS.sample(500, seed=4, behavior=FavorBest(0.2)))
    found = theory.simulate_interpolator(THREE_ACTIONS, FavorBest(0.2), n=500, seed=4)
    assert found == pytest.approx((rows.mean(), stats.sem(rows)))


def test_control_a_network_that_does_not_interpolate():
    trains = [RUNNING.sample(100, seed=seed) for seed in range(30)]
    learner = ocb.Learner(ocb.objectives.importance_weighted, recipe=ocb.Recipe(epochs=200))
    policies = learner.fit_many([train.log for train in trains])
    regrets = np.array(list(map(ocb.regret, policies, trains, strict=True)))
    assert regrets.mean() + 4.5 * stats.sem(regrets) < theory.in_sample_lower_bound(RUNNING)
    assert_mean(np.concatenate(list(map(row_regrets, trains))), theory.interpolator_regret(RUNNING))


def test_control_a_repeated_state():
    regret = 0
    for times in range(101):
        actions = (np.arange(100) >= times).astype(int)
        log = ocb.Log(np.zeros((100, 1)), actions, 2 - actions, np.full(100, 0.5), n_actions=2)
        regret += stats.binom.pmf(times, 100, 0.5) * theory.interpolator(log)[0, 1]
    point = ocb.LinearGaussian(theta=[[2, 1]], noise=0)
    bound = 0.5 * theory.unstable_probability(point, [[1]]) * theory.action_gap(point, [[1]])
    assert regret == pytest.approx(stats.binom.cdf(33, 100, 0.5))
    assert regret < 0.0005 < bound.item() == 0.5


def test_control_a_logger_that_sees_the_sign_of_the_reward():
    rewards = np.tile([[2, 1], [-1, -2]], (50, 1))  # always unstable, with a gap of 1

    def regret(actions):
        log = ocb.Log(
            np.arange(100)[:, None], actions, rewards[np.arange(100), actions], [0.5] * 100
        )
        return theory.interpolator(log)[:, 1].mean()

    assert regret(np.tile([0, 0, 1, 1], 25)) == 0.5  # independent of the sign: the bound
    assert regret((rewards[:, 0] < 0).astype(int)) == 0


def test_control_an_overstated_floor():
    problem = ocb.LinearGaussian(offset=2)
    claimed = theory.in_sample_lower_bound(problem, tau=0.5)
    assert theory.interpolator_regret(problem, FavorBest(0.05)) < claimed / 4
    with pytest.raises(ValueError, match=r"tau is 0\.5, but behavior gives an action only 0\.05"):
        theory.in_sample_lower_bound(problem, FavorBest(0.05), tau=0.5)


@pytest.mark.parametrize(
    "formula",
    [
        theory.interpolator_regret,
        theory.in_sample_lower_bound,
        theory.optimal_value,
        theory.random_regret,
        lambda problem: theory.linear_policy_regret(problem, np.ones(10)),
    ],
)
def test_a_two_action_formula_refuses_other_problems(formula):
    with pytest.raises(ValueError, match="must have two actions for this formula, but has 3"):
        formula(THREE_ACTIONS)
    with pytest.raises(ValueError, match="problem must be a LinearGaussian"):
        formula(RUNNING.sample(5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.interpolator(RUNNING.sample(5)), "log must be an ocb.Log"),
        (lambda: theory.unstable_probability(RUNNING, [[1, 2]]), "states must have shape"),
        (lambda: theory.interpolator_regret(RUNNING, [0.5, 0.6]), "must sum to 1"),
        (lambda: theory.interpolator_regret(RUNNING, [0.2, 0.3, 0.5]), "behavior must have shape"),
        (lambda: theory.interpolator_regret(RUNNING, lambda s: s[:, :2]), "behavior must hold no"),
        (lambda: theory.interpolator_regret(ocb.LinearGaussian(5001), np.exp), r"problem\.dim"),
        (lambda: theory.in_sample_lower_bound(RUNNING, tau=-1), "tau"),
        (lambda: theory.interpolator_regret_at(RUNNING, np.eye(10), None, "first"), "tie_break"),
        (lambda: theory.simulate_interpolator(RUNNING, n=1), "n must be"),
        (lambda: theory.linear_policy_regret(RUNNING, [1]), "weights must have shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
