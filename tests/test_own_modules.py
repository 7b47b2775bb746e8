"""A module trains in ``fit_many`` as it does alone, and together wherever that is safe."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import ocb

LOGS = [ocb.LinearGaussian(8, seed=i).sample(24, seed=i).log for i in range(3)]
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


class Residual(nn.Module):
    def __init__(self, dim, n_actions):
        super().__init__()
        self.inner, self.head = nn.Linear(dim, dim), nn.Linear(dim, n_actions)
        self.tied, self.unused = self.inner, nn.Linear(2, 2)
        self.scale = nn.Parameter(torch.tensor(0.5))
        self.inner.bias.requires_grad_(False)

    def forward(self, states):
        return self.head(states + self.scale * self.tied(nn.functional.gelu(self.inner(states))))


class WarmsUp(Residual):
    steps = 0

    def forward(self, states):
        self.steps += self.training
        return super().forward(states) * min(1, self.steps / 5)


class RandomFeatures(nn.Module):
    def __init__(self, dim, n_actions):
        super().__init__()
        self.directions, self.head = torch.randn(dim, 9), nn.Linear(9, n_actions)  # no buffer

    def forward(self, states):
        return self.head((states @ self.directions.to(states)).cos())


class Noisy(nn.Module):
    def __init__(self, corrupt):
        super().__init__()
        self.corrupt = corrupt

    def forward(self, units):
        return self.corrupt(units) if self.training else units


class Padded(nn.Module):
    def __init__(self, dim, n_actions):
        super().__init__()
        self.table = nn.Embedding(2, n_actions, padding_idx=-2)

    def forward(self, states):
        return self.table((states[:, 0] < 1).long())


def with_middle(*layers):
    return lambda dim, k: nn.Sequential(nn.Linear(dim, 12), *layers, nn.Linear(12, k))


def noisy(corrupt):
    return with_middle(Noisy(corrupt))


def transformer(dim, n_actions):
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.2, batch_first=True)
    layer.self_attn.in_proj_bias.requires_grad_(False)  # Adam would magnify its gradient's rounding
    return nn.Sequential(nn.Unflatten(1, (2, 4)), layer, nn.Flatten(), nn.Linear(dim, n_actions))


def hooked(dim, n_actions):
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(dim, n_actions))
    layer.register_forward_hook(lambda _, __, outputs: 2 * outputs)
    return layer


def convolutional(dim, n_actions):
    layers = nn.Unflatten(1, (2, 4)), nn.Conv1d(2, 3, 3), nn.Tanh(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(6, n_actions))


MODELS = {
    "residual": (Residual, "stack"),
    "one module": (nn.Linear(8, 2).double(), "stack"),
    "batch norm": (with_middle(nn.ReLU(), nn.BatchNorm1d(12)), "stack"),
    "layer norm": (with_middle(nn.LayerNorm(12), nn.SiLU()), "stack"),
    "dropout": (with_middle(nn.Dropout(0.3), nn.Tanh(), nn.Dropout()), "stack"),
    "convolution": (convolutional, "stack"),
    "lazy": (nn.Sequential(nn.LazyLinear(4), nn.Tanh(), nn.LazyLinear(2)), "stack"),
    "padding": (Padded, "stack"),
    "hooks": (hooked, "stack"),
    "transformer": (transformer, "stack"),
    "alpha dropout": (with_middle(nn.SELU(), nn.AlphaDropout(0.2)), "stack"),
    "noise": (noisy(lambda x: x + torch.randn_like(x)), "stack"),
    "noise from the CPU": (noisy(lambda x: x + torch.rand(x.shape).to(x)), "stack"),
    "mixed rows": (noisy(lambda x: x + x[torch.randperm(len(x), device=x.device)]), "stack"),
    "sampled units": (noisy(lambda x: x * torch.multinomial(x.softmax(1), 1) / 12), "stack"),
    "no rule in vmap": (with_middle(nn.RReLU()), "plain"),
    "counter": (WarmsUp, "plain"),
    "own constants": (RandomFeatures, "plain"),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("name", MODELS)
def test_together_equals_alone(name, optimizer, device, paths):
    model, path = MODELS[name]
    recipe = ocb.Recipe(4, weight_decay=0.01, clip_norm=0.5, optimizer=optimizer)
    settings = {"objective": ocb.objectives.squared_error, "model": model, "recipe": recipe}
    settings["device"] = device
    together = ocb.Learner(**settings).fit_many(LOGS, seeds=range(3), history=True)
    assert set(paths) == {path}
    for seed, (policy, log) in enumerate(zip(together, LOGS, strict=True)):
        alone = ocb.Learner(**settings, seed=seed).fit(log, history=True)
        found, wanted = (one.network.state_dict() for one in (policy, alone))
        torch.testing.assert_close(found, wanted, atol=1e-5, rtol=0)
        np.testing.assert_allclose(policy.history, alone.history, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_a_random_objective_draws_as_alone_and_spares_the_callers_generator(device, paths):
    @ocb.objective(output="value")
    def late_noise(values, batch):
        targets = batch.rewards + (batch.epoch > 2) * torch.randn_like(batch.rewards)
        return (batch.at_action(values) - targets).square().mean()

    learner = ocb.Learner(late_noise, model=ocb.MLP(8), recipe=ocb.Recipe(4), device=device)
    backend = torch if device == "cpu" else torch.cuda
    before = backend.get_rng_state()
    together = learner.fit_many(LOGS, seeds=range(3), history=True)
    assert paths == ["stack"]
    assert torch.equal(backend.get_rng_state(), before)
    for seed, (policy, log) in enumerate(zip(together, LOGS, strict=True)):
        alone = replace(learner, seed=seed).fit(log, history=True)
        np.testing.assert_allclose(policy.history, alone.history, atol=1e-5)


def test_a_distribution_still_checks_its_arguments_late_in_a_run(paths):
    @ocb.objective(output="value")
    def narrowing(values, batch):
        normal = torch.distributions.Normal(batch.at_action(values), 4.0 - batch.epoch)
        return -normal.log_prob(batch.rewards).mean()

    with pytest.raises(ValueError, match="parameter scale"):
        ocb.Learner(narrowing, model=nn.Linear, recipe=ocb.Recipe(5)).fit_many(LOGS)
    assert paths == ["stack"]


def test_members_too_many_for_one_stack_are_shared_among_several(monkeypatch, paths):
    logs, model = LOGS + LOGS[:2], MODELS["dropout"][0]
    learner = ocb.Learner(ocb.objectives.squared_error, model=model, recipe=ocb.Recipe(3))
    whole = learner.fit_many(logs, seeds=range(5))
    monkeypatch.setattr("ocb.learners._fast.dispatch._most_in_a_stack", lambda *_: 2)
    for policy, wanted in zip(learner.fit_many(logs, seeds=range(5)), whole, strict=True):
        torch.testing.assert_close(policy.network.state_dict(), wanted.network.state_dict())
    assert paths == ["stack"] * 4


def test_a_hook_that_a_copy_would_lose_is_refused():
    module = nn.Linear(8, 2)
    module.weight.register_hook(torch.zeros_like)
    with pytest.raises(ValueError, match="hook"):
        ocb.Learner(ocb.objectives.squared_error, model=module).fit(LOGS[0])
