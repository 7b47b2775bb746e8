import errno
import io
import itertools
import random
import shutil
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch import nn
from tqdm import tqdm

import ocb
from ocb.objectives import constant_baseline, doubly_robust, importance_weighted, squared_error

FIXTURES = Path(__file__).parent / "fixtures"
LOG = ocb.Log([[0, 1], [1, 0.5], [-1, 2]], [0, 1, 1], [1, 0, 2], [0.5, 0.25, 0.5])
LEARNER = ocb.Learner(importance_weighted, model=ocb.MLP(4), recipe=ocb.Recipe(5, 2))


def with_dropout(dim, n_actions):
    return nn.Sequential(nn.Linear(dim, 16), nn.Dropout(), nn.Tanh(), nn.Linear(16, n_actions))


def changed(learner=LEARNER, **recipe):
    return replace(learner, recipe=replace(learner.recipe, **recipe))


@pytest.fixture
def file(tmp_path):
    changed(epochs=2).fit(LOG, checkpoint=tmp_path / "run.pt")
    return tmp_path / "run.pt"


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_resumed_run_equals_an_unbroken_one(optimizer, tmp_path):
    learner, file = (
        changed(replace(LEARNER, model=with_dropout), optimizer=optimizer),
        tmp_path / "a",
    )
    changed(learner, epochs=2).fit(LOG, history=True, checkpoint=file)
    resumed, unbroken = (learner.fit(LOG, history=True, checkpoint=one) for one in (file, None))
    np.testing.assert_array_equal(resumed.scores(LOG.states), unbroken.scores(LOG.states))
    assert resumed.history.equals(unbroken.history)


@pytest.mark.parametrize(
    ("learner", "log", "message"),
    [
        (changed(lr=0.02), LOG, "recipe.lr was 0.01, and is now 0.02"),
        (changed(optimizer="adam"), LOG, "recipe.optimizer was 'sgd'"),
        (changed(epochs=1), LOG, "already past"),
        (replace(LEARNER, model=ocb.MLP(4, 2)), LOG, "model.depth was 1"),
        (replace(LEARNER, seed=1), LOG, "seed was 0"),
        (replace(LEARNER, objective=constant_baseline(1)), LOG, "objective was 'importance_w"),
        (LEARNER, ocb.Log(LOG.states, LOG.actions, [1, 0, 3], LOG.propensities), "log's rewards"),
    ],
)
def test_a_mismatch_names_what_differs(file, learner, log, message):
    before = file.read_bytes()
    with pytest.raises(ValueError, match=message):
        learner.fit(log, checkpoint=file)
    assert file.read_bytes() == before


def test_a_damaged_file_is_refused(file):
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(ValueError, match="corrupt"):
        LEARNER.fit(LOG, checkpoint=file)


def test_a_run_survives_moved_code_new_settings_and_upgrades(file, monkeypatch):
    unbroken = LEARNER.fit(LOG).scores(LOG.states)
    state = torch.load(file)
    del state["run"]["recipe.optimizer"], state["run"]["model.depth"]  # as if not yet invented
    torch.save(state, file)
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    monkeypatch.setattr(ocb.Recipe, "__module__", "ocb.models")
    with pytest.raises(ValueError, match=r"recipe\.optimizer"):
        changed(optimizer="adam").fit(LOG, checkpoint=file)
    np.testing.assert_allclose(
        LEARNER.fit(LOG, checkpoint=file).scores(LOG.states), unbroken, atol=1e-6
    )


def test_an_objective_that_lost_its_state_cannot_resume(tmp_path):
    def learner(epochs):
        steps = itertools.count(1)
        annealed = ocb.objective(output="value")(lambda q, batch: q.square().mean() / next(steps))
        return changed(replace(LEARNER, objective=annealed), epochs=epochs)

    learner(2).fit(LOG, checkpoint=tmp_path / "run.pt")
    with pytest.raises(ValueError, match="objective was"):
        learner(4).fit(LOG, checkpoint=tmp_path / "run.pt")


def test_an_objective_that_records_or_holds_an_idle_generator_resumes(tmp_path):
    def run(epochs):
        losses, generator = [], np.random.default_rng(epochs)

        def loss(q, batch):
            losses.append(1)
            return (generator is not None) * q.square().mean()

        learner = replace(LEARNER, objective=ocb.objective(output="value")(loss))
        changed(learner, epochs=epochs).fit(LOG, checkpoint=tmp_path / "run.pt")
        return len(losses)

    assert [run(2), run(3)] == [4, 2]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_run_goes_on_only_if_its_generator_is_where_it_stopped(make, tmp_path):
    def run(generator, epochs, file=tmp_path / "run.pt"):
        return resume_with(lambda q: generator.random() * q, file, epochs).scores(LOG.states)

    kept = make(0)
    first = run(kept, 2)
    np.testing.assert_array_equal(run(make(0), 2), first)  # a finished run draws nothing more
    for seed in (0, 1):
        with pytest.raises(ValueError, match="random generator: use torch's"):
            run(make(seed), 4)
    np.testing.assert_array_equal(run(kept, 4), run(make(0), 4, None))


def resume_with(helper, file, epochs):
    objective = ocb.objective(output="value")(lambda q, batch: helper(q).square().mean())
    return changed(replace(LEARNER, objective=objective), epochs=epochs).fit(LOG, checkpoint=file)


def test_a_part_that_cannot_be_hashed_is_refused_before_training(tmp_path, paths):
    file, rates = tmp_path / "run.pt", (0.9**step for step in itertools.count())
    with pytest.raises(ValueError, match="objective uses a generator, which cannot be hashed"):
        resume_with(lambda q: next(rates) * q, file, 2)
    module = nn.Linear(2, 2)
    module.register_forward_hook(lambda _, __, outputs: next(rates) * outputs)
    with pytest.raises(ValueError, match="model uses a generator, which cannot be hashed"):
        replace(LEARNER, model=module).fit(LOG, checkpoint=file)
    assert not paths


@pytest.mark.parametrize(
    "hold",
    [
        lambda scale: MappingProxyType({0: scale}),
        lambda scale: scale * torch.ones(1, requires_grad=True),
    ],
)
def test_a_part_that_cannot_be_copied_is_still_compared(hold, tmp_path):
    def helper(scale):
        held = hold(scale)
        return lambda q: torch.as_tensor(held[0]).detach() * q

    resume_with(helper(1.0), tmp_path / "run.pt", 2)
    resume_with(helper(1.0), tmp_path / "run.pt", 3)
    with pytest.raises(ValueError, match="objective was"):
        resume_with(helper(2.0), tmp_path / "run.pt", 4)


def test_an_objective_that_shows_progress_resumes(tmp_path):
    def steps(epochs):
        with tqdm(file=io.StringIO()) as bar:
            resume_with(lambda q: [bar.update(), q][1], tmp_path / "run.pt", epochs)
            return bar.n

    assert [steps(2), steps(3)] == [4, 2]


def test_a_full_disk_is_an_os_error_and_keeps_the_last_file(file, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        LEARNER.fit(LOG, checkpoint=file)
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


STORED = {
    "format-1-checkpoint.pt": LEARNER,
    "format-1-checkpoint-reward-model.pt": replace(
        LEARNER, objective=doubly_robust, reward_model=replace(LEARNER, objective=squared_error)
    ),
    "format-2-checkpoint.pt": LEARNER,
}


@pytest.mark.parametrize("name", STORED)
def test_a_released_checkpoint_resumes_after_any_upgrade(name, tmp_path, monkeypatch, paths):
    learner, file = STORED[name], shutil.copy(FIXTURES / name, tmp_path)
    unbroken = learner.fit(LOG, history=True)
    monkeypatch.setattr(np, "__version__", "3.0.0")
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    for other in (changed(learner, optimizer="adam"), replace(learner, model=ocb.MLP(4, 2))):
        with pytest.raises(ValueError, match=r"other data|another run"):
            other.fit(LOG, history=True, checkpoint=file)
    resumed = learner.fit(LOG, history=True, checkpoint=file)
    np.testing.assert_allclose(resumed.scores(LOG.states), unbroken.scores(LOG.states), atol=1e-6)
    np.testing.assert_allclose(resumed.history, unbroken.history, atol=1e-6)


@ocb.objective(output="value")
def mine(q, batch):
    return (batch.at_action(q) - batch.rewards).abs().mean()


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_of_own_code_from_an_older_python_resumes_once_adopted(version, tmp_path):
    file = shutil.copy(FIXTURES / f"format-{version}-checkpoint-python-3.11.pt", tmp_path)
    learner = replace(LEARNER, objective=mine)
    with pytest.raises(ValueError, match="adopt_checkpoint"):
        learner.fit(LOG, history=True, checkpoint=file)
    ocb.learners.adopt_checkpoint(file)
    resumed, unbroken = (learner.fit(LOG, history=True, checkpoint=one) for one in (file, None))
    np.testing.assert_allclose(resumed.scores(LOG.states), unbroken.scores(LOG.states), atol=1e-6)
    np.testing.assert_allclose(resumed.history, unbroken.history, atol=1e-6)


def test_adoption_excuses_only_the_hash_of_code_and_only_once(tmp_path):
    file, learner = tmp_path / "run.pt", replace(LEARNER, objective=mine)
    resume_with(lambda q: q, file, 2)
    ocb.learners.adopt_checkpoint(file)
    with pytest.raises(ValueError, match="is now 'mine with"):
        learner.fit(LOG, checkpoint=file)
    resume_with(lambda q: 2 * q, file, 3)
    with pytest.raises(ValueError, match="objective was"):
        resume_with(lambda q: q, file, 4)

    shutil.copy(FIXTURES / "format-2-checkpoint-python-3.11.pt", file)
    ocb.learners.adopt_checkpoint(file)
    with pytest.raises(ValueError, match=r"recipe\.lr was"):
        changed(learner, lr=0.02).fit(LOG, history=True, checkpoint=file)
