"""Lets a shim patch a module when the program imports it, so that a program which does not import it pays nothing."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Patch = Callable[[ModuleType], None]
    Preparations = Mapping[str, Callable[[], None]]


def patch_on_import(names: "Sequence[str]", patch: "Patch", before: "Preparations | None" = None) -> None:
    """`before` has functions to call just before other modules are imported. Calling this again does nothing."""
    if not any(getattr(finder, "patch", None) is patch for finder in sys.meta_path):
        for name in names:
            if name in sys.modules:
                patch(sys.modules[name])
        sys.meta_path.insert(0, _PatchingFinder(names, patch, before or {}))


class _PatchingFinder:
    """It finds nothing itself. It has a module patched once that has run."""

    def __init__(self, names: "Sequence[str]", patch: "Patch", before: "Preparations") -> None:
        self.patch = patch
        self._names = names
        self._before = before
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name in self._before:
            self._before[name]()
        if name not in self._names or name in self._finding:
            return None
        self._finding.add(name)  # Another hook of this sort would ask us in its turn.
        try:
            specs = (each.find_spec(name, path, target) for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec.loader, self.patch)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: "Any", patch: "Patch") -> None:
        self._loader = loader
        self._patch = patch

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)
