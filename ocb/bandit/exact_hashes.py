"""The training rows as a policy file of format 1 holds them: an exact hash of each."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ocb._util.scaling import chunks
from ocb._util.validation import Booleans, Floats, Integers
from ocb.bandit.seen import ODD, Keys, mix


@dataclass(frozen=True, eq=False)
class SeenRows:
    """A hash of each row's state and action, and one digest of the whole log.

    It answers as a :class:`RowFilter` does, but cannot recognise a row that was rounded.
    """

    keys: Keys
    digest: str

    @classmethod
    def of(cls, states: Floats, actions: Integers, rewards: Floats) -> SeenRows:
        """Hash the rows as format 1 did, which ignored their order if enough were distinct."""
        keys = _state_keys(states) + _hashes(actions[:, None], 1)
        whole = keys + _hashes(rewards[:, None], 1) * ODD
        counted = np.sort(whole) if len(np.unique(whole)) > 20 else whole
        return cls(keys, hashlib.sha256(counted.astype("<u8").tobytes()).hexdigest())

    def is_whole(self, states: Floats, actions: Integers, rewards: Floats) -> bool:
        """Return whether these are all the rows that were remembered, and no others."""
        return self.of(states, actions, rewards).digest == self.digest

    def matches(self, states: Floats, actions: Integers) -> Iterator[tuple[Keys, Booleans]]:
        """Yield a key for each state, and its matches (n, K) with actions."""
        keys = _state_keys(states)
        yield keys, np.isin(keys[:, None] + _hashes(actions[:, None], 1), self.keys)


def _state_keys(states: Floats) -> Keys:
    kept = states[:, :: max(1, math.ceil(states.shape[1] / 128))]
    return np.concatenate([_hashes(kept[part], 2) for part in chunks(len(kept))])


def _hashes(table: Floats | Integers, first_place: int) -> Keys:
    bits = ((table.astype(np.float64) + 0.0).view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)
    places = np.arange(first_place, first_place + table.shape[1], dtype=np.uint64)
    keys: Keys = mix(bits + places * ODD).sum(axis=1, dtype=np.uint64)
    return keys
