import json
import os
import subprocess
import sys
from pathlib import Path

from support.cli import EXECUTABLE
from support.fixtures.isolation import AS_USER

DRIVER = Path(__file__).with_name("sandbox_driver.py")


def sandboxed(cli, script, *, shared=(), stand_ins=(), env=None, before=(), **view):
    """Returns the words that a shell script prints in a sandbox. The script stops at the first command that fails."""
    for name in view.keys() & {"copies", "earlier"}:
        view[name] = {str(path): source for path, source in view[name].items()}
    orders = {"script": f"set -e\n{script}", "view": view, "shared": shared, "stand_ins": stand_ins}
    user = [] if cli.executable == EXECUTABLE else AS_USER
    command = [*before, *user, sys.executable, "-P", DRIVER, json.dumps(orders, default=str)]
    environ = {name: str(value) for name, value in (os.environ | cli.env | (env or {})).items()}
    result = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.split()
