"""Sharing members among threads, which the kernel lets run side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from threading import Event

import torch

from ocb._util.threads import openmp

Advance = Callable[[int], None]


def run_in_threads(
    jobs: Sequence[Callable[[Advance], None]], n_threads: int, advance: Advance
) -> None:
    """Call each job with a function that reports its progress."""
    if n_threads <= 1:
        for job in jobs:
            job(advance)
        return
    stop = Event()

    def advance_unless_stopped(rows: int) -> None:
        if stop.is_set():
            raise CancelledError
        advance(rows)

    pool = ThreadPoolExecutor(n_threads, initializer=_keep_torch_to_this_thread)
    try:
        for future in as_completed([pool.submit(job, advance_unless_stopped) for job in jobs]):
            future.result()
    finally:  # Ctrl-C, or an error in one job, stops the others at their next report
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _keep_torch_to_this_thread() -> None:
    torch.get_num_threads()  # torch sets a new thread's limit on first use, which would undo ours
    openmp("torch").limit(limits=1)  # torch.set_num_threads would affect every thread
