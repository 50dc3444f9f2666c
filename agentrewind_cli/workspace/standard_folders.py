"""Finds where a library keeps its files today. That depends on variables such as TMPDIR, and on the project's name."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.session.journal import PathChange

XDG_FOLDERS = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
}
_DEFAULTS = {"TMPDIR": "/tmp", **XDG_FOLDERS}


def with_place(change: PathChange, path: Path, root: Path, environ: Mapping[str, str]) -> PathChange:
    """Adds what `places_today` needs to the change of a real path outside the project at `root`."""
    variables = {_folder(name, environ): name for name in _DEFAULTS} | {_resolved("~"): ""}
    folder = next((folder for folder in path.parents if folder in variables), None)
    if folder is None:
        return change
    below = path.relative_to(folder).parts
    if root.name in below:
        change = replace(change, project_depth=len(below) - below.index(root.name))
    return replace(change, variable=variables[folder], depth=len(below)) if variables[folder] else change


def places_today(change: PathChange, root: Path, environ: Mapping[str, str]) -> list[str]:
    """Where the program may look for the path. Its code may also name the recorded place, so that one counts too."""
    paths = [Path(os.path.normpath(os.path.expanduser(change.path)))]
    parts = paths[0].parts
    if change.variable in _DEFAULTS and 0 < change.depth < len(parts):
        paths.append(_folder(change.variable, environ).joinpath(*parts[-change.depth :]))
    for path in list(paths):
        if 0 < (at := len(path.parts) - change.project_depth) < len(path.parts):
            paths.append(Path(*path.parts[:at], root.name, *path.parts[at + 1 :]))
    return list(dict.fromkeys(str(_resolved(str(path.parent)) / path.name) for path in paths))


def _folder(variable: str, environ: Mapping[str, str]) -> Path:
    return _resolved(environ.get(variable) or _DEFAULTS[variable])


def _resolved(folder: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(folder)))
