#!/usr/bin/env python3
"""Runs a command in this checkout's own environment, which it sets up first if need be.

python3 dev.py agentrewind demo
python3 dev.py pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(requirement: str) -> None:
    """Does nothing if it was installed from these very files before."""
    inputs = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(inputs + f'{ROOT}{requirement}'.encode()).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing {requirement} into {ENVIRONMENT} ...", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.run([*pip, "--constraint", "constraints.txt", "--editable", requirement], cwd=ROOT).returncode:
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def main(command: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("agentrewind needs Python 3.11 or later.")
    if not command:
        sys.exit(__doc__)
    install("." if command[0] in ("agentrewind", "arw") else ".[dev]")
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    if os.name == "nt":
        return subprocess.run(command, shell=True).returncode
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
