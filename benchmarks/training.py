"""``fit_many``, ``fit`` and ``ocb reproduce`` on the running example, beside the peers."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np
import peers
import torch
from scipy.special import softmax
from stopwatch import arithmetic_limit, best_of, draw, timed, with_ocb

import ocb

MODELS, WIDTH, RECIPE, STEPS = 50, 512, ocb.Recipe(), 10_000
MODEL = ocb.MLP(WIDTH)
REPRODUCED_MODELS = 3 * 50 + 2 * 20
CORES = len(os.sched_getaffinity(0))


@ocb.objective(output="policy")
def shifted(pi, batch):
    return -(batch.at_action(pi) / batch.propensities * (batch.rewards - 0.5)).mean()


def main():
    jax.config.update("jax_num_cpu_devices", CORES)
    torch.set_num_threads(CORES)
    simulations = draw(MODELS)
    logs = [simulation.log for simulation in simulations]
    ours, own = (with_ocb(logs, MODEL, RECIPE, *objective) for objective in ((), (shifted,)))
    jaxes = {"JAX vmap + scan": partial(peers.jax_vmap_scan, logs, MODEL, RECIPE)}
    if CORES > 1:
        jaxes["JAX, sharded over cores"] = partial(jaxes["JAX vmap + scan"], sharded=True)

    # A first call warms each contender up, and shows that they all learn equally well.
    logits = {name: run() for name, run in jaxes.items()}
    logits["ocb"] = [policy.scores(log.states) for policy, log in zip(ours(), logs, strict=True)]
    times = best_of(2, ours, own, *jaxes.values())
    seconds = dict(zip(["ocb", "ocb, own objective", *jaxes], times, strict=True))
    seconds["torch.func.vmap"], logits["torch.func.vmap"] = timed(
        partial(peers.torch_vmap, logs, MODEL, RECIPE)
    )
    loop = partial(peers.one_at_a_time, logs[:1], MODEL, RECIPE)
    seconds["DataLoader loop"] = MODELS * timed(loop)[0]
    seconds["arithmetic limit"] = MODELS * STEPS * arithmetic_limit(MODEL, 10, 10, 2)

    for name, taken in seconds.items():
        line = f"{name:24} {taken / MODELS / STEPS * 1e6:7.1f} µs per model-step"
        line += f" {taken / seconds['ocb']:7.2f} x ocb"
        if name in logits:
            policies = softmax(np.array(logits[name], float), axis=2)
            regrets = map(ocb.regret, policies, simulations, strict=True)
            line += f"   training regret {np.mean(list(regrets)):.3f}"
        print(line)

    single, plain = best_of(2, with_ocb(logs[:1], MODEL, RECIPE), partial(loop, loader=False))
    print(f"one fit {single:.2f} s; loop with no DataLoader {plain:.2f} s, {plain / single:.1f} x")

    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("ocb"), "reproduce", "--out", folder]
        empty_cache = os.environ | {"NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, command, env=empty_cache, check=True, capture_output=True)
        first, second = timed(run)[0], timed(run)[0]
    print(f"ocb reproduce: first run {first:.1f} s, second {second:.1f} s")
    for name in jaxes:
        training = seconds[name] * REPRODUCED_MODELS / MODELS
        print(f"  {second / training:.2f} of the {training:.1f} s of training alone in {name}")


if __name__ == "__main__":
    main()
