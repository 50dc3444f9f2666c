"""Puts the gateway beneath the program's sockets. run/proxy_variables.py describes the variable.

It runs in the program's interpreter, without agentrewind. Every process pays for this file alone. The others are
imported when the program imports `socket`.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_PATCHED_ON_IMPORT = ("socket", "uvloop")


class GuardSetting:
    """It is off while `proxy` is empty."""

    proxy = intercepted = watched = ""
    is_sealed = False
    has_gateway = False
    """Whether the run's gateway is in this process."""


def configure(variable: str, *, has_gateway: bool = False) -> None:
    proxy, intercepted, watched, sealed, *_ = [*variable.split(" "), "", "", ""]
    GuardSetting.intercepted, GuardSetting.watched, GuardSetting.is_sealed = intercepted, watched, bool(sealed)
    GuardSetting.proxy, GuardSetting.has_gateway = proxy, has_gateway


def install() -> None:
    configure(os.environ.get("AGENTREWIND_GUARD", ""))
    if GuardSetting.is_sealed and os.name == "posix":
        # Only Python reads this spelling, and the last one wins. So its clients reach loopback by the guarded sockets,
        # and a closed port gives the usual error, while a child such as curl still uses the proxy.
        os.environ.pop("NO_proxy", None)
        os.environ["NO_proxy"] = "127.0.0.1,localhost,::1,0.0.0.0"  # noqa: SIM112
    hook_sockets()


def hook_sockets() -> None:
    if not any(isinstance(finder, _GuardFinder) for finder in sys.meta_path):
        for name in _PATCHED_ON_IMPORT:
            if name in sys.modules:
                _patch(sys.modules[name])
        sys.meta_path.insert(0, _GuardFinder())


def _patch(module: "ModuleType") -> None:
    from .patches import patch_socket, patch_uvloop

    if hasattr(module, "create_connection"):  # The program may have a module of its own with this name.
        patch_socket(module)
    elif hasattr(module, "Loop"):
        patch_uvloop(module.Loop)


class _GuardFinder:
    """Finds nothing itself; it has a module patched once that has run."""

    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in _PATCHED_ON_IMPORT or name in self._finding:
            return None
        self._finding.add(name)  # Another hook of this sort would ask us in its turn.
        try:
            specs = (each.find_spec(name, path, target) for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _GuardLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _GuardLoader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _patch(module)
