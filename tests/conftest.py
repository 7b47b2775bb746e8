import pytest
import torch


@pytest.fixture
def paths(monkeypatch):
    """How each network, or each stack of them, was trained."""
    from ocb.learners import fitting
    from ocb.learners._fast import dispatch

    taken = []

    def note(module, function, path):
        train = getattr(module, function)
        monkeypatch.setattr(module, function, lambda *args: taken.append(path) or train(*args))

    note(dispatch, "train_compiled", "kernel")
    note(dispatch.Stack, "train", "stack")
    note(fitting, "train_alone", "plain")
    return taken


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
