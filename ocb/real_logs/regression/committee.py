"""Models that pick their own features, and so must be judged on rows that they have not seen.

Each member of a committee fits boosted trees and a sparse line to part of the log, and the members
are averaged.
"""

import weakref
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ocb._util.scaling import chunks
from ocb._util.seeding import stream
from ocb._util.threads import openmp
from ocb._util.validation import Booleans, Floats, Integers
from ocb.bandit import Log
from ocb.real_logs.regression.bases import Basis
from ocb.real_logs.regression.boosting import GRADES, Bins, boost
from ocb.real_logs.regression.design import Design, by_action
from ocb.real_logs.regression.evidence import balancing_weights
from ocb.real_logs.regression.model import Fit
from ocb.real_logs.regression.relevance import breadth, sparse_fit
from ocb.real_logs.regression.ridge import solve
from ocb.real_logs.regression.trees import Nodes, Trees, joined

# A member learns from three of five blocks. So ten members serve the whole log, and also each of
# the four-fifths that a report is made from.
_BLOCKS_SEEN = 3
_MIDDLE_GRADE, _BROAD = 1, 6
_POOLED_ACTIONS = 5


class _Member(NamedTuple):
    """Trees for the reward that all actions share, and a line and trees for what each adds to it.

    At the sampled rows that it has not seen, ``held_out`` (3, n, 1 + G) has its predictions of the
    shared reward, of what the logged action adds, and of what the average action adds. The columns
    are for the line, and for each grade of the trees. If actions are pooled, ``each`` (n, K) has
    what every action's trees predict there.
    """

    shared: Nodes
    lines: Floats
    trees: list[Nodes]
    held_out: Floats
    each: Floats


@dataclass(frozen=True, eq=False)
class Committee:
    """Members, what each counts for, and their mean held-out predictions (n, 1 + G)."""

    members: list[_Member]
    votes: Floats
    linear: Design
    each: Floats
    shared: Floats
    logged: Floats
    mean: Floats

    def shared_trees(self, weights: Floats) -> Nodes:
        """Return the model of the shared reward, given weights for the columns of ``shared``."""
        return self._average([member.shared for member in self.members], weights)

    def lines(self, weights: Floats) -> Fit:
        """Return the lines for the actions, given weights for the columns of ``logged``."""
        lines = np.tensordot(self.votes, [member.lines for member in self.members], 1)
        return Fit(self.linear.basis, weights[0] * lines)

    def trees(self, weights: Floats) -> Trees:
        """Return the trees for the actions, given the same."""
        each = zip(*(member.trees for member in self.members), strict=True)
        return Trees(tuple(self._average(list(own), weights) for own in each))

    def pooled(self, places: Integers) -> list[Design]:
        """Return a design of all actions' trees, by which each learns from those like it."""
        if not self.each.size:
            return []
        basis = Basis.of(self.trees(np.eye(1 + len(GRADES))[1]), self.each)
        if not basis.factor:
            return []
        sampled = np.zeros((len(self.linear.sampled), self.each.shape[1] + 1))
        sampled[places] = basis.finish(self.each)
        return [Design(basis, self.linear.inputs, sampled, is_whole=True)]

    def _average(self, many: list[Nodes], weights: Floats) -> Nodes:
        votes = zip(many, self.votes, strict=True)
        voted = [replace(nodes, weights=vote * nodes.weights) for nodes, vote in votes]
        return joined(voted).mixed(weights[1:])


class Committees:
    """Forms committees for parts of one log. A member is grown once, however many it sits on."""

    def __init__(
        self, log: Log, sample: Integers, columns: Integers, linear: Design, drift: Design | None
    ) -> None:
        self._log, self._sample, self._linear, self._drift = log, sample, linear, drift
        self._states = linear.inputs(sample)
        self._bins = Bins.of(self._states, columns)
        parts = (np.arange(len(log))[part] for part in chunks(len(log)))
        self._binned = np.concatenate([self._bins(linear.inputs(rows)) for rows in parts])
        self._member = lru_cache(24)(partial(Committees._grow, weakref.proxy(self)))  # no cycle

    def of(
        self, rows: Integers, places: Integers, blocks: Integers, unit: float, *, weighted: bool
    ) -> Committee:
        """Return the committee for ``rows``, given each row's block and the sampled ``places``."""
        present, is_own = np.unique(blocks[rows]), np.bincount(rows, minlength=len(blocks)) > 0
        members, judges = [], np.zeros((len(places), 1))
        with openmp("sklearn.ensemble").limit(limits=1):  # on small trees, threads mostly wait
            for chosen in combinations(present, min(_BLOCKS_SEEN, len(present) - 1)):
                seen = is_own & np.isin(blocks, chosen, kind="table")
                members.append(self._member(np.packbits(seen).tobytes(), weighted))
                judges += ~seen[self._sample[places], None]
            votes = np.full(len(members), 1 / len(members))
            # The final policy is not judged, so it can also afford a member that sees every row.
            if len(rows) == len(blocks) < 1.5 * len(self._sample):
                members.append(self._member(np.packbits(is_own).tobytes(), weighted))
                votes = np.r_[votes, 1] / 2
        held_out = np.sum([one.held_out[:, places] for one in members], axis=0) / (judges * unit)
        each = np.sum([one.each[places] for one in members], axis=0) / (judges * unit)
        return Committee(members, votes / unit, self._linear, each, *held_out)

    def _grow(self, packed: bytes, weighted: bool) -> _Member:
        log, seen = self._log, np.unpackbits(np.frombuffer(packed, np.uint8)).astype(bool)
        rows = np.flatnonzero(seen)
        if len(rows) > len(self._sample):  # more would be unfair to the ridge models
            shuffled = stream(int(rows.sum()), "member rows").permutation(rows)
            rows = np.sort(shuffled[: len(self._sample)])
        actions, binned = log.actions[rows], self._binned[rows]
        weights: Floats = np.ones(len(rows))
        if weighted:
            weights = balancing_weights(actions, log.propensities[rows])
        roots, totals = weights**0.5, np.bincount(actions, weights, log.n_actions)
        rewards = log.rewards[rows].astype(np.float64)
        unit = float(rewards.std()) if np.ptp(rewards) else 1.0

        def without(features: Floats, targets: Floats) -> Floats:
            part = features * roots[:, None], targets * roots
            return targets - features @ solve([part], features.shape[1], penalty=1.0)[0]

        def grow(own: Integers, targets: Floats) -> Nodes:
            nodes = boost(self._bins, binned[own], targets[own], weights[own] if weighted else None)
            return replace(nodes, weights=unit * nodes.weights)

        rest: Floats = np.divide(rewards - rewards.mean(), unit)
        if self._drift:
            rest = without(self._drift.features(rows), rest)
        rest -= np.bincount(actions, weights * rest, log.n_actions)[actions] / totals[actions]
        shared, states = grow(np.arange(len(rows)), rest), self._linear.inputs(rows)
        sure = shared.mixed(np.eye(len(GRADES))[_MIDDLE_GRADE] / unit)
        features = self._linear.basis(states)
        rest = without(features, rest - sure(states))

        arms = by_action(actions, log.n_actions)
        lines = sparse_fit(
            [features[own] * roots[own, None] for own in arms],
            [rest[own] * roots[own] for own in arms],
            noise=float(np.mean(weights * rest**2)),
        )
        # Trees are poor at a slope in many features, so then they start from the lines. Otherwise
        # they do not, since a line through a step leaves a harder shape than the step.
        if breadth(lines, features) > _BROAD:
            rest = rest - np.einsum("nm,mn->n", features, lines[:, actions])
            if len(log) > 2 * len(self._sample):
                lines[:] = 0  # ridge does the same job, and gets all the rows
        trees = [grow(own, rest) for own in arms]
        return self._judged(shared, unit * lines, trees, ~seen, totals / totals.sum())

    def _judged(
        self, common: Nodes, slopes: Floats, trees: list[Nodes], unseen: Booleans, shares: Floats
    ) -> _Member:
        places = np.flatnonzero(unseen[self._sample])
        states, actions = np.asfortranarray(self._states[places]), self._log.actions[self._sample]
        lines = self._linear.sampled[places] @ slopes
        shared, logged, mean = predicted = np.zeros((3, len(places), 1 + len(GRADES)))
        shared[:, 1:], logged[:, 0] = (
            common(states),
            lines[np.arange(len(places)), actions[places]],
        )
        mean[:, 0] = lines @ shares
        # A long log gives each action rows enough of its own.
        pools = len(shares) >= _POOLED_ACTIONS and self._linear.is_whole
        each = np.zeros((len(self._sample), len(shares) * pools))
        for action, own in enumerate(by_action(actions[places], len(shares))):
            totals = trees[action](states)
            each[places, action : action + 1] = totals[:, :1]
            logged[own, 1:] = totals[own]
            mean[:, 1:] += shares[action] * totals
        everywhere = np.zeros((3, len(self._sample), predicted.shape[2]))
        everywhere[:, places] = predicted
        return _Member(common, slopes, trees, everywhere, each)
