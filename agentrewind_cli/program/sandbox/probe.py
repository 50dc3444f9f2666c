"""Finds out whether this machine can run a sandbox, by running one."""

import contextlib
import os
import subprocess
import sys
import threading
from functools import cache

from agentrewind_cli.program.sandbox import bubblewrap

_TIME_LIMIT_S = 10
_NOT_INSTALLED = "bubblewrap is not installed. Install it with `sudo apt install bubblewrap`, or your system's own way"
_APPARMOR_SETTING = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_APPARMOR = (
    "AppArmor does not let bubblewrap use namespaces. Load a profile for bwrap, or run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
)
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")
_CONTAINER = (
    "this container does not let bubblewrap use namespaces. Start it with `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
)
_REFUSALS = ("permission", "not permitted")


def why_no_sandbox() -> str:
    """Returns the reason why no sandbox can run here, without a full stop, or nothing if one can."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    if (path := bubblewrap.find_bubblewrap()) is None:
        return _NOT_INSTALLED
    complaint = "" if has_overlays() else _complaint(path, with_overlay=False)
    return _explained(complaint) if complaint else ""


def has_overlays() -> bool:
    """Whether the sandbox can show a real folder so that writes to it work, and then vanish."""
    path = bubblewrap.find_bubblewrap() if sys.platform == "linux" else None
    return path is not None and not _complaint(path, with_overlay=True)


def last_words(stderr: bytes, status: int) -> str:
    lines = stderr.decode(errors="replace").strip().splitlines()
    return lines[-1].rstrip(".") if lines else f"bwrap exited with {status}"


@cache
def _complaint(path: str, *, with_overlay: bool) -> str:
    command = [path, *bubblewrap.namespace_options(), *bubblewrap.READ_ONLY_ROOT, *bubblewrap.system_mounts()]
    if with_overlay:
        command += bubblewrap.overlay(os.path.dirname(os.path.realpath(__file__)))
    try:
        return _run([*command, "--chdir", "/", "--", "/bin/sh", "-c", ":"])
    except OSError as error:
        return f"{path}: {error.strerror}"


def _run(command: list[str]) -> str:
    nowhere, environ = subprocess.DEVNULL, bubblewrap.own_environment()
    with subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=subprocess.PIPE, env=environ) as process:
        assert process.stderr
        # `wait` with a time limit would poll, and so add its pauses to every re-run.
        timer = threading.Timer(_TIME_LIMIT_S, process.kill)
        timer.daemon = True
        timer.start()
        status = process.wait()
        timer.cancel()
        if not status:
            return ""
        if status < 0:
            return f"bwrap did not finish in {_TIME_LIMIT_S} seconds"
        if sys.platform == "linux":  # A process that it left behind may still hold the pipe.
            os.set_blocking(process.stderr.fileno(), False)
        return last_words(process.stderr.read() or b"", status)


def _explained(complaint: str) -> str:
    if any(word in complaint.lower() for word in _REFUSALS):
        if any(map(os.path.exists, _CONTAINER_MARKS)):
            return _CONTAINER
        with contextlib.suppress(OSError), open(_APPARMOR_SETTING, "rb") as setting:
            if setting.read().strip() == b"1":
                return _APPARMOR
    return f"bubblewrap does not work here ({complaint})"
