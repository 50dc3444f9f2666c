"""The user's own classes: which kinds can be recorded, and how a class is found again by its recorded name."""

import contextlib
import enum
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Literal

ClassKind = Literal["enum", "model", "dataclass", "namedtuple", "exception"]
VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"
"""This is pydantic's error. It cannot be rebuilt in the same way as other exceptions."""


def kind_of(cls: type) -> ClassKind | None:
    if issubclass(cls, BaseException):
        return "exception"
    if issubclass(cls, enum.Enum):
        return "enum"
    if hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_construct"):
        return "model"
    if hasattr(cls, "__dataclass_fields__"):
        return "dataclass"
    return "namedtuple" if issubclass(cls, tuple) and hasattr(cls, "_fields") else None


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def builtin_base(cls: type[BaseException]) -> type[BaseException]:
    """Returns the nearest built-in base class. It stores the arguments, whatever the subclass's constructor takes."""
    return next(base for base in cls.__mro__ if base.__module__ == "builtins" and issubclass(base, BaseException))


def find(name: str, may_import: Callable[[], bool]) -> type | None:
    """Finds only a class that `kind_of` knows, so that a session can never name an arbitrary callable."""
    module, _, qualname = name.partition(":")
    # A tool may import the module inside its body, which a replay does not run.
    if module not in sys.modules and "__main__" not in module and may_import():
        with contextlib.suppress(ImportError, ValueError, TypeError):
            import_module(module)
    found: object = sys.modules.get(module)
    for attribute in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(attribute)
    if not isinstance(found, type):
        found = _search(module, qualname)
    return found if found and kind_of(found) else None


def _search(module: str, qualname: str) -> type | None:
    """Finds a class that was defined inside a function, or that has moved to another module. The newest one wins."""
    seen: dict[int, type] = {}
    waiting: list[type] = [object]
    for cls in waiting:
        if id(cls) not in seen:
            seen[id(cls)] = cls
            waiting += type.__subclasses__(cls)
    namesakes = [cls for cls in seen.values() if cls.__qualname__ == qualname and kind_of(cls)]
    candidates = [cls for cls in namesakes if cls.__module__ == module] or namesakes
    return candidates[-1] if len({cls.__module__ for cls in candidates}) == 1 else None
