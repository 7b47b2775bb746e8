"""What is kept of boosted trees: their nodes, as plain arrays that NumPy can score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ocb._util.validation import Booleans, Floats, Integers

MAX_DEPTH = 8
_CELLS_IN_CACHE = 2**17


@dataclass(frozen=True, eq=False)
class Nodes:
    """R nodes of any number of trees, with weights of shape (R,) or (R, G).

    A state reaches node i if ``state[columns[i]] < bounds[i]`` is ``below[i]``, and it reaches
    ``parents[i]`` too. A node at the top of a tree is its own parent.
    """

    name: ClassVar[str] = "trees"
    parents: Integers
    columns: Integers
    bounds: Floats
    below: Booleans
    weights: Floats

    def __post_init__(self) -> None:
        # These may come from a file, and NumPy would broadcast or wrap around in silence.
        arrays = self.parents, self.columns, self.bounds, self.below
        if any(array.shape != self.weights.shape[:1] for array in arrays):
            raise ValueError("the arrays of a tree differ in length")
        if ((self.parents < 0) | (self.columns < 0) | np.isnan(self.bounds)).any():
            raise ValueError("a node of a tree is out of range")

    @classmethod
    def none(cls, width: int) -> Nodes:
        """Return no nodes, with ``width`` sets of weights."""
        empty = np.zeros(0, np.int64)
        return cls(empty, empty, np.zeros(0), np.zeros(0, bool), np.zeros((0, width)))

    def __call__(self, states: Floats) -> Floats:
        """Return the total weight (n,) or (n, G) of the nodes that states (n, d) reach."""
        totals = np.zeros((len(states), *self.weights.shape[1:]))
        step = _CELLS_IN_CACHE // (len(self.parents) + 1) + 64
        for start in range(0, len(states) if len(self.parents) else 0, step):
            values = np.ascontiguousarray(states[start : start + step].T)[self.columns]
            reached, parents = (values < self.bounds[:, None]) == self.below[:, None], self.parents
            for _ in range((MAX_DEPTH - 1).bit_length()):  # each pass looks twice as far up
                reached &= reached[parents]
                parents = parents[parents]
            np.copyto(values, reached)
            totals[start : start + step] = values.T @ self.weights
        return totals

    def pruned(self) -> Nodes:
        """Drop the nodes that carry no weight and lead to none."""
        kept = np.asarray(self.weights.any(axis=tuple(range(1, self.weights.ndim))))
        for _ in range(MAX_DEPTH - 1):
            kept[self.parents[kept]] = True
        parents = kept.cumsum()[self.parents[kept]] - 1
        return Nodes(
            parents, self.columns[kept], self.bounds[kept], self.below[kept], self.weights[kept]
        )

    def mixed(self, shares: Floats) -> Nodes:
        """Merge the G sets of weights into one, in these shares (G,)."""
        return replace(self, weights=self.weights @ shares).pruned()


def joined(many: Sequence[Nodes]) -> Nodes:
    """Return nodes whose total is the sum of the others' totals."""
    starts = np.cumsum([0, *(len(one.parents) for one in many[:-1])])
    return Nodes(
        np.concatenate([one.parents + start for one, start in zip(many, starts, strict=True)]),
        np.concatenate([one.columns for one in many]),
        np.concatenate([one.bounds for one in many]),
        np.concatenate([one.below for one in many]),
        np.concatenate([one.weights for one in many]),
    )


@dataclass(frozen=True, eq=False)
class Trees:
    """Nodes for each of K actions."""

    name: ClassVar[str] = "trees"
    by_action: tuple[Nodes, ...]

    def __post_init__(self) -> None:
        if any(nodes.weights.ndim != 1 for nodes in self.by_action):
            raise ValueError("an action's trees must have one weight for each node")

    def __call__(self, states: Floats) -> Floats:
        by_column = np.asfortranarray(states)
        return np.column_stack([nodes(by_column) for nodes in self.by_action])
