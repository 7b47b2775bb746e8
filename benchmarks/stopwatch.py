"""What the benchmarks share."""

import gc
import time
from functools import cache, partial

import numpy as np

import ocb


def timed(function):
    """Return the wall-clock seconds that ``function()`` takes, and its result."""
    gc.collect()  # or one contender may pay for sweeping up after another
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_of(repeats, *functions):
    """Return each function's shortest time, taking turns so that all meet the same disturbances."""
    rounds = [[timed(function)[0] for function in functions] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


@cache
def _operations_per_second():
    square = np.ones((2048, 2048), np.float32)
    return 2 * 2048**3 / best_of(8, lambda: square @ square)[0]


def arithmetic_limit(model, batch_size, dim, n_actions):
    """Return the seconds that a step would take at the speed of a large matrix product."""
    first, later = dim * model.width, model.width * ((model.depth - 1) * model.width + n_actions)
    products = 2 * batch_size * (2 * first + 3 * later)  # the states need no gradient
    norm_and_update = 7 * (first + later + model.depth * model.width)
    return (products + norm_and_update) / _operations_per_second()


def draw(count, n=100, dim=10, n_actions=2):
    """Return ``count`` simulations, by default of the running example."""
    return [ocb.LinearGaussian(dim, n_actions, seed=i).sample(n, seed=i) for i in range(count)]


def with_ocb(logs, model, recipe, objective=ocb.objectives.importance_weighted):
    """Return a call that trains a policy for each log, each from its own seed as the peers do."""
    learner = ocb.Learner(objective, model=model, recipe=recipe)
    return partial(learner.fit_many, logs, seeds=range(len(logs)))
