"""The recipe as users of other tools would write it: same network, loss, clipping and schedule.

Each function trains one importance-weighted policy for each log, and returns each one's logits on
the first 100 of its own states, so that the benchmark can see that the peers do the same job.
"""

import copy
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def _tensors(log):
    columns = (log.states, log.rewards, log.propensities)
    states, rewards, propensities = (torch.tensor(c, dtype=torch.float32) for c in columns)
    return states, torch.tensor(log.actions), rewards, propensities


def _loss(logits, actions, rewards, propensities):
    chosen = logits.softmax(1).gather(1, actions[:, None])[:, 0]
    return -(chosen / propensities * rewards).mean()


def one_at_a_time(logs, model, recipe, *, loader=True):
    """A loop with ``torch.optim``, over a ``DataLoader`` or over slices of a permutation."""
    logits = []
    for log in logs:
        network = model(log.dim, log.n_actions)
        optimizer = torch.optim.SGD(network.parameters(), recipe.lr, recipe.momentum)
        data, size = TensorDataset(*_tensors(log)), recipe.rows_per_step(len(log))
        shuffled = DataLoader(data, size, shuffle=True)
        for epoch in range(1, recipe.epochs + 1):
            optimizer.param_groups[0]["lr"] = recipe.rate(epoch)
            sliced = (data[rows] for rows in torch.randperm(len(log)).split(size))
            for states, *rest in shuffled if loader else sliced:
                optimizer.zero_grad()
                _loss(network(states), *rest).backward()
                nn.utils.clip_grad_norm_(network.parameters(), recipe.clip_norm)
                optimizer.step()
        logits.append(network(data.tensors[0][:100]).detach())
    return torch.stack(logits).numpy()


def torch_vmap(logs, model, recipe):
    """A ``torch.func`` ensemble, with fused in-place updates, for SGD."""
    networks = [model(log.dim, log.n_actions) for log in logs]
    weights = {k: v.detach() for k, v in torch.func.stack_module_state(networks)[0].items()}
    velocity = {name: torch.zeros_like(weight) for name, weight in weights.items()}
    template = copy.deepcopy(networks[0]).to("meta")
    data = [torch.stack(column) for column in zip(*map(_tensors, logs), strict=True)]

    def logits(weights, states):
        return torch.func.functional_call(template, weights, (states,))

    def loss(weights, states, *rest):
        return _loss(logits(weights, states), *rest)

    gradients_of = torch.vmap(torch.func.grad(loss), randomness="different")
    member, n = torch.arange(len(logs))[:, None], len(logs[0])
    for epoch in range(1, recipe.epochs + 1):
        order = torch.stack([torch.randperm(n) for _ in logs])
        for rows in order.split(recipe.rows_per_step(n), dim=1):
            gradients = gradients_of(weights, *(column[member, rows] for column in data))
            norms = [
                torch.linalg.vector_norm(g, dim=[*range(1, g.ndim)]) for g in gradients.values()
            ]
            scale = (recipe.clip_norm / (torch.stack(norms).norm(dim=0) + 1e-6)).clamp(max=1)
            for name, gradient in gradients.items():
                each = scale.view(-1, *[1] * (gradient.ndim - 1))
                velocity[name].mul_(recipe.momentum).addcmul_(gradient, each)
                weights[name].sub_(velocity[name], alpha=recipe.rate(epoch))
    return torch.vmap(logits, randomness="different")(weights, data[0][:, :100]).numpy()


def jax_vmap_scan(logs, model, recipe, *, sharded=False):
    """One compiled program: ``vmap`` over models, ``scan`` over epochs and batches, optax.

    ``sharded`` divides the models among JAX's CPU devices, which is how it puts cores to use.
    """
    import jax

    columns = zip(*map(_tensors, logs), strict=True)
    data = [jax.numpy.asarray(torch.stack(column).numpy()) for column in columns]
    train = _jax_program(*logs[0].states.shape, logs[0].n_actions, model, recipe, sharded)
    return np.asarray(train(jax.random.split(jax.random.PRNGKey(0), len(logs)), *data))


@cache
def _jax_program(n, dim, n_actions, model, recipe, sharded):
    import jax
    import jax.numpy as jnp
    import optax

    size = recipe.rows_per_step(n)
    steps = n // size
    changes = {recipe.warmup_epochs * steps: 10.0} | {e * steps: 0.1 for e in recipe.decay_after}
    schedule = optax.piecewise_constant_schedule(recipe.lr / 10, changes)
    update = getattr(optax, recipe.optimizer)(schedule, recipe.momentum)
    optimizer = optax.chain(optax.clip_by_global_norm(recipe.clip_norm), update)

    def layer(key, fan_in, fan_out):
        bound = fan_in**-0.5
        both = jax.random.uniform(key, (fan_in + 1, fan_out), minval=-bound, maxval=bound)
        return both[:-1], both[-1]

    def logits(weights, states):
        for matrix, bias in weights[:-1]:
            states = jax.nn.relu(states @ matrix + bias)
        return states @ weights[-1][0] + weights[-1][1]

    def loss(weights, states, actions, rewards, propensities):
        pi = jax.nn.softmax(logits(weights, states))
        chosen = jnp.take_along_axis(pi, actions[:, None], 1)[:, 0]
        return -(chosen / propensities * rewards).mean()

    def step(state, batch):
        weights, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(weights, *batch), moments)
        return (optax.apply_updates(weights, updates), moments), None

    def train(key, *data):
        def epoch(state, key):
            rows = jax.random.permutation(key, n).reshape(steps, size)
            return jax.lax.scan(step, state, [column[rows] for column in data])

        shuffles, *keys = jax.random.split(key, 2 + model.depth)
        sizes = [dim, *[model.width] * model.depth, n_actions]
        weights = list(map(layer, keys, sizes[:-1], sizes[1:], strict=True))
        state = weights, optimizer.init(weights)
        (weights, _), _ = jax.lax.scan(epoch, state, jax.random.split(shuffles, recipe.epochs))
        return logits(weights, data[0][:100])

    program = jax.vmap(train)
    if sharded:
        mesh, split = jax.sharding.Mesh(jax.devices(), "models"), jax.P("models")
        program = jax.shard_map(
            program, mesh=mesh, in_specs=split, out_specs=split, check_vma=False
        )
    return jax.jit(program)
