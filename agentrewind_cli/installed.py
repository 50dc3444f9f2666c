"""Lists the plugins that are installed, without importlib.metadata while only the built-in ones are.

Importing that module takes a tenth of a short run's whole overhead.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module

from agentrewind_cli.engine.registry import GROUP, OWN_DISTRIBUTION, Registry

_OWN_FOLDER = "agentrewind_cli-"

EntryPoint = tuple[str, str, Callable[[], object]]
"""A plugin's name, its distribution, and the way to import it."""


def plugin_points() -> list[EntryPoint]:
    if own := _only_own():
        return [(name, OWN_DISTRIBUTION, partial(import_module, module)) for name, module in own.items()]
    from importlib.metadata import entry_points

    return [(point.name, point.dist.name if point.dist else "", point.load) for point in entry_points(group=GROUP)]


def _only_own() -> dict[str, str]:
    """Nothing if there may be others."""
    if sum(hasattr(finder, "find_distributions") for finder in sys.meta_path) > 1:
        return {}
    own: dict[str, str] = {}
    try:
        for folder, text in _declarations():
            if f"[{GROUP}]" in text:
                if not folder.startswith(_OWN_FOLDER):
                    return {}
                own = own or dict(re.findall(r"(\w+) = (\S+)", text.partition(f"[{GROUP}]")[2].partition("[")[0]))
    except (OSError, ValueError):  # Such as a zip file on the path.
        return {}
    return own


def _declarations() -> Iterator[tuple[str, str]]:
    for entry in (entry or "." for entry in sys.path if os.path.exists(entry or ".")):
        for folder in os.listdir(entry):
            path = f"{entry}/{folder}/entry_points.txt"
            if folder.lower().endswith(("dist-info", "egg-info")) and os.path.isfile(path):
                with open(path, encoding="utf-8") as file:
                    yield folder, file.read()


@cache
def installed() -> Registry:
    """The registry of every installed plugin."""
    registry = Registry()
    for point in plugin_points():
        registry.load(*point)
    return registry
