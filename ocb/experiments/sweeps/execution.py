"""Running tasks in this process or on an executor."""

import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor

import cloudpickle
import torch

from ocb.experiments.sweeps.cache import Cell, code_hash
from ocb.experiments.sweeps.task import Scores, Task

_LONGEST_PAUSE = 30

Job = tuple[Cell, list[int]]


def completed(jobs: list[Job], executor: Executor | None) -> Iterator[tuple[Job, list[Scores]]]:
    """Yield each job with its scores as it finishes. A failure is raised after the rest are in."""
    if executor is None:
        yield from ((job, job[0].task.run(job[1])) for job in jobs)
        return
    pending, failures = {}, []
    try:
        for cell, seeds in jobs:
            # Plain pickle, which process pools use, cannot send lambdas or a notebook's functions.
            future = executor.submit(_run_pickled, cloudpickle.dumps(cell.task), seeds, cell.code)
            pending[future] = (cell, seeds)
        started = time.monotonic()
        while pending:
            # submitit's jobs must be polled, and each poll touches a shared file system.
            time.sleep(min(_LONGEST_PAUSE, max(0.02, (time.monotonic() - started) / 10)))
            for future in [future for future in pending if future.done()]:
                job = pending.pop(future)
                try:
                    scores = future.result()
                except Exception as error:
                    failures.append(error)
                else:
                    yield job, scores
    finally:
        for future in pending:
            future.cancel()
    if failures:
        raise failures[0]


def _run_pickled(pickled: bytes, seeds: Sequence[int], code: str | None) -> list[Scores]:
    if multiprocessing.parent_process() and multiprocessing.get_start_method() == "fork":
        torch.set_num_threads(1)  # or it waits for ever on threads that the fork left behind
    task: Task = cloudpickle.loads(pickled)
    if code and code != code_hash(task):
        raise ValueError(
            "a worker has other code or settings than this process, so its results cannot be "
            "cached. If you edited a module or upgraded ocb, restart the workers and this process"
        )
    return task.run(seeds)
