"""The bandit itself: problems, the logs that they give, and scores against the truth."""

from ocb.bandit.log import Log
from ocb.bandit.simulation import Simulation, require_log, require_simulation

__all__ = ["Log", "Simulation", "require_log", "require_simulation"]
