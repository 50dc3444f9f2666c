"""Keeps uv from the real environment and the real cache. It is a native program, so no shim can move its writes."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence

from agentrewind_cli.workspace.listing import is_below, is_environment, is_folder
from agentrewind_cli.workspace.scratch.blueprint import LINK_TO_REAL, PLAIN_FOLDER, Blueprint

_COMMAND = re.compile(r"(?<![\w.-])uvx?(\.exe)?(\s|$)")
_SHARED_DEPTH = {"archive": 0, "environments": 2, "flat": 2, "git": 2, "sdists": 2, "simple": 2, "wheels": 2}
"""The parts of the cache that hold downloads, and how far below each of them one entry lies.

uv cannot install from a link in the archive, so that part is linked whole. uv only ever adds entries there.
"""


class UvPlaces:
    def __init__(self, blueprint: Blueprint, root: str, command: Sequence[str], environ: Mapping[str, str]) -> None:
        self._blueprint = blueprint
        self.environments: list[str] = []
        """Those outside the project that uv may sync. It would point their editable installs at the copy."""
        self.cache = ""
        """The real cache, if the copy needs a twin of it."""
        projects = [folder for folder, names in blueprint.folders.items() if "uv.lock" in names]
        if not (projects or any(map(_COMMAND.search, command))):
            return
        names = [environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"]
        if any("--active" in word for word in command) and environ.get("VIRTUAL_ENV"):
            names.append(environ["VIRTUAL_ENV"])
        found = {os.path.realpath(os.path.join(folder, name)) for folder in projects or [root] for name in names}
        self.environments = sorted(path for path in found if is_environment(path) and not is_below(path, root))
        cache = os.path.realpath(os.path.join(root, environ.get("UV_CACHE_DIR") or _usual_cache(environ)))
        if os.path.isdir(cache) and not is_below(cache, root):
            self.cache = cache

    def add_cache(self) -> None:
        """The twin links to each download, so uv finds it with no network. What uv adds stays in the twin."""
        self._add(self.cache, None)

    def _add(self, folder: str, depth: int | None) -> None:
        if not is_folder(self._blueprint.get(folder)):
            self._blueprint.put(folder, PLAIN_FOLDER)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                below = _SHARED_DEPTH.get(entry.name.partition("-")[0]) if depth is None else depth - 1
                if below and entry.is_dir():
                    if is_environment(entry.path):  # It is a script's own, and uv would sync it.
                        continue
                    self._add(entry.path, below)
                elif below == 0 and self._blueprint.get(entry.path) is None:
                    self._blueprint.put(entry.path, LINK_TO_REAL)


def _usual_cache(environ: Mapping[str, str]) -> str:
    if os.name == "nt":
        return os.path.join(environ.get("LOCALAPPDATA", ""), "uv", "cache")
    home = environ.get("HOME") or os.path.expanduser("~")
    return os.path.join(environ.get("XDG_CACHE_HOME") or os.path.join(home, ".cache"), "uv")
