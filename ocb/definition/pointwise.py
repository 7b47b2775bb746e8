"""An objective seen at one data point: a loss for each action that might have been logged."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ocb._util.seeding import stream
from ocb._util.validation import Floats, Integers
from ocb.objectives.base import Batch, Objective

_ENTRIES_PER_CALL = 2**19


class NoPointwiseVerdict(ValueError):
    """The objective is not a fixed loss for each row, so stability at one point has no meaning."""


@dataclass(frozen=True, eq=False)
class PointLoss:
    """The loss of any prediction at one point, for any logged action, in double precision."""

    objective: Objective
    rewards: Tensor  # (K,)
    propensities: Tensor  # (K,)
    shared: Mapping[str, Tensor]  # the rows of a batch that do not depend on the logged action
    epoch: int

    def __call__(self, predictions: Floats, actions: Integers) -> Floats:
        """Return the losses (m, A) of predictions (m, K) under each of A logged actions."""
        rows = max(1, _ENTRIES_PER_CALL // (len(actions) * predictions.shape[1]))
        with torch.no_grad():
            parts = [self._grid(part, actions) for part in as_tensor(predictions).split(rows)]
        return torch.cat(parts).numpy()

    def gradient(self, prediction: Floats, actions: Integers) -> Floats:
        """Return the gradients (A, K) at one prediction (K,), for each of A logged actions."""
        # Rows do not interact, so one batch gives them all, up to a factor that they share.
        with torch.inference_mode(False), torch.enable_grad():
            rows = as_tensor(np.tile(prediction, (len(actions), 1))).requires_grad_()
            loss = self._of_batch(rows, torch.tensor(actions))
            if not loss.requires_grad:
                raise ValueError(
                    f"objective {self.objective.name} does not depend on the prediction"
                )
            return torch.autograd.grad(loss, rows)[0].numpy()

    def require_pointwise(self, actions: Integers) -> None:
        """Raise unless the loss is a repeatable sum over rows, which training would descend."""
        # Special rewards, such as all zeros, could hide a fault, so general ones are tried too.
        rng = stream(0, "probes")
        general = replace(self, rewards=as_tensor(rng.uniform(0.1, 0.9, len(self.rewards))))
        for loss in general, self:
            for _ in range(3):
                predictions = rng.dirichlet(np.full(len(self.rewards), 2.0), size=2)
                pair = np.resize(rng.permutation(actions), 2)
                loss._require_sum_over_rows(as_tensor(predictions), torch.tensor(pair))
        general._require_true_gradient(predictions, pair[:1])

    def _require_sum_over_rows(self, predictions: Tensor, actions: Tensor) -> None:
        # Batches of one size, so that a mean and a sum both pass.
        with torch.no_grad():
            mixed, again, first, second = (
                float(self._of_batch(predictions[rows], actions[rows]))
                for rows in ([0, 1], [0, 1], [0, 0], [1, 1])
            )
        rounding = 1e-9 * (abs(first) + abs(second)) + np.finfo(float).tiny
        if abs(mixed - again) > rounding:
            raise self._no_verdict("gives different losses for the same batch")
        if abs(2 * mixed - first - second) > rounding:
            raise self._no_verdict(
                "couples the rows of a batch, as a self-normalised or variance-penalised loss does"
            )

    def _require_true_gradient(self, ends: Floats, action: Integers) -> None:
        middle, step = ends.mean(axis=0), 1e-6 * (ends[1] - ends[0])
        below, above = self(np.array([middle - step, middle + step]), action)[:, 0]
        change = 2 * self.gradient(middle, action)[0] @ step
        if abs(above - below - change) > 1e-3 * abs(change) + 1e-12 * abs(above):
            raise self._no_verdict(
                "has a gradient that is not the slope of its loss, as after detach()"
            )

    def _no_verdict(self, cause: str) -> NoPointwiseVerdict:
        return NoPointwiseVerdict(
            f"objective {self.objective.name} {cause}, so no verdict at one point applies: "
            "measure it with ocb.action_stability"
        )

    def _grid(self, predictions: Tensor, actions: Integers) -> Tensor:
        rows = predictions.repeat_interleave(len(actions), dim=0).unsqueeze(1)
        logged = torch.tensor(actions).repeat(len(predictions)).unsqueeze(1)
        with suppress(RuntimeError):  # vmap refuses an objective that branches on its data
            return torch.vmap(self._of_batch)(rows, logged).view(len(predictions), -1)
        return torch.stack(list(map(self._of_batch, rows, logged, strict=True))).view(
            len(predictions), -1
        )

    def _of_batch(self, predictions: Tensor, actions: Tensor) -> Tensor:
        columns = {name: row.expand(len(actions), *row.shape) for name, row in self.shared.items()}
        columns |= {"rewards": self.rewards[actions], "propensities": self.propensities[actions]}
        columns |= {"actions": actions, "epoch": torch.tensor(self.epoch)}
        if self.objective.output == "log_policy":  # the search is over probabilities all the same
            predictions = predictions.log()
        try:
            with _InDoublePrecision():
                return self.objective(predictions, Batch(columns))
        except AttributeError as error:
            if error.name == "states":
                raise ValueError(
                    f"state must be given, because objective {self.objective.name} reads it"
                ) from None
            raise


class _InDoublePrecision(TorchFunctionMode):
    """Widens the float32 constants and layers that an objective written for training may hold."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.float:
            func = Tensor.double
        keywords = {name: _widened(value) for name, value in (kwargs or {}).items()}
        return _widened(func(*map(_widened, args), **keywords))


def _widened(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) and value.dtype == torch.float32 else value


def as_tensor(values: Floats) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float64))
