"""Decides whether a copy from git or a backup is the file as it was before some effects."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.hunks import Ambiguous, Mismatch
from agentrewind_cli.analysis.effects.texts import carried, is_in_doubt, is_partial, results, taken_back
from agentrewind_cli.workspace.content import Content, EarlierCopy, identity
from agentrewind_cli.workspace.rollback.file_state import (
    CHANGED,
    MAY_BE_YOURS,
    NO_COPY,
    UNCHECKED,
    WalkedFile,
    spelled_like,
    spellings,
)

_MAYBE_NEW = "neither the log nor git shows whether it existed before, or what it held"
_OUTDATED = "the log shows that it had changes which git's copy lacks"
_MAY_HOLD_WORK = "it may hold uncommitted work that the only earlier copy lacks"


def settle(state: WalkedFile, copies: Sequence[EarlierCopy], kept: Collection[str]) -> None:
    """Take back what is pending with the best copy, unless that could cost work which the file holds.

    `kept` has the identity of each content that the project will still hold.
    """
    if state.problem or not state.pending:
        return
    effects, later = state.pending[::-1], {*state.held, identity(state.content)}
    current = [found for copy in copies for found in _up_to_date(copy, effects[0])]
    usable = [copy for copy in current if identity(copy.content) not in later]
    newer = state.content or state.replaced
    if all(effect.keeps_content for effect in effects):
        if _undo_edits(state, effects, usable, [*usable, *copies]):
            return
    elif _undo_replacement(state, effects, usable, None if identity(newer) in kept else newer):
        return
    is_untouched = bool(current) and not usable
    never_was = all(each.guessed for each in effects) and not (state.content or copies or effects[0].earlier)
    if never_was or (is_untouched and all(each.guessed or not each.sure for each in effects)):
        state.pending = []
    elif copies and not current:
        state.problem = _OUTDATED
    elif usable and state.trusted:
        state.problem = _MAY_HOLD_WORK if newer else _OUTDATED
    elif usable:
        state.problem = CHANGED if results(effects[0], usable[0].content.text) else UNCHECKED
    else:
        state.problem = _MAYBE_NEW if effects[0].kind in ("write", "copy", "append") and not copies else NO_COPY


def _up_to_date(copy: EarlierCopy, effect: Effect) -> Iterator[EarlierCopy]:
    """The copy with the session's earlier changes to the file applied. Nothing if they cannot be applied."""
    missed = effect.earlier
    if copy.is_agents:  # The agent made the copy in this turn.
        missed = tuple(each for each in missed if each.turn == effect.turn and (is_partial(each) or each.sed))
    if not missed or copy.content.version.is_link:
        yield copy
        return
    text = copy.content.text
    if is_partial(missed[-1]) and any(_without(missed[-1], each) != each for each in spellings(text)):
        yield copy
    elif later := next(filter(None, (carried(missed, each) for each in spellings(text))), None):
        content = Content.of(spelled_like(min(later), text), copy.content.version)
        yield replace(copy, name=f"{copy.name} and the log", content=content)


def _undo_edits(state: WalkedFile, effects: list[Effect], copies: list[EarlierCopy], guides: list[EarlierCopy]) -> bool:
    """Undo edits with a copy that explains the whole file. `guides` may be outdated, and only help to undo sed."""
    edits = [replace(effect, after=None) for effect in effects]
    fitting = [copy for copy in copies if state.follows_from(copy.content.text, edits)]
    # A copy that was staged between two edits fits too, if the first can be made twice.
    for copy in sorted(fitting, key=lambda copy: copy.content.text in results(edits[0], copy.content.text)):
        if copy.is_agents or not is_in_doubt(edits, copy.content.text):
            state.take(copy, possibly_older=True)
        else:
            state.problem = MAY_BE_YOURS
        return True
    return any(state.undo_substitutions(edits, older) for older in ["", *(copy.content.text for copy in guides)])


def _undo_replacement(
    state: WalkedFile, effects: list[Effect], copies: list[EarlierCopy], lost: Content | None
) -> bool:
    """Undo a replacement or removal with a copy, unless the `lost` content may hold the user's older work."""
    for copy in copies if state.is_accounted_for(effects) else ():
        text = copy.content.text
        if lost and not copy.is_agents and _is_rewrite(lost.text, text):
            state.trusted = True
            return False
        for effect in reversed(effects):  # The agent may have staged some of its own edits.
            text = _without(effect, text) if is_partial(effect) else text
        if not is_partial(effects[0]) or any(results(effects[0], each) for each in spellings(text)):
            state.take(replace(copy, content=Content.of(text, copy.content.version)), possibly_older=True)
            return True
    return False


def _is_rewrite(newer: str, older: str) -> bool:
    """Whether `newer` shares lines with the copy. It may then also hold lines that the user had added."""
    lines = {line.strip() for line in older.splitlines() if any(map(str.isalnum, line))}
    return not lines.isdisjoint(line.strip() for line in newer.splitlines())


def _without(effect: Effect, text: str) -> str:
    with suppress(Mismatch, Ambiguous):
        return taken_back(effect, text)
    return text
