"""Training networks on an objective. The plain loop in ``loop.py`` defines what that means."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submodules=["loop"], submod_attrs={"checkpoint": ["adopt_checkpoint"]}
)
