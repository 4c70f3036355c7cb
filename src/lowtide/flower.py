"""Recognises a Flower client in what `task.entry` names, and builds it for a site."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Literal

from lowtide import plugins
from lowtide.errors import LowtideError, blame
from lowtide.site import Site


def _kinds(found: object) -> set[str]:
    """The names of its Flower classes. Importing Flower is left to the user's file."""
    kind = found if isinstance(found, type) else type(found)
    return {base.__name__ for base in kind.__mro__ if base.__module__.startswith("flwr.")}


def _parameter(found: object) -> Literal["context", "text", "number"] | None:
    """What a client_fn takes, if that is what it is."""
    given = (
        inspect.signature(found).parameters.values()
        if inspect.isfunction(found) or isinstance(found, partial)
        else []
    )
    match [parameter for parameter in given if parameter.default is parameter.empty]:
        case [one] if one.name in ("context", "ctx") or "Context" in str(one.annotation):
            return "context"
        case [one] if one.name in ("cid", "partition_id"):
            return "text" if one.name == "cid" or one.annotation in (str, "str") else "number"
    return None


class _NodeConfig(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise LowtideError(
            f"The Flower client asks for {key!r}. Give this site's, with --set task.{key}=VALUE."
        )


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
        if (parameter := _parameter(self.source)) is None:
            return self.source
        # A real site has no number. If all were 0, all would train on the same partition.
        numbered = {"partition-id": site.index, "num-partitions": site.count} if site.made_up else {}
        node = _NodeConfig({**numbered, "site": site.name, **self.options})
        if parameter != "context":
            return self.source({"text": str, "number": int}[parameter](node["partition-id"]))
        common = import_module("flwr.common")
        return self.source(common.Context(0, site.index, node, common.RecordDict(), dict(self.options)))
