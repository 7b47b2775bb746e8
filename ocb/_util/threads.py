"""Limiting OpenMP's threads, which affects the calling thread alone."""

from functools import cache
from importlib import import_module

from threadpoolctl import ThreadpoolController


@cache
def openmp(module: str) -> ThreadpoolController:
    """Return what limits the threads of a module, which has to be loaded to be found."""
    import_module(module)
    return ThreadpoolController().select(user_api="openmp")
