"""A trained model, used to act."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, cast

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocb._util.archive import write_archive
from ocb._util.validation import Booleans, Floats, as_booleans, as_floats, require_rows
from ocb.bandit import Log
from ocb.bandit.batches import as_batch, is_empty
from ocb.bandit.exact_hashes import SeenRows
from ocb.bandit.labels import in_action_order, in_row_order, index_of
from ocb.bandit.schema import Label, Schema
from ocb.bandit.seen import RowFilter

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from ocb.report import Report

_SMALL_LOG = 100_000
Rows = ArrayLike | Mapping[Any, Any] | Sequence[Mapping[Any, Any]]


class Scorer(Protocol):
    """What a :class:`Policy` acts on: any function from states (n, d) to scores (n, K).

    A score of -inf rules an action out. A policy file holds no code, so only a policy with a
    torch module or the model of :func:`learn` can be saved.

    Examples
    --------
    >>> policy = ocb.Policy(lambda states: states * [1, -1], dim=1, n_actions=2, greedy=True)
    >>> policy.predict([[2.0], [-2.0]])
    array([0, 1])
    """

    def __call__(self, states: Floats, /) -> Floats: ...


class Policy:
    """A rule that gives each action a probability at each state.

    If it was trained on a log from a frame, ``states`` may be a DataFrame wherever they are asked
    for. Its columns are found by name, in any order, and others are ignored. If the log said
    which actions were available, the policy needs to be told that too, and takes no other.

    Parameters
    ----------
    scorer : Scorer or torch.nn.Module
        Maps states (n, d) to scores (n, K).
    dim, n_actions : int
        d and K.
    greedy : bool
        Whether the policy takes the action with the top score, or follows the scores' softmax.

    Attributes
    ----------
    action_labels : tuple
        The actions as the log labelled them, in the order of the columns of :meth:`scores` and
        :meth:`predict_proba`. For a log of arrays they are 0 to K - 1.
    history : pandas.DataFrame or None
        One row per epoch, if :meth:`Learner.fit` was asked for it.
    minimize : bool
        Whether it learned from costs.
    report : Report or None
        The held-out value and verdict, if the policy came from :func:`learn`.

    Examples
    --------
    >>> problem = ocb.LinearGaussian(theta=[[1.0, -1.0]])  # action 0 is best at positive states
    >>> policy = ocb.learn(problem.sample(100, seed=1).log)
    >>> policy.predict([[2.0], [-2.0]])
    array([0, 1])
    >>> policy.predict_proba([[2.0]])
    array([[1., 0.]])
    >>> policy.predict([-2.0])  # a single state
    1
    """

    def __init__(
        self, scorer: "Scorer | nn.Module", dim: int, n_actions: int, *, greedy: bool
    ) -> None:
        if hasattr(scorer, "state_dict"):
            from ocb.models.scorer import NetworkScorer  # loads torch, which learn does without

            scorer = NetworkScorer(cast("nn.Module", scorer))
        self.scorer: Scorer = scorer
        self.dim = dim
        self.n_actions = n_actions
        self.greedy = greedy
        self.history: pd.DataFrame | None = None
        self.report: Report | None = None
        self.schema: Schema | None = None
        self._seen: Log | RowFilter | SeenRows | None = None
        self.restricted = False
        self.minimize = False

    def remember(self, log: Log) -> Self:
        """Take the columns and labels of the training log, and a filter that knows its rows."""
        # Making the filter would double the cost of setting up a small network, so there it waits.
        waits = log.states.size < _SMALL_LOG and not log.labelled  # a frame may have much besides
        self.schema, self._seen = log.schema, log if waits else log.seen_rows
        self.restricted, self.minimize = log.available is not None, log.minimize
        return self

    @property
    def seen_rows(self) -> RowFilter | SeenRows | None:
        """What recognises the training rows."""
        return self._seen.seen_rows if isinstance(self._seen, Log) else self._seen

    @seen_rows.setter
    def seen_rows(self, seen: RowFilter | SeenRows | None) -> None:
        self._seen = seen

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_seen": self.seen_rows}  # so that no pickle holds the rows

    @property
    def network(self) -> Any:
        """The torch module behind the scores, or the scorer itself if there is none."""
        return getattr(self.scorer, "network", self.scorer)

    @property
    def action_labels(self) -> tuple[Label, ...]:
        """The actions, in the order of the columns of :meth:`predict_proba`."""
        return self.schema.action_labels if self.schema else tuple(range(self.n_actions))

    def scores(self, states: Rows, *, available: Rows | None = None) -> Floats:
        """Return the model's outputs (n, K): estimated rewards if greedy, and logits if not.

        Higher is always better, so costs are negated, and an action that is ruled out gets -inf.
        ``states`` and ``available`` are as in :meth:`predict`, and the columns follow
        ``action_labels``. One record gives shape (K,).
        """
        states, available, is_single = as_batch(states, available, self.schema)
        if is_empty(states, self.dim):
            return np.empty((0, self.n_actions))
        scores = self._score(self.encode(states))
        if available is not None or self.restricted:
            is_open = self.availability(states, len(scores), available)
            scores = np.where(is_open, scores, -np.inf)
            # If the model rules out all that is open, it has no preference among those actions.
            scores[is_open & np.isneginf(scores).all(axis=1, keepdims=True)] = 0
        return scores[0] if is_single else scores

    def predict_proba(self, states: Rows, *, available: Rows | None = None) -> Floats:
        """Return action probabilities (n, K), which are one-hot for a greedy policy.

        Column k is for ``action_labels[k]``. ``states`` and ``available`` are as in
        :meth:`predict`. One record gives shape (K,).
        """
        scores = self.scores(states, available=available)
        if self.greedy:
            return np.asarray(np.arange(self.n_actions) == scores.argmax(-1, keepdims=True), float)
        return scipy.special.softmax(scores, axis=-1)

    def predict(self, states: Rows, *, available: Rows | None = None) -> Any:
        """Return the most probable action (n,) for each row, as it was labelled in the log.

        Parameters
        ----------
        states : DataFrame, list of records, array of shape (n, d), or one record
            One row for each decision to be made, if any. A record is a dict, a Series, a named
            tuple or an array of shape (d,), and gets a single label.
        available : boolean array of shape (n, K), optional
            The actions that may be taken, in the order of ``action_labels``. By default they are
            read from the columns that were named in :meth:`Log.from_frame`, if any were. For one
            record, shape (K,) or a dict by action will do.
        """
        labels, best = self.action_labels, self.scores(states, available=available).argmax(axis=-1)
        if not best.ndim:
            return labels[best]
        all_alike = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
        return np.array(labels, dtype=None if all_alike else object)[best]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy to one file, whole or not at all, for :func:`load_policy`.

        Parameters
        ----------
        path : str or path
            The file to write, such as ``"offers.ocb"``, in a folder that exists. No suffix is
            added. A file that is already there is replaced, and keeps its permissions.
        """
        if not hasattr(self.scorer, "describe"):
            raise ValueError(
                f"a file holds no code, so a policy that scores by {self.scorer!r} cannot be saved"
            )
        history = None
        if self.history is not None:
            history = {name: column.to_numpy() for name, column in self.history.items()}
        kept = "dim", "n_actions", "greedy", "restricted", "minimize", "schema", "seen_rows"
        contents = {name: getattr(self, name) for name in (*kept, "report")}
        write_archive(path, contents | {"model": self.scorer.describe(), "history": history})

    def availability(self, states: Any, n_rows: int, given: Any = None) -> Booleans:
        """Return which actions are open (n, K): as ``given``, or as the frame ``states`` says."""
        conditions = self.schema.conditions if self.schema else ()
        if given is not None:
            given = in_row_order("available", given, index_of(states))
            given = in_action_order("available", given, self.action_labels, labelled=True)
            is_open = as_booleans("available", given, (n_rows, self.n_actions))
        elif conditions and hasattr(states, "columns"):
            from ocb.bandit.frames.design import read_available  # needs pandas

            is_open = read_available(states, conditions)
        else:
            columns = f", or a DataFrame with {[x for x in conditions if x]}" if conditions else ""
            raise ValueError(
                "this policy learned from a log in which not every action was available, so it "
                f"needs to know which are: pass available{columns}"
            )
        require_rows("available", is_open, is_open.sum(axis=1) > 0, "leave an action open")
        return is_open

    def encode(self, states: Any) -> Floats:
        """Return the array (n, d) that the scorer gets for a frame or array of ``states``."""
        if self.schema and hasattr(states, "columns"):
            from ocb.bandit.frames.encoding import encode  # needs pandas, which is slow to load

            return encode(states, self.schema.features)
        try:
            return as_floats("states", states, ("n", self.dim))
        except ValueError as error:
            if self.schema is None:
                raise
            names = [feature.name for feature in self.schema.features]
            raise ValueError(f"{error}. Pass a DataFrame with the columns {names!r:.300}") from None

    def _score(self, encoded: Floats) -> Floats:
        scores = np.asarray(self.scorer(encoded), float)
        if scores.shape != (len(encoded), self.n_actions):
            raise ValueError(
                f"scorer must map states {encoded.shape} to {(len(encoded), self.n_actions)}, "
                f"but gives {scores.shape}"
            )
        require_rows("the scores of these states", scores, scores < np.inf, "be finite, or -inf")
        return scores

    def __repr__(self) -> str:
        kind = "greedy" if self.greedy else "softmax"
        return f"Policy({kind}, {self.dim} features, {self.n_actions} actions)"
