"""Third-party programs for the slow tests, installed once into an ignored folder of the checkout."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("AGENTREWIND_TEST_INSTALLS") or Path(__file__).parents[2] / ".venv-installs")
INSTALLER_ENV = dict(os.environ)
"""Taken before the tests scrub it: package managers need the machine's registry settings. The product never gets it."""


def node_packages(*packages):
    """A node_modules folder that holds them."""

    def install(folder):
        _run("npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "--no-package-lock", *packages)

    return _once(("node", *packages), install) / "node_modules"


def python_with(*requirements):
    """The interpreter of an environment that holds them, and not agentrewind unless they name it."""

    def install(folder):
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", *requirements)

    return _once(("python", *requirements), install) / "bin" / "python"


def _once(key, install):
    folder = CACHE / f"{key[0]}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            install(folder)
            (folder / "done").touch()
    return folder


def _run(*command):
    subprocess.run(list(map(str, command)), env=INSTALLER_ENV, check=True)
