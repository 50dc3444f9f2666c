"""Finds the installed plugins through the `agentrewind` entry-point group.

importlib.metadata takes a tenth of a short run's overhead, so it is imported only if there may be other plugins
than the built-in ones.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module

from agentrewind_cli.engine.registry import GROUP, OWN_DISTRIBUTION, Registry

EntryPoint = tuple[str, str, Callable[[], object]]
"""A plugin's name, its distribution, and a function that imports it."""


@cache
def installed() -> Registry:
    """Returns the registry of every installed plugin."""
    registry = Registry(lambda message: print(f"agentrewind: {message}", file=sys.stderr))
    for point in plugin_points():
        registry.load(*point)
    return registry


def plugin_points() -> list[EntryPoint]:
    declared: dict[str, str] = {}
    for distribution, section in _declarations():
        declared.setdefault(distribution, section)
    found: dict[str, list[EntryPoint]] = {}
    if own := re.findall(r"(\w+) = (\S+)", declared.get(OWN_DISTRIBUTION, "")):
        found[OWN_DISTRIBUTION] = [(name, OWN_DISTRIBUTION, partial(import_module, module)) for name, module in own]
    has_other_finders = sum(hasattr(finder, "find_distributions") for finder in sys.meta_path) > 1
    has_archives = any(os.path.isfile(entry) or str(entry).endswith(".egg") for entry in sys.path)
    if not found or len(declared) > 1 or has_other_finders or has_archives:
        for distribution, points in _readable_distributions():
            found.setdefault(distribution, points)
    damaged: list[EntryPoint] = [(name, name, _refuse_damaged) for name in declared if name not in found]
    return [point for points in found.values() for point in points] + damaged


def _declarations() -> Iterator[tuple[str, str]]:
    """Yields each distribution in a folder on the path that declares plugins, and the text that declares them."""
    for entry in sys.path:
        with suppress(OSError, ValueError):
            for folder in os.listdir(entry or "."):
                if folder.lower().endswith((".dist-info", ".egg-info")):
                    with suppress(OSError), open(os.path.join(entry, folder, "entry_points.txt"), "rb") as file:
                        text = file.read().decode("utf-8", "replace")
                        if f"[{GROUP}]" in text and (section := re.search(rf"(?m)^\s*\[{GROUP}](\s*\w[^[]*)", text)):
                            yield _normalised(os.path.splitext(folder)[0].partition("-")[0]), section[1]


def _readable_distributions() -> Iterator[tuple[str, list[EntryPoint]]]:
    """Each one is read alone, because importlib's `entry_points` fails if any package has damaged metadata."""
    from importlib.metadata import distributions

    with suppress(Exception):
        for distribution in distributions():
            with suppress(Exception):
                if points := distribution.entry_points.select(group=GROUP):
                    name = distribution.name
                    yield _normalised(name), [(point.name, name, point.load) for point in points]


def _normalised(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def _refuse_damaged() -> object:
    raise ValueError("its package's metadata is damaged, so install the package again")
