"""Laying out a sweep's grid, and gathering its results."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from itertools import islice, product
from typing import Any

import pandas as pd

from ocb._util.progress import progress
from ocb._util.scaling import chunks
from ocb._util.validation import require_integer
from ocb.bandit.problems import Problem
from ocb.experiments.sweeps.cache import Cell
from ocb.experiments.sweeps.execution import completed
from ocb.experiments.sweeps.task import Measure, Setting, Task
from ocb.learners.interface import LearnerLike, require_learner

MAX_RUNS = 1_000_000


def sweep(
    problems: Mapping[Any, Setting | Problem | Callable[..., Problem]],
    learners: Mapping[Any, LearnerLike],
    seeds: int | Iterable[int] = 50,
    *,
    measure: Measure | None = None,
    executor: Executor | None = None,
    cache: str | os.PathLike[str] | None = None,
    seeds_per_task: int = 50,
) -> pd.DataFrame:
    """Train every learner on every problem for every seed, and score the policies.

    For one seed, all learners see the same data. The seed also redraws initial weights and batch
    order.

    Parameters
    ----------
    problems : dict
        A :class:`Setting` under each label. A bare problem stands for ``Setting(problem)``.
    learners : dict
        Under each label, a :class:`Learner`, or a function from a :class:`Log` to something with
        ``predict_proba``.
    seeds : int or sequence of int
        A number stands for ``range(seeds)``.
    measure : callable, optional
        ``measure(policy, train, test)`` returns a dict of further numbers, which become columns.
    executor : concurrent.futures.Executor, optional
        Where tasks run, such as Dask's ``client.get_executor()`` or a submitit executor. Its
        workers need ocb installed.
    cache : path, optional
        A folder that keeps finished runs, so that an interrupted or extended sweep does the rest
        alone. Runs are filed under a hash of their settings and code.
    seeds_per_task : int
        How many seeds of one problem and learner train together, as one task.

    Returns
    -------
    pandas.DataFrame
        One row per run: ``problem``, ``learner``, ``seed``, ``regret`` and ``value`` on the test
        states, and ``train_regret`` on the logged ones.

    Examples
    --------
    >>> learners = {"value-based": ocb.Learner(ocb.objectives.squared_error)}
    >>> runs = ocb.sweep({"linear": ocb.LinearGaussian}, learners, seeds=3)
    >>> list(runs.columns), len(runs)
    (['problem', 'learner', 'seed', 'regret', 'value', 'train_regret'], 3)
    """
    for name, labelled in (("problems", problems), ("learners", learners)):
        if not isinstance(labelled, Mapping) or not labelled:
            raise ValueError(f"{name} must be a non-empty dict by label, but is {labelled!r}")
    for label, learner in learners.items():
        require_learner(f"learners[{label!r}]", learner)
    require_integer("seeds_per_task", seeds_per_task)
    seeds = _seed_list(seeds, most=MAX_RUNS // (len(problems) * len(learners)))

    cells = {}
    for (problem, setting), (label, learner) in product(problems.items(), learners.items()):
        task = Task(setting if isinstance(setting, Setting) else Setting(setting), learner, measure)
        cells[problem, label] = Cell(task, cache)
    jobs = []
    for cell in cells.values():
        missing = [seed for seed in seeds if seed not in cell.scores]
        jobs += [(cell, missing[part]) for part in chunks(len(missing), seeds_per_task)]
    with progress(sum(len(chunk) for _, chunk in jobs), "Sweep") as advance:
        for (cell, chunk), scores in completed(jobs, executor):
            cell.add(dict(zip(chunk, scores, strict=True)))
            advance(len(chunk))
    return pd.DataFrame(
        {"problem": problem, "learner": label, "seed": seed, **cell.scores[seed]}
        for (problem, label), cell in cells.items()
        for seed in seeds
    )


def _seed_list(seeds: int | Iterable[int], most: int) -> list[int]:
    if not isinstance(seeds, Iterable):
        require_integer("seeds", seeds, 1, most)
        return list(range(seeds))
    listed = list(islice(seeds, most + 1))
    require_integer("the number of seeds", len(listed), 1, most)
    for seed in listed:
        require_integer("each of seeds", seed, low=0)
    if len(set(listed)) < len(listed):
        raise ValueError("seeds must not repeat")
    return [int(seed) for seed in listed]
