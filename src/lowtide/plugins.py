"""Finds tasks, screens, selectors and aggregators by name or import string, and hands them their options."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from lowtide.errors import LowtideError, blame, is_users, suggest
from lowtide.validation import explain


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_lowtide_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise LowtideError(f"There is no file {path}. Paths start at the run file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def find(name: str, *, key: str, builtin: Mapping[str, str], base: Path) -> Any:
    """What the run file's `key` names: one of `builtin`, "file.py:attribute" or "module:attribute"."""
    location, _, attribute = builtin.get(name.lower(), name).rpartition(":")
    if not location:
        raise LowtideError(
            f"{key}: {name!r} is not built in. {suggest(name, builtin)} "
            'Name your own as "file.py:attribute" or "module:attribute".'
        )
    file = base / location if location.endswith(".py") else None
    if name.lower() not in builtin and (folder := str(file.parent if file else base)) not in sys.path:
        # As for a script, the modules beside the user's code can be imported.
        sys.path.insert(0, folder)
    with blame(f"Importing {location}"):
        module = _import_file(file) if file else importlib.import_module(location)
    if not hasattr(module, attribute):
        public = (name for name in vars(module) if not name.startswith("_"))
        raise LowtideError(f"{key}: {location} has no {attribute!r}. {suggest(attribute, public)}")
    return getattr(module, attribute)


def forget(name: str, base: Path) -> None:
    """Have the module that `name` is in, and the user's own under `base`, read again when next imported."""
    for key, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        own = file.endswith(".py") and is_users(file) and Path(file).is_relative_to(base)
        if key == name.rpartition(":")[0] or (own and not key.startswith(("lowtide", "__"))):
            del sys.modules[key]
    importlib.invalidate_caches()


def call(
    factory: Callable[..., Any], options: Mapping[str, Any], *, section: str, own_keys: Iterable[str]
) -> Any:
    """Call `factory` with a section's options, checked against its parameters and their annotations."""
    with blame(f"Reading the options of [{section}]"):
        parameters = inspect.signature(factory, eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        p.name: (Any if p.annotation is p.empty else p.annotation, ... if p.default is p.empty else p.default)
        for p in parameters
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }
    unknown = [key for key in options if key not in fields]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in parameters):
        raise LowtideError(f"Unknown key {section}.{unknown[0]}. {suggest(unknown[0], [*fields, *own_keys])}")
    config = ConfigDict(extra="allow", arbitrary_types_allowed=True, protected_namespaces=())
    model: type[BaseModel] = create_model("Options", __config__=config, **fields)
    try:
        checked = model.model_validate(options)
    except ValidationError as error:
        raise LowtideError(explain(error, section)) from None
    with blame(f"Setting up [{section}]"):
        return factory(**{key: value for key, value in checked if key in options})
