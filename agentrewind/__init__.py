"""Record, replay, inspect and fork LLM-agent runs. See docs/reference/python.md.

Each name is imported when it is first used, so that importing this package costs next to nothing.
PYTEST_DONT_REWRITE, or pytest would warn a program that imports this package first.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentrewind._draws import checkpoint as checkpoint
    from agentrewind._draws import clock as clock
    from agentrewind._draws import env as env
    from agentrewind._draws import mode as mode
    from agentrewind._draws import note as note
    from agentrewind._draws import random as random
    from agentrewind._draws import uuid as uuid
    from agentrewind._errors import DriftError as DriftError
    from agentrewind._errors import GatewayError as GatewayError
    from agentrewind._errors import RewindError as RewindError
    from agentrewind._errors import SerializationError as SerializationError
    from agentrewind._errors import ToolError as ToolError
    from agentrewind._explore import ForkResult as ForkResult
    from agentrewind._explore import bisect as bisect
    from agentrewind._explore import compare as compare
    from agentrewind._explore import fork as fork
    from agentrewind._explore import promote as promote
    from agentrewind._explore import search as search
    from agentrewind._labels import headers as headers
    from agentrewind._labels import lane as lane
    from agentrewind._labels import site as site
    from agentrewind._runs import Run as Run
    from agentrewind._runs import record as record
    from agentrewind._runs import replay as replay
    from agentrewind._sessions import Session as Session
    from agentrewind._sessions import Step as Step
    from agentrewind._sessions import list_sessions as list_sessions
    from agentrewind._sessions import open_session as open_session
    from agentrewind._tools import tool as tool
    from agentrewind._values.forms import register_serializer as register_serializer
    from agentrewind._verify import verify as verify
    from agentrewind_cli import __version__ as __version__
else:
    _NAMES_BY_MODULE = {
        "agentrewind._draws": ("checkpoint", "clock", "env", "mode", "note", "random", "uuid"),
        "agentrewind._errors": ("DriftError", "GatewayError", "RewindError", "SerializationError", "ToolError"),
        "agentrewind._explore": ("ForkResult", "bisect", "compare", "fork", "promote", "search"),
        "agentrewind._labels": ("headers", "lane", "site"),
        "agentrewind._runs": ("Run", "record", "replay"),
        "agentrewind._sessions": ("Session", "Step", "list_sessions", "open_session"),
        "agentrewind._tools": ("tool",),
        "agentrewind._values.forms": ("register_serializer",),
        "agentrewind._verify": ("verify",),
        "agentrewind_cli": ("__version__",),
    }
    _MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
    __all__ = sorted(name for name in _MODULES if not name.startswith("_"))

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'agentrewind' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(_MODULES[name]), name)
        return value

    def __dir__():
        return list(_MODULES)
