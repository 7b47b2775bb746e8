"""Whatever an objective does, it trains as in a hand-written loop."""

import io
import itertools
import math
import random
import sys
from collections import deque
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from torch import nn
from torch.distributions import Categorical
from torch.nn import functional
from tqdm import tqdm

import ocb
from ocb._util.fingerprint import fingerprint
from ocb._util.seeding import derive_seed
from ocb.learners.member import epoch_orders
from ocb.models import build_network

MODEL, EPOCHS, K = ocb.MLP(6), 8, 3
RECIPE = ocb.Recipe(EPOCHS, lr=0.05, warmup_epochs=0)
LOGS = [
    ocb.LinearGaussian(4, K, seed=i).sample(23, i, ocb.behaviors.FavorBest(0.2)).log for i in (0, 1)
]


def weights(network):
    return nn.utils.parameters_to_vector(network.parameters()).detach()


def by_hand(loss, log, transform=torch.softmax):
    network = build_network(MODEL, log.dim, K, seed=0)
    sgd = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
    names = "states", "rewards", "propensities", "behavior_probabilities"
    columns = {name: torch.tensor(getattr(log, name)).float() for name in names}
    columns["actions"] = torch.tensor(log.actions)
    for epoch, order in zip(range(1, EPOCHS + 1), epoch_orders(0, len(log)), strict=False):
        torch.manual_seed(derive_seed(0, f"noise in epoch {epoch}"))
        for rows in torch.tensor(order).split(10):
            fields = {name: column[rows] for name, column in columns.items()}
            batch = ocb.Batch(fields | {"epoch": torch.tensor(epoch)})
            sgd.zero_grad()
            loss(transform(network(batch.states), 1), batch).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 10)
            sgd.step()
    return weights(network)


def learner(loss, model=MODEL, output="policy"):
    return ocb.Learner(ocb.objective(output=output)(loss), model=model, recipe=RECIPE)


def terms(pi, b):
    return -b.at_action(pi) / b.propensities * b.rewards


def entropy(pi):
    return -(pi * pi.log()).sum(1).mean()


@dataclass(frozen=True)
class Settings:
    strength: float = 0.3

    def __call__(self, pi, b):
        return self.strength * entropy(pi)


SHIFTS, TABLE, ARGUMENTS = torch.tensor([0.5, -1, 2]), {"shift": [0.5]}, SimpleNamespace(beta=0.2)
REFERENCE = build_network(MODEL, 4, K, seed=9)


def writes_in_place(pi, b):
    mine = terms(pi, b)
    mine[0] = 0
    scale = torch.ones(len(pi))
    scale += 1
    return (mine.mul_(scale) + torch.zeros_like(mine).add_(mine)).mean()


def caps_in_place(pi, b):
    mine = terms(pi, b)
    mine[mine > 0.5] = 0.5
    scale = torch.ones(len(pi))
    scale[1:] += b.rewards[1:]
    return (mine * scale).mean()


def near_a_reference(pi, b):
    with torch.no_grad():
        target = REFERENCE(b.states).log_softmax(1)
    return functional.kl_div(pi.log(), target, reduction="batchmean", log_target=True)


def imports_inside(pi, b):
    from math import tau

    return terms(pi, b).mean() / tau


PURE = {
    "states": lambda pi, b: (terms(pi, b) * b.states[:, 0].tanh() * b.states.norm(dim=1)).mean(),
    "coupled": lambda pi, b: terms(pi, b).sum() / b.at_action(pi).sum() + terms(pi, b).std(),
    "indexes": lambda pi, b: (pi[torch.arange(len(pi)), b.actions] * SHIFTS[b.actions - 1]).mean(),
    "clamps": lambda pi, b: (pi.clamp(0.2, 0.4) * SHIFTS).sum() + pi.relu().clamp_min(0.3).mean(),
    "max": lambda pi, b: (pi.max(1).values * (pi.argmax(1) == b.actions)).mean() + pi.min(),
    "sorts": lambda pi, b: terms(pi, b).sort(descending=True).values[1:].cumsum(0).mean(),
    "tied sort": lambda pi, b: terms(pi, b)[b.actions.argsort(stable=True)[:2]].mean(),
    "detaches": lambda pi, b: (pi.detach() ** 1.5 * pi.log() * SHIFTS).mean(),
    "schedule": lambda pi, b: (
        ((b.epoch > 5) + 0.8**b.epoch + b.epoch % 3 - b.epoch // 2) * entropy(pi)
    ),
    "cosine": lambda pi, b: torch.cos(math.pi * b.epoch / EPOCHS) * entropy(pi),
    "where": lambda pi, b: torch.where((b.rewards > 0) & ~(b.actions == 1), pi[:, 0], 0).mean(),
    "minimum": lambda pi, b: torch.minimum(terms(pi, b), b.rewards.abs() / 9).mean(),
    "one-hot": lambda pi, b: (functional.one_hot(b.actions, K) * pi).sum(1).square().mean(),
    "losses": lambda pi, b: (
        functional.huber_loss(pi[:, 0], b.rewards)
        + functional.mse_loss(pi[:, 1], b.rewards)
        + functional.cross_entropy(pi, b.actions)
        + functional.binary_cross_entropy(pi[:, 2], (b.rewards > 0).float())
    ),
    "pairs": lambda pi, b: -functional.logsigmoid(terms(pi, b)[:, None] - terms(pi, b)).mean(),
    "smooth": lambda pi, b: (
        functional.softplus(terms(pi, b)).logsumexp(0) + pi.log1p().sigmoid().sqrt().mean()
    ),
    "products": lambda pi, b: (
        (pi @ SHIFTS).dot(b.rewards) / 9 + torch.einsum("ik,jk", pi, pi).mean()
    ),
    "joins": lambda pi, b: (
        torch.cat([pi.T.flip(0), torch.stack([b.rewards] * 2)])[1:].mean(0).square().sum()
    ),
    "logger": lambda pi, b: (pi * (pi / b.behavior_probabilities).log()).sum(1).mean(),
    "distributions": lambda pi, b: (
        Categorical(pi).entropy() + Categorical(pi).log_prob(b.actions) * b.rewards
    ).mean(),
    "settings": lambda pi, b: (ARGUMENTS.beta + TABLE["shift"][0] + np.log(2)) * entropy(pi),
    "object": Settings(),
    "in place": writes_in_place,
    "reference": near_a_reference,
    "import": imports_inside,
}
# Pure too, but with something that only torch can repeat.
FOR_TORCH = {
    "double": lambda pi, b: terms(pi, b).double().square().mean().float(),
    "median": lambda pi, b: terms(pi, b).median(),
    "tied top": lambda pi, b: terms(pi, b)[b.actions.topk(2).indices].mean(),
}


def counter():
    steps = itertools.count()
    return lambda pi, b: (next(steps) < 7) * entropy(pi)


def late_nonlocal():
    step = 0

    def loss(pi, b):
        nonlocal step
        step += 1
        return (step > 20) * entropy(pi)

    return loss


def history_in(calls):
    return lambda pi, b: (calls.append(1) or len(calls) > 20) * entropy(pi)


def running_best():
    state = {"best": torch.tensor(1e3)}  # the first calls leave its value as it is

    def loss(pi, b):
        state["best"] = torch.minimum(state["best"], 2e3 / b.epoch - 300)
        return state["best"] / 1e3 * entropy(pi)

    return loss


def running_mean(mean):
    def loss(pi, b):
        mean[...] = 0.9 * mean + 0.1
        return mean * 1 * entropy(pi) if torch.is_tensor(mean) else float(mean) * entropy(pi)

    return loss


class Annealed:
    def __init__(self):
        self.strength = 1.0

    def __call__(self, pi, b):
        self.strength *= 0.8
        return self.strength * entropy(pi)


def hides_its_reading(pi, b):
    try:
        sign = np.sign(b.rewards.mean().item())
    except BaseException:
        sign = 0
    return sign * entropy(pi)


def seeded(generator, draw):
    return lambda pi, b: draw(generator) * entropy(pi)


IMPURE = {
    "counter": counter,
    "nonlocal": late_nonlocal,
    "list": lambda: history_in([]),
    "deque": lambda: history_in(deque(maxlen=99)),
    "dict": running_best,
    "tensor": lambda: running_mean(torch.zeros(())),
    "array": lambda: running_mean(np.zeros(())),
    "attribute": Annealed,
    "python random": lambda: seeded(random.Random(3), lambda g: g.random() < 0.2),
    "bound method": lambda: seeded(random.Random(3).random, lambda draw: draw()),
    "numpy random": lambda: seeded(np.random.default_rng(3), lambda g: g.normal()),
    "torch generator": lambda: seeded(torch.Generator(), lambda g: torch.randn((), generator=g)),
    "torch random": lambda: lambda pi, b: (pi * torch.randn(K)).mean(),
    "item": lambda: lambda pi, b: b.rewards.max().item() * entropy(pi),
    "list of values": lambda: lambda pi, b: b.rewards.tolist()[0] * entropy(pi),
    "tensor of tensors": lambda: lambda pi, b: torch.tensor([b.epoch == 4]).sum() * entropy(pi),
    "old constructor": lambda: lambda pi, b: torch.Tensor([b.epoch == 4]).sum() * entropy(pi),
    "list as index": lambda: lambda pi, b: pi[:, [b.actions[0], 1]].square().mean(),
    "numpy": lambda: lambda pi, b: np.median(b.rewards) * entropy(pi),
    "hidden": lambda: hides_its_reading,
    "late branch": lambda: lambda pi, b: entropy(pi) if b.epoch > 6 else terms(pi, b).mean(),
    "mask": lambda: lambda pi, b: terms(pi, b)[b.rewards > 0].sum(),
    "bincount": lambda: lambda pi, b: entropy(pi) / len(b.actions[:2].bincount()),
    "unique": lambda: lambda pi, b: entropy(pi) * len(b.actions[:3].unique()),
    "requires_grad": lambda: lambda pi, b: pi.requires_grad * (b.epoch > 3) * entropy(pi),
}


@pytest.mark.parametrize("path", ["kernel", "stack"])
@pytest.mark.parametrize("name", PURE | FOR_TORCH)
def test_a_pure_objective_is_fast_and_exact(name, path, paths):
    loss = (PURE | FOR_TORCH)[name]
    policies = learner(loss, MODEL if path == "kernel" else MODEL.__call__).fit_many(LOGS)
    assert set(paths) == {path if name in PURE else "stack"}
    for policy, log in zip(policies, LOGS, strict=True):
        torch.testing.assert_close(weights(policy.network), by_hand(loss, log), atol=2e-5, rtol=0)


def test_a_masked_write_is_repeated_by_the_kernel_though_vmap_refuses_it(paths):
    found = weights(learner(caps_in_place).fit(LOGS[0]).network)
    learner(caps_in_place, MODEL.__call__).fit_many(LOGS)
    assert paths == ["kernel", "plain", "plain"]
    torch.testing.assert_close(found, by_hand(caps_in_place, LOGS[0]), atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", IMPURE)
def test_an_impure_objective_trains_as_by_hand_alone_or_in_company(name, paths):
    make = IMPURE[name]
    policies = [learner(make()).fit(LOGS[0], history=True), *learner(make()).fit_many(LOGS)]
    assert set(paths) == ({"plain", "stack"} if name == "torch random" else {"plain"})
    for policy, log in zip(policies, [LOGS[0], *LOGS], strict=True):
        torch.testing.assert_close(weights(policy.network), by_hand(make(), log), atol=2e-5, rtol=0)


@given(
    st.lists(st.sampled_from([*PURE, *FOR_TORCH]), min_size=1, max_size=3),
    st.lists(st.sampled_from([*IMPURE]), max_size=2),
    st.booleans(),
)
def test_any_sum_of_pieces_trains_as_by_hand(pure, impure, together):
    def make():
        pieces = [(PURE | FOR_TORCH)[name] for name in pure] + [IMPURE[name]() for name in impure]
        return lambda pi, b: sum(piece(pi, b) for piece in pieces) / len(pieces)

    policy = learner(make()).fit_many(LOGS)[1] if together else learner(make()).fit(LOGS[1])
    torch.testing.assert_close(weights(policy.network), by_hand(make(), LOGS[1]), atol=5e-5, rtol=0)


@pytest.mark.parametrize("module", [random, np.random])
def test_the_global_generators_move_as_by_hand(module):
    def loss(pi, b):
        return module.random() * entropy(pi)

    module.seed(0)
    found = weights(learner(loss).fit(LOGS[0], history=True).network)
    module.seed(0)
    torch.testing.assert_close(found, by_hand(loss, LOGS[0]), atol=2e-5, rtol=0)


@pytest.mark.parametrize("module", [random, np.random])
def test_a_function_taken_from_a_global_generator_moves_it_on_for_each_member(module):
    loss = seeded(module.random, lambda draw: draw())
    module.seed(0)
    policies = learner(loss).fit_many(LOGS)
    module.seed(0)
    for policy, log in zip(policies, LOGS, strict=True):
        torch.testing.assert_close(weights(policy.network), by_hand(loss, log), atol=2e-5, rtol=0)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in Python 3.15")
def test_a_lazy_import_is_seen_through(paths):
    scope = {}
    exec("lazy import math\nloss = lambda pi, b: math.tau * pi[:, 0].mean()", scope)
    before = fingerprint(scope["loss"])
    learner(scope["loss"]).fit(LOGS[0])
    assert paths == ["kernel"]
    assert fingerprint(scope["loss"]) == before


def test_a_new_generator_at_each_step_is_not_frozen(paths):
    for noise in (lambda: default_rng().normal(), lambda: getattr(np, "random").rand()):  # noqa: B009
        learner(lambda pi, b, noise=noise: noise() * entropy(pi)).fit(LOGS[0])
    assert paths == ["plain", "plain"]


def test_an_objective_can_record_its_losses_and_show_progress():
    losses = []
    with tqdm(file=io.StringIO()) as bar:

        def loss(pi, b):
            losses.append(entropy(pi).item())
            bar.update()
            return entropy(pi)

        learner(loss).fit_many(LOGS)
        assert len(losses) == bar.n == 2 * 3 * EPOCHS


log = LOGS[0]  # a global that shares its name with a tensor's method


def test_a_global_that_is_not_used_does_not_count(paths):
    learner(PURE["detaches"]).fit(log)
    assert paths == ["kernel"]


def test_a_gradient_penalty_has_a_history():
    def penalised(pi, b):
        [slopes] = torch.autograd.grad(entropy(pi), pi, create_graph=True)
        return slopes.square().sum()

    policy = learner(penalised).fit(LOGS[0], history=True)
    torch.testing.assert_close(
        weights(policy.network), by_hand(penalised, LOGS[0]), atol=2e-5, rtol=0
    )


def test_state_that_cannot_be_copied_for_each_member_is_refused():
    class Shared:
        steps = 0

    def on_a_class(pi, b):
        Shared.steps += 1
        return entropy(pi) / Shared.steps

    strengths = (0.9**step for step in itertools.count())
    for loss in (on_a_class, lambda pi, b: next(strengths) * entropy(pi)):
        learner(loss).fit(LOGS[0])
        with pytest.raises(ValueError, match=r"batch\.epoch"):
            learner(loss).fit_many(LOGS)


@pytest.mark.parametrize(
    "loss",
    [
        lambda pi, b: pi.gather(1, (b.actions + (b.epoch == 5))[:, None]).mean(),
        lambda pi, b: ((b.epoch == 4) * 20_000_001 % 2) * entropy(pi),
    ],
)
def test_what_the_kernel_cannot_repeat_late_in_a_run_is_an_error(loss):
    with pytest.raises(ValueError, match=r"in epoch [45].*out of range"):
        learner(loss).fit(LOGS[0])


@pytest.mark.parametrize("as_factory", [False, True])
def test_a_penalty_on_the_original_module_is_refused(as_factory):
    net = nn.Linear(4, K)

    def penalised(pi, b):
        return entropy(pi) + (b.epoch > 3) * net.weight.square().sum()

    mine = learner(penalised, (lambda dim, n_actions: net) if as_factory else net)
    for fit in (partial(mine.fit, LOGS[0]), partial(mine.fit_many, LOGS)):
        with pytest.raises(ValueError, match="weight_decay"):
            fit()
    assert net.weight.grad is None
    net.weight.sum().backward()  # no hook is left behind


def test_log_probabilities_stay_finite_where_probabilities_reach_zero():
    def likelihood(log_pi, b):
        return -b.at_action(log_pi).mean()

    found = weights(learner(likelihood, output="log_policy").fit(LOGS[0]).network)
    wanted = by_hand(likelihood, LOGS[0], torch.log_softmax)
    torch.testing.assert_close(found, wanted, atol=2e-5, rtol=0)

    far = ocb.Log(1e4 * LOGS[0].states, LOGS[0].actions, LOGS[0].rewards, LOGS[0].propensities)
    assert not learner(likelihood, output="log_policy").fit(far).greedy
    with pytest.raises(ocb.TrainingDiverged, match="log_policy"):
        learner(lambda pi, b: likelihood(pi.log(), b)).fit(far)


def test_a_log_that_lacks_the_loggers_vector_says_so():
    bare = ocb.Log(LOGS[0].states, LOGS[0].actions, LOGS[0].rewards, LOGS[0].propensities)
    with pytest.raises(AttributeError, match="knows only the logged action's"):
        learner(PURE["logger"]).fit_many([LOGS[0], bare])
