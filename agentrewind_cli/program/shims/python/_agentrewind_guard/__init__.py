"""Puts the gateway beneath the program's sockets. run/proxy_variables.py describes the variable.

It runs in the program's interpreter, without agentrewind. Every process pays for this file alone. The others are
imported when the program imports `socket`.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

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


def install(patch_on_import: "Callable[..., None]") -> None:
    configure(os.environ.get("AGENTREWIND_GUARD", ""))
    if GuardSetting.is_sealed and os.name == "posix":
        # Only Python reads this spelling, and the last one wins. So its clients reach loopback by the guarded sockets,
        # and a closed port gives the usual error, while a child such as curl still uses the proxy.
        os.environ.pop("NO_proxy", None)
        os.environ["NO_proxy"] = "127.0.0.1,localhost,::1,0.0.0.0"  # noqa: SIM112
    hook_sockets(patch_on_import)


def hook_sockets(patch_on_import: "Callable[..., None]") -> None:
    patch_on_import(_PATCHED_ON_IMPORT, _patch)


def _patch(module: "ModuleType") -> None:
    from .patches import patch_socket, patch_uvloop

    if hasattr(module, "create_connection"):  # The program may have a module of its own with this name.
        patch_socket(module)
    elif hasattr(module, "Loop"):
        patch_uvloop(module.Loop)
