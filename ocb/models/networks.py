"""The default network, and how any model becomes a network of its own."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from threading import RLock

import torch
from torch import Tensor, nn

from ocb._util.seeding import derive_seed
from ocb._util.validation import Floats, require_integer

Model = nn.Module | Callable[[int, int], nn.Module]

MAX_DEPTH = 1000
_PREDICTION_ROWS = 512
_global_generator = RLock()


@dataclass(frozen=True)
class MLP:
    """``depth`` hidden layers, up to 1,000, of ``width`` ReLU units. The default is the paper's.

    Calling it with ``(dim, n_actions)`` builds an ``nn.Sequential`` from (n, d) to (n, K).
    """

    width: int = 512
    depth: int = 1

    def __post_init__(self) -> None:
        require_integer("width", self.width)
        require_integer("depth", self.depth, 1, MAX_DEPTH)

    def __call__(self, dim: int, n_actions: int) -> nn.Sequential:
        linear = partial(nn.Linear, dtype=torch.float32)
        layers: list[nn.Module] = []
        for inputs in [dim] + [self.width] * (self.depth - 1):
            layers += [linear(inputs, self.width), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers, linear(self.width, n_actions))


def random_state(device: torch.device) -> tuple[Callable[[], Tensor], Callable[[Tensor], object]]:
    """Return the functions that get and set the state of a device's default generator."""
    if device.type == "cpu":
        return torch.default_generator.get_state, torch.default_generator.set_state
    backend = getattr(torch, device.type)
    return partial(backend.get_rng_state, device), partial(backend.set_rng_state, device=device)


@contextmanager
def seeded_torch(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the generators of the CPU and of ``device`` in the block, and put them back after it."""
    with _global_generator, ExitStack() as undo:
        for one in {torch.device("cpu"), device or torch.device("cpu")}:
            get_state, set_state = random_state(one)
            undo.callback(set_state, get_state())
        torch.default_generator.manual_seed(seed)
        if device is not None and device.type != "cpu":
            backend = getattr(torch, device.type)
            # A backend that can have several devices seeds the current one.
            with getattr(backend, "device", nullcontext)(device):
                backend.manual_seed(seed)
        yield


@torch.inference_mode(False)
def build_network(model: Model, dim: int, n_actions: int, seed: int) -> nn.Module:
    """Return a copy of a module, or what a factory builds under ``seed``."""
    with seeded_torch(derive_seed(seed, "initialisation")):
        if isinstance(model, MLP):
            return model(dim, n_actions)
        # A factory may hand out shared layers, and training must not change those.
        network = model if isinstance(model, nn.Module) else model(dim, n_actions)
    if not isinstance(network, nn.Module):
        raise ValueError(f"model must build an nn.Module, but built a {type(network).__name__}")
    if any(getattr(parameter, "_backward_hooks", None) for parameter in network.parameters()):
        raise ValueError(
            "model has a hook on a parameter, which its copy would lose: freeze a layer with "
            "requires_grad_(False), or change the gradient inside forward"
        )
    return copy.deepcopy(network)


def raw_outputs(network: nn.Module, states: Floats | Tensor) -> Tensor:
    """Return the network's outputs (n, K) on the CPU, in evaluation mode and bounded memory."""
    like = next(network.parameters(), torch.empty(0))
    network.eval()

    def forward(start: int) -> Tensor:
        rows = torch.asarray(states[start : start + _PREDICTION_ROWS], copy=True)
        return torch.as_tensor(network(rows.to(like))).cpu()

    with torch.no_grad():
        first = forward(0)
        if len(states) <= _PREDICTION_ROWS:
            return first
        # One array, since thousands of small ones fragment the heap.
        outputs = first.new_empty((len(states), *first.shape[1:]))
        outputs[:_PREDICTION_ROWS] = first
        for start in range(_PREDICTION_ROWS, len(states), _PREDICTION_ROWS):
            outputs[start : start + _PREDICTION_ROWS] = forward(start)
    return outputs
