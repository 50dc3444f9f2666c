"""The folders that a variable names, such as TMPDIR. On another machine, a library's files are there instead."""

import os
from collections.abc import Mapping
from pathlib import Path

from agentrewind_cli.session.journal import PathChange

_DEFAULTS = {
    "TMPDIR": "/tmp",
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
}


def standard_place(path: Path, environ: Mapping[str, str]) -> tuple[str, int]:
    """The variable of the nearest such folder above the path, and the number of the path's parts below that folder."""
    variables = {_folder(name, environ): name for name in _DEFAULTS} | {_resolved("~"): ""}
    for depth, folder in enumerate(path.parents, 1):
        if folder in variables:
            return variables[folder], depth if variables[folder] else 0
    return "", 0


def places_today(change: PathChange, environ: Mapping[str, str]) -> list[str]:
    """Where the program may look for a path outside the project. Its code may name the folder, or read the variable."""
    path = Path(os.path.normpath(os.path.expanduser(change.path)))
    places = [_resolved(str(path.parent)) / path.name]
    if change.variable in _DEFAULTS and 0 < change.depth < len(path.parts):
        moved = _folder(change.variable, environ).joinpath(*path.parts[-change.depth :])
        places.append(_resolved(str(moved.parent)) / moved.name)
    return list(map(str, dict.fromkeys(places)))


def _folder(variable: str, environ: Mapping[str, str]) -> Path:
    return _resolved(environ.get(variable) or _DEFAULTS[variable])


def _resolved(folder: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(folder)))
