"""Federated learning that keeps to a carbon budget."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lowtide.errors import LowtideError
    from lowtide.notebook import simulate
    from lowtide.results import Results
    from lowtide.site import Site
    from lowtide.task import Metric, Task

__all__ = ["LowtideError", "Metric", "Results", "Site", "Task", "simulate"]

_HOMES = dict(zip(__all__, ["errors", "task", "results", "site", "task", "notebook"], strict=True))


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `lowtide --help` does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'lowtide' has no attribute {name!r}")
    return getattr(import_module(f"lowtide.{_HOMES[name]}"), name)
