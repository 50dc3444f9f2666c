"""A sentence or two on how to undo one tool call."""

import re
from dataclasses import dataclass
from itertools import groupby

from agentrewind_cli.analysis.effects.calls import effects_of, may_destroy
from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.texts import is_partial, results
from agentrewind_cli.analysis.effects.words import Word, inside
from agentrewind_cli.analysis.tool_kinds import classified
from agentrewind_cli.session.events import ToolCall

_HARMLESS = ("read", "look", "mkdir", "chmod", "differs", "stage", "append", "unknown")
_VERBS = {
    "remove": "Removed",
    "write": "Overwrote",
    "copy": "Overwrote",
    "edit": "Edited",
    "clean": "Removed untracked files in",
    "discard": "Discarded uncommitted changes in",
}
_MAX_NAMES = 20
_NEVER_TRACKED = re.compile(r"(?:.*/)?\.git(?:/.*)?|(?:/private|/var)?/tmp/[^/]+\.\w+|/dev/.*")
_UNLESS_SEEN = ", unless `agentrewind rollback` finds its content in an earlier step"


@dataclass(frozen=True)
class Hint:
    text: str
    """Commands in it stand between backticks and are quoted for a POSIX shell."""
    restorable: bool
    """Whether the log holds all that is needed to undo the call."""
    labels: tuple[str, ...]
    """What it did, such as `rm`, `git reset --hard`, `>`, `edit` or `create`."""


def hint_for(call: ToolCall) -> Hint | None:
    """The hint for a call without its earlier steps. None unless it changed, overwrote or destroyed something."""
    call = classified(call)
    if not call.changes and not (call.command and may_destroy(call.command)):
        return None
    return hint_from(call, effects_of(call), _UNLESS_SEEN)


def hint_from(call: ToolCall, effects: list[Effect], proviso: str = "") -> Hint | None:
    """The hint for these effects of a call. `proviso` is added after "cannot be restored"."""
    effects = harmful(effects)
    if not effects:
        return None
    groups = groupby(reversed(effects), key=_likeness)
    sentences = dict.fromkeys(_advice(list(group), proviso) for _, group in groups)
    doubt = [] if call.outcome == "ok" and call.error is None else ["The call may not have run to its end."]
    doubt += ["These paths may be a container's, not this machine's."] if call.extra.get("remote") else []
    labels = tuple(dict.fromkeys(effect.label for effect in effects))
    return Hint(" ".join([*doubt, *sentences]), all(map(_is_restorable, effects)), labels)


def harmful(effects: list[Effect]) -> list[Effect]:
    return [effect for effect in effects if effect.kind not in _HARMLESS and not effect.guessed]


def _likeness(effect: Effect) -> object:
    """A key that is equal for effects which can share one sentence."""
    if effect.kind == "move" or effect.advice:
        return effect
    return effect.kind, effect.label, effect.path.known, _is_restorable(effect), _may_be_tracked(effect)


def _is_restorable(effect: Effect) -> bool:
    if not effect.path.exact:
        return False
    if effect.kind == "move":
        return effect.source.exact
    has_text = effect.before is not None or effect.backup is not None
    if effect.keeps_content and effect.seen_at is not None and not is_partial(effect):
        return bool(results(effect, effect.before or ""))  # Only a result shows that the old text is up to date.
    return effect.kind == "create" or effect.fresh or has_text or bool(effect.diff or effect.edits)


def _may_be_tracked(effect: Effect) -> bool:
    return not _NEVER_TRACKED.fullmatch(effect.path.text)


def _advice(group: list[Effect], proviso: str) -> str:
    effect = group[0]
    if effect.advice:
        return effect.advice
    if effect.kind == "move":
        return _move_back(effect)
    paths = list(dict.fromkeys(inside(e.path, e.source) if e.into else e.path for e in reversed(group)))
    names = " ".join(path.quoted() for path in paths[:_MAX_NAMES])
    shown = names if len(paths) <= _MAX_NAMES else f"{names} and {len(paths) - _MAX_NAMES} more"
    if effect.kind == "create":
        return f"Created {shown}. To undo: `rm -- {names}`."
    if effect.fresh:
        return f"Kept a backup as {shown}, in place of any older one."
    did = f"{_VERBS[effect.kind]} {shown}"
    if _is_restorable(effect):
        return f"{did}. {_kept(effect)}, and `agentrewind rollback` can undo it."
    if effect.kind == "clean":
        return f"{did}. git never had them, so they cannot be restored."
    if effect.kind == "discard":
        return f"{did}. They cannot be restored by git."
    if not effect.path.known:
        return f"{did}, whose names the log lacks. `git status` shows tracked files; others cannot be restored."
    did += " (if it existed)" if effect.kind in ("write", "copy") else ""
    if not _may_be_tracked(effect):
        return f"{did}. It cannot be restored."
    restore = f"`git restore {'--source=HEAD --staged --worktree ' if effect.label == 'git rm' else ''}-- {names}`"
    gives = "gives a possibly older version" + (" and drops any uncommitted work" if effect.keeps_content else "")
    return f"{did}. If git tracks it, {restore} {gives}; otherwise it cannot be restored{proviso}."


def _kept(effect: Effect) -> str:
    if effect.before is not None:
        return "The log holds the old content" if effect.seen_at is None else "An earlier step shows the old content"
    return "The log holds the change" if effect.diff or effect.edits else "The agent kept a backup"


def _move_back(effect: Effect) -> str:
    source, target = effect.source, effect.path
    if not (source.exact and target.exact):
        return f"Moved {source.quoted()} to {target.quoted()}. The log does not show the names: move them back by hand."
    within = inside(target, source)
    text = f"Move it back: {_mv(within if effect.into else target, source)}"
    if effect.into is None and "." not in target.text.rpartition("/")[2]:
        text += f", or {_mv(within, source)} if {target.quoted()} was already a folder"
    return f"{text}." if effect.fresh else f"{text}. A file that it replaced cannot be restored."


def _mv(source: Word, target: Word) -> str:
    return f"`mv -- {source.quoted()} {target.quoted()}`"
