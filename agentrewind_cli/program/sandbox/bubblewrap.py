"""The options of bubblewrap that every sandbox has. The probe tries the same ones."""

import os
import sys

READ_ONLY_ROOT = ["--ro-bind", "/", "/"]

_CAP_SYS_ADMIN = 1 << 21
_ROOT_KEEPS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID", "SETFCAP", "NET_BIND_SERVICE")
"""With these, root can still use other users' files and start servers. It cannot change a mount."""


def find_bubblewrap() -> str | None:
    paths = (os.path.join(folder, "bwrap") for folder in os.get_exec_path() if os.path.isabs(folder))
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def namespace_options() -> list[str]:
    options = ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent"]
    options += ["--cap-drop", "ALL"]
    if not _may_mount():  # In a user namespace, root would lose its access to the files of other users.
        options.append("--unshare-user")
    if _is_root():
        options += [word for name in _ROOT_KEEPS for word in ("--cap-add", f"CAP_{name}")]
    return options


def system_mounts() -> list[str]:
    options = ["--dev", "/dev", "--proc", "/proc"]
    if _is_root():  # Root needs no capability to change the kernel's settings.
        options += ["--ro-bind", "/proc/sys", "/proc/sys"]
    return options


def overlay(folder: str) -> list[str]:
    return ["--overlay-src", folder, "--tmp-overlay", folder]


def own_environment() -> dict[str, str]:
    """The program can read the variables of the sandbox's first process, so that process gets no key."""
    return {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}


def _is_root() -> bool:
    return sys.platform == "linux" and os.getuid() == 0


def _may_mount() -> bool:
    if not _is_root():
        return False
    with open("/proc/self/status", "rb") as status:
        return any(int(line.split()[1], 16) & _CAP_SYS_ADMIN for line in status if line.startswith(b"CapEff:"))
