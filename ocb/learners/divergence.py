"""Noticing that training has blown up."""

from collections.abc import Iterable

import numpy as np
import torch

from ocb.learners.member import Member
from ocb.learners.recipe import Recipe
from ocb.models.networks import raw_outputs

NOT_FINITE = "a gradient or a weight is not finite"
_MAX_GROWTH = 1e4
_PROBE_ROWS = 32


class TrainingDiverged(ValueError, FloatingPointError, RuntimeError):
    """Training produced NaN, infinity, or outputs out of all proportion to the data."""

    @classmethod
    def in_epoch(cls, epoch: int, symptom: str) -> TrainingDiverged:
        """Return the error, with advice."""
        return cls(
            f"training diverged by epoch {epoch}: {symptom}. Lower the recipe's lr, rescale the "
            "states or rewards, or check the objective for a division by zero or a log of zero, "
            'which output="log_policy" avoids'
        )


def require_finite(parameters: Iterable[torch.Tensor], epoch: int) -> None:
    """Raise unless every weight is finite."""
    if not torch.stack([p.detach().sum() for p in parameters]).sum().isfinite():
        raise TrainingDiverged.in_epoch(epoch, NOT_FINITE)


def require_bounded(member: Member, recipe: Recipe) -> None:
    """Raise if a finished run exploded while clipping kept every number finite."""

    def largest_output(network: torch.nn.Module) -> float:
        rows = member.log.states[: recipe.rows_per_step(_PROBE_ROWS)]
        return float(raw_outputs(network, rows).abs().max())

    after = largest_output(member.network)
    is_in_proportion = after <= _MAX_GROWTH * max(1, np.abs(member.log.rewards).max())
    if not (is_in_proportion or after <= _MAX_GROWTH * largest_output(member.untrained())):
        raise TrainingDiverged.in_epoch(recipe.epochs, f"the network's outputs reached {after:.1e}")
