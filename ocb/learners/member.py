"""One network to train, with its data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ocb._util.seeding import derive_seed, stream
from ocb._util.validation import Integers
from ocb.bandit import Log, Simulation
from ocb.bandit.metrics import value
from ocb.models.networks import raw_outputs
from ocb.models.policy import Policy
from ocb.objectives.base import Batch, Objective

LOGGED = "states", "actions", "rewards", "propensities", "behavior_probabilities"


@dataclass
class Member:
    """A network, trained in place, and the policy that acts on it."""

    network: nn.Module
    untrained: Callable[[], nn.Module]  # builds it again
    policy: Policy
    log: Log
    order_seed: int
    extra_columns: dict[str, NDArray[Any]]  # what the objective ``needs``
    # If a history is kept, the simulations on which it scores the policy.
    watched: Mapping[str, Simulation] | None = None
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of rows, features and actions."""
        return len(self.log), self.log.dim, self.log.n_actions

    def column(self, name: str) -> Any:
        """Return a field of the batches for the whole log, or None if there is no such field."""
        return getattr(self.log, name) if name in LOGGED else self.extra_columns.get(name)

    def tensor(self, name: str, rows: slice = np.s_[:]) -> Any:
        """Copy a column to the network's device and, unless it is the actions, precision."""
        like, column = next(self.network.parameters()), self.column(name)
        dtype = torch.int64 if name == "actions" else like.dtype
        return (
            None if column is None else torch.tensor(column[rows], dtype=dtype, device=like.device)
        )

    def batch_maker(self) -> Callable[[Tensor, Tensor], Batch]:
        """Return a function from rows and an epoch to a batch, which fetches only what is read."""
        whole = cache(self.tensor)

        def batch(rows: Tensor, epoch: Tensor) -> Batch:
            def fetch(name: str) -> Tensor | None:
                column = whole(name)
                return None if column is None else column.index_select(0, rows)

            return Batch({"epoch": epoch}, fetch)

        return batch

    def first_rows(self, count: int, epoch: int = 1) -> Batch:
        """Return the log's first rows as a batch."""
        device = next(self.network.parameters()).device
        known = {"epoch": torch.tensor(epoch, device=device)}
        return Batch(known, lambda name: self.tensor(name, np.s_[:count]))

    def noise_seed(self, epoch: int) -> int:
        """Seeding dropout and augmentation by epoch lets a resumed run equal an unbroken one."""
        return derive_seed(self.order_seed, f"noise in epoch {epoch}")

    def record(self, epoch: int, objective: Objective) -> None:
        """Add to the history the loss on the whole log, and the value on what is watched."""
        batch = self.first_rows(len(self.log), max(1, epoch))
        outputs = raw_outputs(self.network, self.log.states).to(batch.epoch.device)
        with torch.enable_grad():  # as in training, since a penalty may take a gradient
            loss = objective(objective.prediction(outputs.requires_grad_()), batch).item()
        watched = (self.watched or {}).items()
        values = {f"{name}_value": value(self.policy, one) for name, one in watched}
        self.history.append({"epoch": epoch, "loss": loss, **values})


def epoch_orders(seed: int, n_rows: int) -> Iterator[Integers]:
    """Yield the order in which each epoch visits the rows."""
    return chain.from_iterable(order_tables(seed, n_rows, 1))


def order_tables(seed: int, n_rows: int, n_epochs: int) -> Iterator[Integers]:
    """Yield the same orders, ``n_epochs`` at a time."""
    generator, in_order = stream(seed, "batch order"), np.tile(np.arange(n_rows), (n_epochs, 1))
    while True:
        yield generator.permuted(in_order, axis=1)
