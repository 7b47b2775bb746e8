"""Other depths, optimisers and modules, beside JAX and ``torch.func.vmap``, through each call."""

import os
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import peers
from stopwatch import arithmetic_limit, best_of, draw, with_ocb
from torch import nn

import ocb
from ocb.objectives import doubly_robust, importance_weighted

CORES = len(os.sched_getaffinity(0))
# networks, width, depth, batch size, features, actions, optimiser
FIXED = [
    (50, 512, 1, 10, 10, 2, "sgd"),
    (50, 512, 1, 10, 10, 2, "adam"),
    (50, 64, 2, 10, 10, 2, "sgd"),
    (50, 64, 2, 10, 10, 2, "adam"),
    (20, 128, 3, 32, 32, 10, "sgd"),
    (20, 256, 2, 32, 32, 10, "adam"),
    (2, 1024, 2, 256, 256, 10, "sgd"),
]
MODULES = {
    "linear": nn.Linear,
    "tanh": lambda d, k: nn.Sequential(nn.Linear(d, 64), nn.Tanh(), nn.Linear(64, k)),
    "norm and dropout": lambda d, k: nn.Sequential(
        nn.Linear(d, 128), nn.LayerNorm(128), nn.GELU(), nn.Dropout(0.1), nn.Linear(128, k)
    ),
    "convolution": lambda d, k: nn.Sequential(
        nn.Unflatten(1, (1, d)),
        nn.Conv1d(1, 8, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8 * d - 16, k),
    ),
    "transformer": lambda d, k: nn.Sequential(
        nn.Linear(d, 24),
        nn.Unflatten(1, (3, 8)),
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        nn.Flatten(),
        nn.Linear(24, k),
    ),
}


@ocb.objective(output="log_policy")
def annealed(log_pi, batch):
    value = (batch.at_action(log_pi).exp() / batch.propensities * batch.rewards).mean()
    return (batch.epoch <= 30) * 0.1 * (log_pi.exp() * log_pi).sum(1).mean() - value


def random_shapes(count, depths, widest, seed):
    generator = np.random.default_rng(seed)
    for number in range(count):
        low, high = np.log([1, 16, 4, 2, 2]), np.log([50, widest, 128, 64, 20])
        pairs, width, size, dim, n_actions = map(int, np.exp(generator.uniform(low, high)))
        depth, optimizer = int(generator.choice(depths)), ("sgd", "adam")[number % 2]
        yield 2 * pairs, width, depth, size, dim, n_actions, optimizer


def beside_jax(shape):
    """Ten steps an epoch, for as many epochs as take ocb a fraction of a second."""
    count, width, depth, size, dim, n_actions, optimizer = shape
    work = (size + 10) * (width + 16) * (dim + n_actions + (depth - 1) * width + 10) + 5e4
    epochs = max(2, int(1.2e9 / (count * work)))
    model = ocb.MLP(width, depth)
    recipe = ocb.Recipe(epochs, size, 0.01 if optimizer == "sgd" else 0.001, optimizer=optimizer)
    logs = [simulation.log for simulation in draw(count, 10 * size, dim, n_actions)]
    calls = (
        with_ocb(logs, model, recipe),
        partial(peers.jax_vmap_scan, logs, model, recipe, sharded=CORES > 1 and count > 1),
    )
    ours, theirs = (1e6 * seconds / (10 * epochs * count) for seconds in best_of(3, *calls))
    limit = 1e6 * arithmetic_limit(model, size, dim, n_actions)
    print(
        f"{shape!s:40} ocb {ours:8.1f} µs   JAX {theirs:8.1f} µs {theirs / ours:6.2f} x"
        f"   {limit / ours:4.0%} of the arithmetic limit"
    )
    return theirs / ours


def through_each_call():
    """The paper's recipe on 20 networks, on a problem with ten actions."""
    problem, count = ocb.LinearGaussian(n_actions=10), 20
    train, test = problem.sample(100, 1), problem.sample(500, 2)
    logs = [train.resample_actions(seed).log for seed in range(count)]
    for model, optimizer in (ocb.MLP(), "sgd"), (ocb.MLP(80, 2), "adam"):
        recipe = ocb.Recipe(lr=0.001, optimizer=optimizer)
        learner = ocb.Learner(importance_weighted, model=model, recipe=recipe)
        in_jax = partial(peers.jax_vmap_scan, model=model, recipe=recipe)
        calls = {
            "JAX": partial(in_jax, logs, sharded=CORES > 1),
            "fit_many": partial(learner.fit_many, logs),
            "action_stability": partial(ocb.action_stability, learner, train, test, count),
            "sweep": partial(ocb.sweep, {"problem": problem}, {"learner": learner}, count),
            "own objective": partial(replace(learner, objective=annealed).fit_many, logs),
            "doubly robust": partial(replace(learner, objective=doubly_robust).fit_many, logs),
            "JAX, one network": partial(in_jax, logs[:1]),
            "fit": partial(learner.fit, logs[0]),
        }
        times = zip(calls, best_of(2, *calls.values()), strict=True)
        print(model, optimizer, *(f"\n  {name:18} {seconds:6.3f} s" for name, seconds in times))


def beside_vmap():
    logs, recipe = [simulation.log for simulation in draw(50)], ocb.Recipe(50)
    for name, model in MODULES.items():
        peer = partial(peers.torch_vmap, logs, model, recipe)
        ours, theirs = best_of(3, with_ocb(logs, model, recipe), peer)
        print(f"{name:18} ocb {ours:5.2f} s   vmap {theirs:5.2f} s {theirs / ours:6.2f} x")


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", CORES)
    print("networks, width, depth, batch size, features, actions, optimiser")
    for fixed in FIXED:
        beside_jax(fixed)
    # The kernel was tuned on parts of the first two sets, and not on the last.
    for depths, widest, seed in ([1], 1024, 0), ([1], 1024, 1), ([2, 3], 100, 0):
        ratios = list(map(beside_jax, random_shapes(10, depths, widest, seed)))
        print(f"depth {depths}: least {min(ratios):.2f} x, median {np.median(ratios):.1f} x")
    through_each_call()
    beside_vmap()
