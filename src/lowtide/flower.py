"""Recognises a Flower client in what `task.entry` names, and builds it for a site."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from lowtide import plugins
from lowtide.errors import LowtideError, blame
from lowtide.site import Site


def _kinds(found: object) -> set[str]:
    """The names of its Flower classes. Importing Flower is left to the user's file."""
    kind = found if isinstance(found, type) else type(found)
    return {base.__name__ for base in kind.__mro__ if base.__module__.startswith("flwr.")}


def _parameter(found: object) -> str | None:
    names = list(inspect.signature(found).parameters) if inspect.isfunction(found) else []
    return names[0] if names in (["context"], ["cid"]) else None


def is_flower(found: object) -> bool:
    return bool(_kinds(found) or ("flwr" in sys.modules and _parameter(found)))


@dataclass(frozen=True)
class FlowerTask:
    source: Any  # a NumPyClient, its class, or a client_fn
    options: Mapping[str, Any]

    def client(self, site: Site) -> Any:
        with blame("Building the Flower client"):
            made = self._made(site)
        if "NumPyClient" not in _kinds(client := getattr(made, "numpy_client", made)):
            raise LowtideError(
                f"task.entry gives a {type(made).__name__}. Of Flower's, name a NumPyClient, its class, "
                "or the client_fn that makes one."
            )
        return client

    def _made(self, site: Site) -> Any:
        if isinstance(self.source, type):
            return plugins.call(self.source, self.options, section="task", own_keys=["entry"])
        if (parameter := _parameter(self.source)) == "cid":
            return self.source(str(site.index))
        if parameter is None:
            return self.source
        common = import_module("flwr.common")
        node = {"partition-id": site.index, "num-partitions": site.count, "site": site.name, **self.options}
        return self.source(common.Context(0, site.index, node, common.RecordDict(), dict(self.options)))
