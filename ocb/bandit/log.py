"""What a learner may see."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ocb._util.validation import (
    MAX_ACTIONS,
    Floats,
    Integers,
    as_actions,
    as_codes,
    as_floats,
    frozen,
    require_integer,
    require_rows,
)
from ocb.bandit.chances import (
    chances_by_action,
    checked_available,
    checked_behavior,
    implied_behavior,
)
from ocb.bandit.labels import feature_names, in_row_order, shared_index
from ocb.bandit.propensities.contradictions import (
    require_no_hidden_ramp,
    require_plausible_propensities,
)
from ocb.bandit.schema import Feature, Label, Schema
from ocb.bandit.seen import RowFilter
from ocb.bandit.splitting import held_out_rows

if TYPE_CHECKING:
    import pandas as pd


class Log:
    """Logged decisions: all that a learner may see.

    The arrays are copied and are read-only. pandas objects are lined up by their index, and a
    DataFrame of states gives its columns' names to the policies that learn from it. For a table
    with text or missing values, see :meth:`from_frame`.

    Parameters
    ----------
    states : array of shape (n, d)
        What was known before each decision.
    actions : array of shape (n,)
        The action taken, from 0 to K - 1.
    rewards : array of shape (n,)
        The reward that followed. Higher is better, unless ``minimize`` is true.
    propensities : array of shape (n,), or dict
        The probability with which the behaviour policy took that action, in (0, 1]. A dict gives
        each action's probability, if that was the same in every row.
    n_actions : int, optional
        The number K. By default, one more than the largest logged action, and at least 2.
    groups : array of shape (n,), optional
        A label, such as the user, that is shared by rows which are not independent.
    time : array of shape (n,), optional
        When each decision was made, as numbers or ``datetime64``.
    available : boolean array of shape (n, K), optional
        Which actions could be taken in each row.
    behavior_probabilities : array of shape (n, K), optional
        The probability that the behaviour policy gave every action, if that is known.
    minimize : bool
        Whether the ``rewards`` given are costs, so that lower is better.

    Attributes
    ----------
    rewards : array
        Higher is always better here, so costs are negated.
    groups, time, available : array or None
        As above. Groups are numbered from 0, and a frame's dates are seconds since 1970.
    features : pandas.DataFrame or None
        The columns that the states were encoded from, if they came from a frame.
    context : pandas.DataFrame or None
        What a rule may read: that frame without its action, reward and propensity.
    index : pandas.Index or None
        The labels of the rows, if they came from pandas.
    propensities_estimated : bool
        Whether the propensities were fitted, and not recorded.

    Examples
    --------
    >>> log = ocb.Log([[0.3], [-1.2]], actions=[0, 2], rewards=[1, 0], propensities=[0.5, 0.25])
    >>> log
    Log(2 rows, 1 features, 3 actions)
    """

    def __init__(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        propensities: ArrayLike | Mapping[Any, float],
        n_actions: int | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        available: ArrayLike | None = None,
        behavior_probabilities: ArrayLike | None = None,
        minimize: bool = False,
    ) -> None:
        if not isinstance(minimize, bool | np.bool_):
            raise ValueError(f"minimize must be True or False, but is {minimize!r:.200}")
        self.minimize = bool(minimize)
        index = shared_index(states, actions, rewards, propensities, groups, time)
        actions = in_row_order("actions", actions, index)
        rewards = in_row_order("rewards", rewards, index)
        groups, time = in_row_order("groups", groups, index), in_row_order("time", time, index)
        self.index: pd.Index | None = index
        self.labelled = False
        for table in available, behavior_probabilities:
            if n_actions is None and table is not None and np.ndim(table) == 2:
                n_actions = np.shape(table)[1]
        if n_actions is not None:
            require_integer("n_actions", n_actions, 2, MAX_ACTIONS)
        self.states: Floats = frozen(as_floats("states", states, ("n", "d")))
        n = len(self.states)
        self.actions: Integers = frozen(as_actions(actions, n, n_actions or MAX_ACTIONS))
        outcomes = as_floats("rewards", rewards, (n,))
        self.rewards: Floats = frozen(0 - outcomes if minimize else outcomes)  # 0 - 0 is not -0
        by_action = isinstance(propensities, Mapping)
        by_row = np.ones(n) if by_action else in_row_order("propensities", propensities, index)
        self.propensities: Floats = frozen(as_floats("propensities", by_row, (n,)))
        possible = (self.propensities > 0) & (self.propensities <= 1)
        require_rows("propensities", self.propensities, possible, "be in (0, 1]")
        self.n_actions = int(n_actions or self.actions.max(initial=1) + 1)
        self.schema: Schema | None = None
        self.features: pd.DataFrame | None = None
        self.context: pd.DataFrame | None = None
        if (names := feature_names(states)) is not None:
            self._name_features(names)
        self.groups = None if groups is None else frozen(as_codes("groups", groups, n))
        self.time = None if time is None else frozen(as_floats("time", time, (n,)))
        self.available = None if available is None else checked_available(self, available)
        self._behavior: Floats | None = None
        if by_action:
            self._take_chances("propensities", propensities)
        if behavior_probabilities is not None:
            self._behavior = checked_behavior(self, behavior_probabilities)
        self.propensities_estimated = False

    def _take_chances(self, name: str, mapping: Any) -> None:
        chances, is_whole = chances_by_action(self, name, mapping)
        self.propensities = frozen(chances[self.actions])
        self._behavior = np.broadcast_to(chances, (len(self), len(chances))) if is_whole else None

    def _name_features(self, names: list[str]) -> None:
        import pandas as pd  # slow to load, and arrays do without

        means = self.states.mean(axis=0, dtype=np.float64).tolist()
        features = (Feature(x, None, (mean,), False) for x, mean in zip(names, means, strict=True))
        self.schema = Schema(tuple(features), self.action_labels)
        self.features = self.context = pd.DataFrame(self.states, self.index, names, copy=False)

    @classmethod
    def from_frame(
        cls,
        frame: "pd.DataFrame",
        *,
        action: Hashable,
        reward: Hashable,
        propensity: "Hashable | Mapping[Any, float] | pd.Series" = None,
        features: Iterable[Hashable] | None = None,
        actions: Iterable[Label] | None = None,
        groups: Hashable = None,
        time: Hashable = None,
        available: Mapping[Label, Hashable] | None = None,
        minimize: bool = False,
        estimate_propensities: bool = False,
        seed: int = 0,
    ) -> "Log":
        """Make a log from a table with one row for each decision.

        Rows that are wholly blank are ignored, and no other row is dropped. Case and stray spaces
        in the header are forgiven.

        Parameters
        ----------
        frame : pandas.DataFrame
            The table. It is not changed.
        action : column name
            What was done: strings or any integers. A policy answers with the same labels.
        reward : column name
            What came of it, as a number or boolean. Higher is better, unless ``minimize`` is true.
        propensity : column name, float, or dict
            The probability with which each row's action was taken, or one for all rows. A dict or
            Series maps each action to its probability, as in ``{"A": 0.9, "B": 0.1}``.
        features : list of column names, optional
            What was known before each decision: numbers, booleans or categories. By default, all
            columns that no other argument names.
        actions : list of labels, optional
            All actions, in order. By default, the action column's categories or sorted values.
        groups : column name, optional
            The user, school or other unit whose rows are not independent.
        time : column name, optional
            When each decision was made: dates, ISO 8601 text, or numbers that grow with time. It
            is used for propensities and drift, and is never a feature.
        available : dict, optional
            Maps an action to the boolean column that says where it may be taken. Other actions
            are open to every row. A policy needs these columns whenever it predicts.
        minimize : bool
            Whether the ``reward`` column is a cost, so that lower is better.
        estimate_propensities : bool
            In place of ``propensity``, predict the action from the features and the time. Every
            estimate and report that rests on it says so.
        seed : int
            Seeds the folds of that prediction.

        Returns
        -------
        Log
            With ``action_labels`` for the actions' numbers, and ``states`` as encoded.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"city": ["Oslo", "Lima"], "ad": ["B", "A"], "click": [1, 0]})
        >>> log = ocb.Log.from_frame(frame, action="ad", reward="click", propensity=0.5)
        >>> log, log.action_labels
        (Log(2 rows, 2 features, 2 actions), ('A', 'B'))
        """
        from ocb.bandit.frames.reading import read_frame  # needs pandas, which is slow to load

        if (propensity is None) != bool(estimate_propensities):
            raise ValueError(
                "give either propensity, as a column's name, one probability for all rows or a "
                "dict by action, or estimate_propensities=True if they were not recorded"
            )
        by_action = hasattr(propensity, "keys")
        names: dict[str, Any] = {"action": action, "reward": reward}
        names |= {"propensity": None if by_action else propensity, "groups": groups, "time": time}
        arrays, columns, context, schema = read_frame(frame, names, features, actions, available)
        if estimate_propensities or by_action:
            arrays["propensities"] = np.ones(len(columns))  # until the rest has been checked
        log = cls(**arrays, minimize=minimize)
        log.context = context
        log.schema, log.features, log.index, log.labelled = schema, columns, columns.index, True
        if by_action:
            log._take_chances("propensity", propensity)
        if estimate_propensities:
            from ocb.bandit.propensities import estimation  # scikit-learn is slow to load

            log.propensities = frozen(estimation.estimate_propensities(log, seed))
            log.propensities_estimated = True
            require_no_hidden_ramp(log)
        require_plausible_propensities(log)
        return log

    def take(self, rows: ArrayLike) -> "Log":
        """Return the log of these rows, with its labels, groups, times and all else kept.

        Parameters
        ----------
        rows : array of positions, boolean mask of shape (n,), or slice
            The rows to keep, in order. Positions count from 0, and may repeat.
        """
        try:
            at = np.arange(len(self))[rows if isinstance(rows, slice) else np.asarray(rows)]
        except IndexError as error:
            raise ValueError(f"rows must be positions in the log, or a mask: {error}") from None
        if at.ndim != 1 or not len(at):
            raise ValueError(f"rows must list or mark at least one row, but is {rows!r:.200}")
        log = object.__new__(Log)
        for name, field in vars(self).items():  # every array and frame has a row for each decision
            if name not in ("seen_rows", "behavior_probabilities"):  # these are worked out afresh
                vars(log)[name] = field.take(at, 0) if getattr(field, "ndim", 0) else field
        if log.groups is not None:
            log.groups = as_codes("groups", log.groups, len(log))
        for field in vars(log).values():
            if isinstance(field, np.ndarray):
                field.flags.writeable = False
        return log

    def split(
        self, test_size: float = 0.25, *, seed: int = 0, latest: bool = False
    ) -> tuple["Log", "Log"]:
        """Return a log to learn from, and one to test on. A group goes wholly to one of them.

        Parameters
        ----------
        test_size : float
            The share of the rows to hold out, between 0 and 1.
        seed : int
            Seeds the choice of rows.
        latest : bool
            Hold out the rows with the latest ``time``, or the groups that began last.

        Examples
        --------
        >>> ocb.LinearGaussian().sample(100).log.split(0.3)
        (Log(70 rows, 10 features, 2 actions), Log(30 rows, 10 features, 2 actions))
        """
        held_out = held_out_rows(self, test_size, seed, latest=latest)
        return self.take(~held_out), self.take(held_out)

    @cached_property
    def behavior_probabilities(self) -> Floats | None:
        """The probability (n, K) that the behaviour policy gave every action, or None if unknown.

        It follows from the propensities where each row had two actions, or equal chances for all.
        """
        return implied_behavior(self) if self._behavior is None else self._behavior

    @property
    def action_labels(self) -> tuple[Label, ...]:
        """What each of the numbers in ``actions`` stands for."""
        return self.schema.action_labels if self.schema else tuple(range(self.n_actions))

    @cached_property
    def seen_rows(self) -> RowFilter:
        """A filter by which a policy that is trained on these rows can recognise them."""
        return RowFilter.of(self.states, self.actions, self.rewards)

    @property
    def dim(self) -> int:
        """The number of features in a state, d."""
        return int(self.states.shape[1])

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        costs = ", costs" if self.minimize else ""
        return f"Log({len(self)} rows, {self.dim} features, {self.n_actions} actions{costs})"
