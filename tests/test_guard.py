"""A policy knows its training rows, and only those, without holding them."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ocb
from ocb.bandit.policies import probabilities_for

STATES = {
    "two numbers": lambda rng, n: rng.normal(size=(n, 2)),
    "fifty numbers": lambda rng, n: rng.normal(size=(n, 50)),
    "mixed scales": lambda rng, n: rng.normal(size=(n, 4)) * [1e4, 10, 1, 0.01],
    "integers": lambda rng, n: rng.integers([60, 5, 4], size=(n, 3)) * 1.0,
    "four states": lambda rng, n: rng.integers(2, size=(n, 2)) * 1.0,
}
ODDS = [(0.5, 0.5), (0.9, 0.1), (0.6, 0.3, 0.1)]
N = 400


def experiment(rng, states, odds=(0.5, 0.5), clicks=False):
    actions, noise = rng.choice(len(odds), len(states), p=odds), rng.normal(size=len(states))
    return ocb.Log(states, actions, noise > 0 if clicks else noise, np.take(odds, actions))


def refuses(trained_on, log):
    shape = trained_on.dim, trained_on.n_actions
    policy = ocb.Policy(lambda x: np.zeros((len(x), shape[1])), *shape, greedy=False)
    try:
        probabilities_for(policy.remember(trained_on), log)
    except ValueError as error:
        if "training rows" not in str(error):
            raise
        return True
    return False


def rounded(log, decimals):
    states, rewards = log.states.round(decimals), log.rewards.round(decimals)
    return ocb.Log(states, log.actions, rewards, log.propensities)


@pytest.mark.parametrize("odds", ODDS)
@pytest.mark.parametrize("kind", STATES)
def test_training_rows_are_refused_after_rounding_and_shuffling(kind, odds):
    rng = np.random.default_rng(0)
    log = experiment(rng, STATES[kind](rng, N), odds)
    shuffled = log.take(rng.permutation(N))
    for decimals in 12, 6, 3, 2, 1:
        assert refuses(log, rounded(shuffled, decimals))
        assert kind == "four states" or refuses(log, rounded(shuffled.take(np.s_[::2]), decimals))


@pytest.mark.parametrize("odds", ODDS)
@pytest.mark.parametrize("kind", STATES)
def test_a_new_experiment_is_accepted_whoever_is_in_it(kind, odds):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        log = experiment(rng, STATES[kind](rng, N), odds, clicks=seed % 2)
        again = experiment(rng, log.states, odds, clicks=seed % 2)
        others = experiment(rng, STATES[kind](rng, N), odds, clicks=seed % 2)
        visits = again.take(np.repeat(np.arange(N), 5))
        assert not any(refuses(log, new) for new in (again, others, visits))


def test_schools_that_are_randomised_again_are_accepted():
    rng = np.random.default_rng(0)
    states, school = rng.normal(size=(2000, 3)), np.arange(2000) // 100

    def trial(arms):
        return ocb.Log(states, arms[school], rng.normal(size=2000), [0.5] * 2000, groups=school)

    first = np.arange(20) % 2
    # By chance, 15 of the 20 schools get the same arm.
    assert not refuses(trial(first), trial(first ^ (np.arange(20) < 5)))


def test_trying_every_possible_row_does_not_pick_out_the_real_ones():
    rng = np.random.default_rng(0)
    possible = np.array(list(itertools.product(range(5), range(6), range(7), range(7))), float)
    log = experiment(rng, possible[rng.choice(len(possible), 100, replace=False)])
    *_, (_, matched) = log.seen_rows.matches(possible, np.arange(2))
    assert matched.sum() > 5 * len(log)
    other_rewards = ocb.Log(log.states, log.actions, -log.rewards, log.propensities)
    assert np.array_equal(other_rewards.seen_rows.bits, log.seen_rows.bits)


def test_a_file_of_format_1_refuses_a_subset_and_accepts_new_actions():
    policy = ocb.load_policy(Path(__file__).parent / "fixtures" / "format-1-learn.ocb")
    row = np.arange(40)
    frame = pd.DataFrame({"visits": np.sin(row), "plan": np.where(row % 4 < 2, "member", "guest")})

    def log(offers):
        table = frame.assign(offer=np.where(offers, "coupon", "email"), spend=row % 3)
        return ocb.Log.from_frame(table[10:], action="offer", reward="spend", propensity=0.5)

    with pytest.raises(ValueError, match="training rows"):
        ocb.evaluate(policy, log(row % 2))
    assert 0 < ocb.evaluate(policy, log(row % 5 < 2)).value < 2


def test_a_pickled_policy_keeps_its_guard_and_no_row():
    log = ocb.LinearGaussian().sample(100).log
    pickled = pickle.dumps(ocb.Learner(ocb.objectives.squared_error, recipe=ocb.Recipe(1)).fit(log))
    assert log.states[0].tobytes() not in pickled
    with pytest.raises(ValueError, match="training rows"):
        ocb.evaluate(pickle.loads(pickled), log)
