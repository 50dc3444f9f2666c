"""Computes a file's text after an effect from its text before, and the other way round."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.hunks import Ambiguous, Hunk, Mismatch, lines_of, merged, parse_hunks, patched
from agentrewind_cli.analysis.effects.looks import texts_shown, was_looked_at


def results(effect: Effect, before: str) -> set[str]:
    """The possible texts after the effect: none if it is unknown, two if the log's diff and edits disagree."""
    if effect.after is not None:
        return {effect.after}
    if effect.added is not None:
        return {before + effect.added}
    if effect.sed is not None:
        return {text} if (text := effect.sed.result(before)) is not None else set()
    found = set()
    with suppress(Mismatch, Ambiguous):
        found |= {patched(before, parse_hunks(effect.diff))} if effect.diff else set()
    with suppress(Mismatch):
        found |= {_replaced(before, effect)} if effect.edits else set()
    return found


def carried(effects: Sequence[Effect], before: str) -> set[str]:
    """What the effects, oldest first, make of `before`."""
    texts = {before}
    for effect in effects:
        texts = {after for text in texts for after in results(effect, text)}
    return texts


def has_shape(effects: Sequence[Effect], before: str, after: str) -> bool:
    """Whether `after` differs from `before` only in the way that the `shape` of the effects requires."""
    shapes = {effect.shape if effect.sure else "" for effect in effects}
    if shapes == {"line"}:
        added = lines_of(after[len(before) :])
        return after.startswith(before) and before.endswith("\n") and len(added) == len(effects)
    return shapes == {"sorted"} and set(before.splitlines()) == set(after.splitlines())


def unsubstituted(effects: Sequence[Effect], after: str, older: str) -> str | None:
    """The text before some runs of sed, found from an `older` text. sed must not have changed any newer line."""
    if not all(effect.sed for effect in effects):
        return None
    for base in carried(effects, older):
        added = Counter(lines_of(after)) - Counter(lines_of(base))
        if not any(effect.sed and effect.sed.may_have_changed(line) for effect in effects for line in added):
            with suppress(Mismatch):
                before = merged(base, older, after)
                return before if after in carried(effects, before) else None
    return None


def is_shown(effects: Sequence[Effect], before: str) -> bool:
    """Whether the log shows that the effects, oldest first, found each line of `before` that they would change.

    That `before` leads to the right result is not enough: the user may have changed such a line the same way.
    """
    if not any(effect.may_find_work_done for effect in effects):
        return True
    made: dict[int, list[list[str]]] = defaultdict(list)
    for effect in effects:
        after = min(results(effect, before), default=before)
        old, new = Counter(before.splitlines()), Counter(after.splitlines())
        if effect.may_find_work_done:
            views = chain([(effect.clean_text or "").splitlines()], made[effect.turn], texts_shown(effect))
            is_reordered = effect.shape == "sorted"
            if not (before.splitlines() in views if is_reordered else _are_among(old - new, new - old, views)):
                return False
        made[effect.turn].append(list((new - old).elements()))
        before = after
    return True


def is_in_doubt(effects: Sequence[Effect], before: str) -> bool:
    """Whether the agent looked at the file, and what it saw lacks lines of `before` that the effects changed."""
    return any(map(was_looked_at, effects)) and not is_shown(effects, before)


def _are_among(lost: Counter[str], gained: Counter[str], views: Iterable[list[str]]) -> bool:
    """Whether the views show each lost line. White space at a line's ends counts only if the edit changed it."""
    is_about_space = not set(map(str.strip, lost)).isdisjoint(map(str.strip, gained))
    key: Callable[[str], str] = str if is_about_space else str.strip
    wanted = Counter(map(key, lost.elements()))
    for view in views:
        if not wanted:
            break
        seen = Counter(key(line.removeprefix("\ufeff")) for line in view)
        wanted = Counter({line: count for line, count in wanted.items() if seen[line.removeprefix("\ufeff")] < count})
    return not wanted


def is_partial(effect: Effect) -> bool:
    """Whether the log holds the change itself, which can be taken back without the whole old text."""
    return bool(effect.diff or effect.edits) or effect.added is not None


def taken_back(effect: Effect, after: str) -> str:
    """The text before a partial effect. Raises Mismatch or Ambiguous."""
    if effect.added is not None:
        if not after.endswith(effect.added):
            raise Mismatch
        if after == effect.added:  # Appending also creates.
            raise Ambiguous
        return after[: len(after) - len(effect.added)]
    if not effect.diff:
        return _unreplaced(after, effect)
    hunks = [hunk.flipped() for hunk in parse_hunks(effect.diff)]
    if not effect.edits:
        return _unpatched(after, hunks)
    # Some agents log a diff with its white space changed. It still shows where the change is, and that it is there.
    outline = _unpatched(squeezed(after), [_squeezed_hunk(hunk) for hunk in hunks])
    with suppress(Mismatch, Ambiguous):
        if squeezed(before := _unreplaced(after, effect)) == outline:
            return before
    with suppress(Mismatch):
        before = _unpatched(after, hunks)
        if all(old in before for old, _, _ in effect.edits[:1]):
            return before
    raise Ambiguous


def _unpatched(after: str, hunks: list[Hunk]) -> str:
    before = patched(after, hunks)
    if any(hunk.old_start is None for hunk in hunks):
        for hunk in hunks:
            _check_distinct("".join(hunk.new), "".join(hunk.old), after)
    return before


def squeezed(text: str) -> str:
    return text.replace(" ", "").replace("\t", "")


def _squeezed_hunk(hunk: Hunk) -> Hunk:
    old, new = ([squeezed(line) for line in side] for side in (hunk.old, hunk.new))
    return Hunk(hunk.old_start, hunk.new_start, old, new, hunk.marks)


def _replaced(text: str, effect: Effect) -> str:
    for old, new, everywhere in effect.edits:
        if old not in text or (text and not old):
            raise Mismatch
        text = text.replace(old, new, -1 if everywhere else 1)
    return text


def _unreplaced(text: str, effect: Effect) -> str:
    for old, new, everywhere in reversed(effect.edits):
        start = text.find(new)
        if start < 0:
            raise Mismatch
        if everywhere or not new or text.find(new, start + 1) >= 0 or (not old and new == text):
            raise Ambiguous
        _check_distinct(old, new, text)
        text = text[:start] + old + text[start + len(new) :]
    return text


def _check_distinct(old: str, new: str, text: str) -> None:
    """Raise Ambiguous if the new text is a part of the old, and the file may therefore never have changed."""
    if new != old and new in old and old in text:
        raise Ambiguous
