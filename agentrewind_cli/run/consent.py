"""Finds what a re-run would do that its isolation does not prevent, so that the user can be asked first."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from agentrewind_cli.config.file import Isolation
from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.run.isolating import choose_isolation, roots_for
from agentrewind_cli.run.unwrapped import names_of, unwrapped_calls
from agentrewind_cli.session.events import ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.workspace.listing import is_below
from agentrewind_cli.workspace.roots import root_above

if TYPE_CHECKING:
    from agentrewind_cli.analysis.effects.effect import Effect
    from agentrewind_cli.analysis.effects.words import Word

_PUSH = lazy_pattern(r"(?:^|[\s;&|(])git(?: +-[cC] +\S+)* +push\b")


class Risks(Struct):
    names: list[str] = []
    """The tools that will run again in the real folder."""
    destructive: list[ToolCall] = []
    """The calls that will destroy or overwrite something real."""


def risks_of(
    session: Session, command: Sequence[str], asked: Isolation | None, *, trust: bool, is_remote: bool
) -> Risks:
    """Raises if a stranger's answers would drive the user's tools with no sandbox around them."""
    has_folder = isinstance(session, StoredSession) and not (command or session.meta.foreign)
    folder = session.folder if isinstance(session, StoredSession) and has_folder else Path.cwd()
    level = (asked or "copy") if is_remote else choose_isolation(asked, folder)  # A worker may have no sandbox.
    if level == "sandbox" or not (calls := unwrapped_calls(session)):
        return Risks()
    if session.meta.foreign and command and not trust:
        problem = (
            f"{session.id} came from elsewhere, and its answers would run your tools without a sandbox: "
            f"{', '.join(names_of(calls))}."
        )
        raise RewindError(problem, "Pass --trust to allow that.")
    effects = [(call, _changing_effects(call)) for call in calls]
    if level == "none":
        return Risks(names_of(calls), [call for call, its_effects in effects if _destroys(its_effects)])
    copied = _Copied(session, folder)
    reaching_out = (call for call, its_effects in effects if _pushes(call) or not all(map(copied.holds, its_effects)))
    return Risks([], list(reaching_out))


def _changing_effects(call: ToolCall) -> "list[Effect]":
    if call.category not in ("bash", "edit", "write"):
        return []
    from agentrewind_cli.analysis.effects.calls import effects_of
    from agentrewind_cli.analysis.effects.hints import harmful

    effects = effects_of(call)
    return harmful(effects) + [effect for effect in effects if effect.kind == "append" and effect.path.known]


def _destroys(effects: "list[Effect]") -> bool:
    return any(effect.kind != "append" for effect in effects)


def _pushes(call: ToolCall) -> bool:
    """A remote may be a folder, or be reached through ssh. The guard sees neither."""
    return _PUSH.search(call.command or "") is not None


class _Copied:
    """The part of the file system that a scratch copy stands in for."""

    def __init__(self, session: Session, folder: Path) -> None:
        meta = session.meta
        self._folder = folder.resolve()
        self._root = next(iter(roots_for(session, folder)), self._folder)
        recorded = Path(meta.project or self._folder)
        self._recorded_root = (meta.workspace and root_above(meta.workspace, recorded)) or recorded

    def holds(self, effect: "Effect") -> bool:
        if effect.kind == "other":
            return effect.label.startswith("git ") and "push" not in effect.label and self._has(effect.path)
        return self._has(effect.path) and (effect.kind != "move" or self._has(effect.source))

    def _has(self, word: "Word") -> bool:
        if word.text.startswith(("~", "$", "`")):
            return False
        path = self._folder / word.text
        if os.path.isabs(word.text):
            # The program is served the copy's path only in place of these. A link to them leads to the real project.
            roots = (self._recorded_root, self._root)
            if (named := next((root for root in roots if is_below(word.text, str(root))), None)) is None:
                return False
            path = self._root / path.relative_to(named)
        return Path(os.path.realpath(path)).is_relative_to(self._root)
