"""The list prices that ship with genai-prices.

Importing that package takes 0.2 s, most of it for pydantic and an HTTP client, which serve only its online updates.
So its table is read through a private copy of its modules, which does without them and which no other code sees.
"""

import builtins
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot

_PACKAGE = "genai_prices"
_COPY = "_agentrewind_prices"


@cache
def price_table() -> "DataSnapshot":
    try:
        table: DataSnapshot = _private("data_snapshot").get_snapshot()
    except Exception:  # A later release may be arranged otherwise.
        table = import_module(f"{_PACKAGE}.data_snapshot").get_snapshot()
    return table


def price_folders() -> list[str]:
    spec = find_spec(_PACKAGE)
    return list(spec.submodule_search_locations or ()) if spec else []


class _Unused:
    """Stands for pydantic, and for whatever is made with it."""

    def __getattr__(self, name: str) -> "_Unused":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: object, **kwargs: object) -> "_Unused":
        return self


@cache
def _private(name: str) -> ModuleType:
    spec = PathFinder.find_spec(f"{_COPY}.{name}", price_folders())
    if spec is None or spec.loader is None:
        raise ImportError(name)
    module = sys.modules[spec.name] = module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(module)
    return module


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> object:
    if name == "pydantic":
        return _Unused()
    if not level and name.partition(".")[0] != _PACKAGE:
        return __import__(name, globals, locals, fromlist)
    if inner := name.removeprefix(_PACKAGE).lstrip("."):
        return _private(inner)
    package = ModuleType(_COPY)
    vars(package).update({module: _private(module) for module in fromlist})
    return package
