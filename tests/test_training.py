"""Both paths, against a hand-written ``torch.optim`` loop."""

import itertools
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import ocb
from ocb.learners import fitting
from ocb.learners._fast import compiled
from ocb.learners.member import epoch_orders
from ocb.models.networks import build_network, seeded_torch
from ocb.objectives import full_feedback, importance_weighted, squared_error

SHORT = ocb.Recipe(epochs=3)


def general(*shape):
    return lambda dim, n_actions: ocb.MLP(*shape)(dim, n_actions)


both_paths = pytest.mark.parametrize("model", [ocb.MLP, general])


def weights(network):
    return nn.utils.parameters_to_vector(network.parameters()).detach().numpy()


def logs(count, n=23, **problem):
    return [ocb.LinearGaussian(seed=i, **problem).sample(n, seed=i).log for i in range(count)]


LOSSES = {
    importance_weighted: lambda out, a, r, p: (
        -(out.softmax(1)[range(len(a)), a] * r[range(len(a)), a] / p).mean()
    ),
    squared_error: lambda out, a, r, p: nn.functional.mse_loss(
        out[range(len(a)), a], r[range(len(a)), a]
    ),
    full_feedback: lambda out, a, r, p: -torch.einsum("ik,ik", out.softmax(1), r) / len(a),
}


def by_hand(loss, simulation, model, rates, batch_size, clip_norm, optimizer, seed):
    """Return the weights after each epoch, and whether each step was clipped."""
    log = simulation.log
    network = build_network(model, log.dim, log.n_actions, seed)
    optimizer = optimizer(network.parameters())
    s, r, p = (
        torch.tensor(x).float() for x in (log.states, simulation.reward_vectors, log.propensities)
    )
    trajectory, clipped = [], []
    for rate, order in zip(rates, epoch_orders(seed, len(log)), strict=False):
        optimizer.param_groups[0]["lr"] = rate
        for rows in torch.tensor(order).split(batch_size):
            optimizer.zero_grad()
            loss(network(s[rows]), torch.tensor(log.actions)[rows], r[rows], p[rows]).backward()
            clipped.append(nn.utils.clip_grad_norm_(network.parameters(), clip_norm) > clip_norm)
            optimizer.step()
        trajectory.append(weights(network))
    return trajectory, clipped


OPTIMIZERS = {
    "sgd": (0.05, partial(torch.optim.SGD, momentum=0.9, weight_decay=0.01)),
    "adam": (0.002, partial(torch.optim.Adam, weight_decay=0.01)),
}


@pytest.mark.parametrize("path", ["kernel", "stack", "plain"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("objective", "n", "dim", "n_actions", "shape", "batch_size"),
    [
        (importance_weighted, 12, 10, 2, (512, 1), 12),
        (squared_error, 23, 7, 3, (37, 1), 10),
        (importance_weighted, 23, 7, 3, (37, 3), 10),
        (full_feedback, 6, 1, 17, (2, 1), 1),
        (squared_error, 9, 3, 40, (20, 2), 7),
        (full_feedback, 203, 5, 3, (64, 2), 187),
        (importance_weighted, 203, 5, 3, (21, 1), 187),
        (squared_error, 130, 5, 3, (500, 1), 130),
    ],
    ids=["one step", "ragged", "deep", "tiny", "many actions", "deep pieces", "pieces", "slabs"],
)
def test_each_path_takes_torchs_steps(
    path, optimizer, objective, n, dim, n_actions, shape, batch_size, paths
):
    behavior = ocb.behaviors.FavorBest(0.02)
    simulations = [
        ocb.LinearGaussian(dim, n_actions, seed=i).sample(n, i, behavior) for i in range(2)
    ]
    lr, build = OPTIMIZERS[optimizer]
    rates = lr * np.array([0.1, 1, 1, 0.1, 0.01])
    expected = [
        by_hand(LOSSES[objective], one, ocb.MLP(*shape), rates, batch_size, 0.05, build, seed)
        for seed, one in enumerate(simulations)
    ]
    assert any(any(clipped) for _, clipped in expected)
    model = ocb.MLP(*shape) if path == "kernel" else general(*shape)
    for epochs in (1, 3, 5):
        recipe = ocb.Recipe(epochs, batch_size, lr, 0.9, 0.01, 0.05, 1, (3, 4), optimizer)
        learner = ocb.Learner(objective, model=model, recipe=recipe)
        seen = list(map(learner.observe, simulations))
        policies = (
            learner.fit_many(seen, seeds=[0, 1]) if path != "plain" else [learner.fit(seen[0])]
        )
        for policy, (trajectory, _) in zip(policies, expected, strict=False):
            np.testing.assert_allclose(weights(policy.network), trajectory[epochs - 1], atol=1e-6)
    assert set(paths) == {path}


@both_paths
def test_the_default_recipe_clips_some_steps_and_not_others(model):
    simulation, sgd = ocb.LinearGaussian().sample(100), partial(torch.optim.SGD, momentum=0.9)
    rates, loss = [0.001] + [0.01] * 5, LOSSES[squared_error]
    trajectory, clipped = by_hand(loss, simulation, ocb.MLP(), rates, 10, 10, sgd, 0)
    assert 0 < sum(clipped) < len(clipped)
    policy = ocb.Learner(squared_error, model=model(512), recipe=ocb.Recipe(6)).fit(simulation.log)
    np.testing.assert_allclose(weights(policy.network), trajectory[-1], atol=1e-5)


def test_the_kernel_carries_on_from_one_call_to_the_next(monkeypatch):
    recipe = ocb.Recipe(7, lr=0.001, optimizer="adam", decay_after=(3,))
    learner = ocb.Learner(squared_error, model=ocb.MLP(8, 2), recipe=recipe)
    whole = learner.fit(logs(1)[0])
    monkeypatch.setattr(compiled, "_WORK_PER_CALL", 1)
    monkeypatch.setattr(compiled, "_ROWS_PER_CALL", 50)
    np.testing.assert_array_equal(weights(learner.fit(logs(1)[0]).network), weights(whole.network))


def test_every_epoch_has_a_new_order():
    orders = [tuple(order) for order in itertools.islice(epoch_orders(0, 100), 100)]
    assert len(set(orders)) == 100
    assert all(sorted(order) == list(range(100)) for order in orders)


def test_members_do_not_depend_on_each_other_or_on_threads(two_threads):
    many = [*logs(40), *logs(2, n=9, dim=3, n_actions=4), *logs(1, offset=1e3)]
    learner = ocb.Learner(squared_error, recipe=SHORT, seed=3)
    together = learner.fit_many(many)
    for i in (0, 17, 39, 41, 42):
        alone = learner.fit(many[i])
        np.testing.assert_allclose(weights(together[i].network), weights(alone.network), atol=1e-6)
    for first, second in zip(together, learner.fit_many(many), strict=True):
        np.testing.assert_array_equal(weights(first.network), weights(second.network))


def test_an_mlp_that_takes_its_batch_in_pieces_takes_the_same_steps(paths, tmp_path):
    objective, recipe = ocb.objectives.self_normalized, ocb.Recipe(3, None, lr=0.1)
    (log,) = logs(1, n=2500)
    whole = ocb.Learner(objective, model=general(1100), recipe=recipe).fit(log)
    learner = ocb.Learner(objective, model=ocb.MLP(1100), recipe=recipe)
    pieces = learner.fit(log, checkpoint=tmp_path / "keeps-to-the-plain-loop")
    assert paths == ["plain", "plain"]
    np.testing.assert_allclose(weights(pieces.network), weights(whole.network), atol=1e-6)


@pytest.mark.parametrize("broken", ["numba", "torch.utils._python_dispatch"])
def test_training_works_without_the_fast_path_and_says_so(broken, monkeypatch, paths):
    learner = ocb.Learner(squared_error, model=ocb.MLP(8), recipe=SHORT)
    fast = learner.fit(logs(1)[0])
    torch.optim.SGD([torch.zeros(1)])  # loads what torch itself needs of the broken module
    for name in [name for name in sys.modules if name.startswith("ocb.learners._fast.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delattr(ocb.learners, "_fast")
    monkeypatch.delitem(sys.modules, "ocb.learners._fast")
    monkeypatch.setitem(sys.modules, broken, None)
    monkeypatch.setattr(fitting, "_fast_path", fitting._fast_path.__wrapped__)
    with pytest.warns(RuntimeWarning, match="slower"):
        slow = learner.fit(logs(1)[0])
    assert paths[-1] == "plain"
    np.testing.assert_allclose(weights(slow.network), weights(fast.network), atol=1e-6)


def test_compiled_code_is_kept_until_any_file_that_it_uses_changes(tmp_path):
    shutil.copytree(Path(ocb.__file__).parent, tmp_path / "ocb")
    script = """
import numpy as np
from ocb.learners._fast.interpreter import Op, Program, run
code, memory = np.uint32([[Op.ADD, 1, 32, 0, 1, 1]]), np.arange(3, 67, dtype=np.float32)
run(Program(code, code[0], memory, 0, 0, 0, 0))
print(memory[32], len(run.stats.cache_hits))
"""
    run = partial(subprocess.check_output, [sys.executable, "-c", script], cwd=tmp_path, text=True)
    run()
    assert run().split() == ["7.0", "1"]
    lanes = tmp_path / "ocb/learners/_fast/lanes.py"
    lanes.write_bytes(lanes.read_bytes().replace(b'("fadd", "fsub"', b'("fmul", "fsub"'))
    assert run().split() == ["12.0", "0"]


def test_the_generator_of_any_device_is_seeded_and_put_back(monkeypatch):
    state = ["the caller's"]
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: state[-1])
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda old, device: state.append(old))
    monkeypatch.setattr(torch.mps, "manual_seed", state.append)
    with seeded_torch(7, torch.device("mps")):
        assert state[-1] == 7
    assert state[-1] == "the caller's"


@both_paths
@pytest.mark.parametrize(
    ("objective", "recipe"),
    [
        (squared_error, ocb.Recipe(20, lr=10, clip_norm=None)),
        (squared_error, ocb.Recipe(20, lr=1e3)),
        (importance_weighted, ocb.Recipe(20, lr=1e6)),
        (ocb.objective(output="value")(lambda q, batch: q.sqrt().mean()), SHORT),
    ],
)
def test_divergence_raises(model, objective, recipe):
    with pytest.raises(ocb.TrainingDiverged, match="diverged"):
        ocb.Learner(objective, model=model(64), recipe=recipe).fit_many(logs(2))


def test_outputs_that_were_huge_from_the_start_are_no_divergence():
    [log] = logs(1)
    module = torch.nn.Linear(log.dim, log.n_actions)
    torch.nn.init.constant_(module.bias, 1e6)
    policy = ocb.Learner(squared_error, model=module, recipe=SHORT).fit(log)
    assert policy.scores(log.states).min() > 1e5


def test_ctrl_c_stops_every_thread(two_threads, paths, request):
    # A shell's background job starts out deaf to Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    finished = threading.Event()

    def interrupt_once_training():
        while len(paths) < 2 and not finished.wait(0.01):
            pass
        if len(paths) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = set(threading.enumerate())
    interrupter = threading.Thread(target=interrupt_once_training)
    interrupter.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            ocb.Learner(squared_error, recipe=ocb.Recipe(epochs=10**6)).fit_many(logs(60))
    finally:
        finished.set()
        interrupter.join()
    for thread in set(threading.enumerate()) - before:
        if "ThreadPool" in thread.name:
            thread.join()
    assert len(paths) == 2  # no thread went on to another member
