"""Third-party programs for the slow tests, installed once into an ignored folder of the checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("AGENTREWIND_TEST_INSTALLS") or ROOT / ".venv-installs")
PYENV = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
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


def with_extras():
    """The folder of programs in an environment that holds this checkout with every extra."""
    return python_with("--constraint", ROOT / "constraints.txt", "--editable", f"{ROOT}[all]").parent


def interpreter(version):
    """That version of Python: this one, pyenv's or conda-forge's."""
    if sys.version.startswith(f"{version}."):
        return Path(sys.executable)
    return next(PYENV.glob(f"versions/{version}.*/bin/python"), None) or _from_conda("python", f"python={version}")


def program(name):
    """The one on the PATH, else conda-forge's."""
    return Path(shutil.which(name) or _from_conda(name, name))


def _from_conda(name, package):
    if not shutil.which("micromamba"):
        pytest.skip(f"neither {name} nor micromamba is installed")

    def install(folder):
        _run("micromamba", "create", "--quiet", "--yes", "--prefix", folder / "env", "-c", "conda-forge", package)

    return _once(("conda", package), install) / "env" / "bin" / name


def slow_but(cases, *quick):
    """Parameters of which the default suite runs only those named."""
    return [pytest.param(case, marks=[] if case in quick else [pytest.mark.slow]) for case in cases]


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
