"""Follows a session from its start, so that each effect gains what earlier steps showed about its file."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.hunks import Ambiguous, Mismatch
from agentrewind_cli.analysis.effects.looks import LINES
from agentrewind_cli.analysis.effects.texts import is_partial, results, squeezed, taken_back
from agentrewind_cli.analysis.effects.words import Word, covers, entries_matching, inside

_SWEEPS = ("remove", "discard", "clean")


@dataclass(frozen=True)
class _Sighting:
    text: str | None
    """None for a file whose content the log does not show."""
    step: int
    scripts: int
    """How many scripts with unknown effects had run by then."""
    exists: bool = True
    printed: str | None = None
    """The text as a command printed it, without the white space at its ends. It is too inexact for checks."""
    turn: int = 0
    verbatim: bool = False
    trail: tuple[Effect, ...] = ()
    """While the text is unknown: the changes to the file, and the git outputs that showed a change."""


class Disk(Protocol):
    """Answers questions about a past step by looking at the project's files."""

    def went_into(self, source: Word, target: Word, time: float | None) -> bool: ...

    def followed(self, logged: str, time: float | None, *, to_end: bool) -> str | None: ...


class FileHistory:
    def __init__(self, disk: Disk | None = None) -> None:
        self._disk = disk
        self._files: dict[str, _Sighting] = {}
        self._folders: set[str] = set()
        self._scripts = 0
        self._step = 0
        self._time: float | None = None
        self._turn = 0
        self._staged = -1
        """The last step at which git may have been given newer copies."""
        self._last_look: Effect | None = None

    def begin_turn(self) -> None:
        self._turn += 1
        self._last_look = None

    def follow(self, step: int, time: float | None, effects: list[Effect]) -> list[Effect]:
        """Complete one call's effects. After a pattern or a folder comes an effect for each known file in it."""
        self._step, self._time = step, time
        completed = []
        for effect in _without_scratch_files(effects):
            effect = self._past_links(replace(effect, step=step, turn=self._turn, last_look=self._last_look))
            if effect.kind == "look":
                self._last_look = effect
                continue
            for found in self._follow(effect):
                completed.append(found)
                is_own_removal = found.kind == "remove" and not found.guessed
                if is_own_removal or found.label == "chmod" or (found.kind == "move" and found.source.exact):
                    self._last_look = replace(found, last_look=self._last_look)
        return completed

    def texts(self) -> dict[str, str]:
        """What the steps so far have left in each file, where that is known."""
        return {path: seen.text for path, seen in self._files.items() if seen.text is not None}

    def _past_links(self, effect: Effect) -> Effect:
        """The effect with links resolved, so that a file has one history under all its names."""
        if not (disk := self._disk) or effect.kind in ("unknown", "other", "stage"):
            return effect
        typed = dict(effect.typed)

        def real(word: Word, *, to_end: bool) -> Word:
            text = word.known and disk.followed(typed.get(word.text, word.text), self._time, to_end=to_end)
            return word._replace(text=text) if text else word

        path = real(effect.path, to_end=effect.follows_link or bool(effect.into))
        is_named = effect.into is False  # A move or copy into a folder still needs the source's own name.
        source = real(effect.source, to_end=effect.kind == "copy" and is_named and not effect.recursive)
        return effect if (path, source) == (effect.path, effect.source) else replace(effect, path=path, source=source)

    def _follow(self, effect: Effect) -> Iterator[Effect]:
        if effect.moves_pattern:
            yield effect
            for entry in entries_matching(effect.source, self._covered(effect.source, below=True)):
                yield from [self._transfer(effect.move_of(entry))] if entry != effect.path else ()
        elif effect.kind == "stage":
            self._staged = self._step
        elif effect.kind == "differs":
            self._note_difference(effect)
        elif effect.kind in ("unknown", "other") or not (effect.path.known and effect.source.exact):
            self._scripts += 1
            self._staged = self._step if effect.label in ("git", "git commit") else self._staged
            yield effect
        elif effect.kind == "chmod":
            yield effect
        elif effect.kind == "mkdir":
            if effect.path.text not in self._folders:
                yield effect
            self._files.pop(effect.path.text, None)
            self._add_folder(effect.path.text)
        elif effect.kind in ("move", "copy"):
            yield self._transfer(self._settled(effect))
        elif effect.path.glob or (effect.recursive and not self._is_file(effect.path.text)):
            yield effect
            for path in self._covered(effect.path, below=effect.recursive):
                yield self._change(replace(effect, path=Word(path), recursive=False, guessed=True))
            if effect.kind == "remove":
                self._folders = {folder for folder in self._folders if not covers(effect.path, folder)}
        else:
            yield self._change(replace(effect, recursive=False))

    def _note_difference(self, effect: Effect) -> None:
        path = effect.path.text
        if not self._is_file(path):
            self._see(path, None)
        if not self._trail(path):  # Otherwise the session's own changes explain it.
            self._files[path] = replace(self._files[path], trail=(effect,))

    def _trail(self, path: str) -> tuple[Effect, ...]:
        """The changes that a copy may lack. One that cannot be repeated is dropped once git may have stored it."""
        trail = self._files[path].trail if path in self._files else ()
        return tuple(each for each in trail if each.step > self._staged or is_partial(each) or each.sed)

    def _change(self, effect: Effect) -> Effect:
        path = effect.path.text
        seen, trail = self._files.get(path), self._trail(path)
        if effect.kind == "read":
            self._note_lines(effect, effect.before)
        if effect.kind == "read" and effect.trimmed:
            if not (seen and seen.text and seen.text.split() == (effect.before or "").split()):
                self._see(path, None)
                self._files[path] = replace(self._files[path], printed=effect.before, trail=trail)
            return replace(effect, before=None)
        if effect.kind == "read":
            known = seen.text if seen else None
            # A numbered listing does not show whether the last line has an end.
            text = known if known is not None and effect.before == f"{known}\n" else effect.before
            self._see(path, text, verbatim=effect.verbatim or bool(seen and seen.verbatim and text == known))
            return effect
        effect = self._with_before(effect)
        if effect.kind in _SWEEPS:
            self._see(path, None, exists=effect.kind != "remove" or not effect.sure)
            return effect
        texts = {effect.after} if effect.before is None else results(effect, effect.before)
        text = texts.pop() if len(texts) == 1 and effect.sure else None
        self._see(path, text, verbatim=effect.verbatim or not effect.keeps_content)
        if text and effect.keeps_content and effect.seen_at is not None:  # The other lines date from that step.
            self._note_lines(effect, "\n".join(set(text.splitlines()).difference((effect.before or "").splitlines())))
        else:
            self._note_lines(effect, text)
        if text is None:
            trail = (*(trail if effect.keeps_content else ()), replace(effect, earlier=()))
            self._files[path] = replace(self._files[path], trail=trail)
        return effect

    def _note_lines(self, effect: Effect, text: str | None) -> None:
        if text and self._disk:
            self._last_look = Effect("look", LINES, effect.path, after=text, last_look=self._last_look)

    def _with_before(self, effect: Effect) -> Effect:
        seen = self._files.get(effect.path.text)
        if effect.kind == "create" and seen and seen.text and seen.scripts == self._scripts:
            effect = replace(effect, kind="write")  # A patch may "add" a file that is there.
        if effect.before is not None or effect.kind == "create":
            return replace(effect, may_replace=False) if seen and not seen.exists else effect
        if effect.after is not None and is_partial(effect):
            with suppress(Mismatch, Ambiguous):
                before = taken_back(effect, effect.after)
                is_seen = seen and seen.text and squeezed(seen.text) == squeezed(before)  # Diffs can lose tabs.
                return replace(effect, before=seen.text if seen and is_seen else before)
        if self._is_absent(effect.path.text) and effect.kind in ("write", "append", "copy"):
            return replace(effect, kind="create", after=effect.added if effect.kind == "append" else effect.after)
        if seen and seen.printed and effect.kind in ("remove", "write", "copy") and not is_partial(effect):
            return replace(effect, before=seen.printed, seen_at=seen.step, stale=True, trimmed=True)
        if seen is None or seen.text is None or (is_partial(effect) and not results(effect, seen.text)):
            return replace(effect, earlier=self._trail(effect.path.text))
        is_stale = (seen.scripts, seen.turn) != (self._scripts, self._turn)
        return replace(effect, before=seen.text, seen_at=seen.step, stale=is_stale, verbatim=seen.verbatim)

    def _settled(self, effect: Effect) -> Effect:
        """The move or copy with `path` as the file's new name, if it is known that the target was a folder."""
        target, into = effect.path.text, effect.into
        if into is None and not (self._is_file(target) or self._is_absent(target)):
            disk = self._disk
            into = target in self._folders or bool(disk and disk.went_into(effect.source, effect.path, self._time))
        if not into:
            return effect
        return self._past_links(replace(effect, path=inside(effect.path, effect.source), into=False))

    def _transfer(self, effect: Effect) -> Effect:
        source, target = effect.source.text, effect.path.text
        seen = self._files.get(source)
        text = seen.text if seen and seen.scripts == self._scripts else None
        if effect.kind == "copy":
            effect = replace(effect, fresh=effect.fresh and not self._is_file(target))
            for path in self._covered(effect.path, below=True) if effect.recursive else ():
                self._see(path, None)
            return self._change(replace(effect, after=text)) if not effect.recursive or text is not None else effect
        effect = replace(self._with_before(effect), after=text, fresh=effect.fresh or self._is_absent(target))
        entries = self._covered(effect.source, below=True)
        effect = replace(effect, sure=effect.sure or self._is_file(source), entries=tuple(entries))
        self._see(target, None)
        for path in entries:
            moved = target + path[len(source) :]
            self._files[moved] = self._files[path] if effect.sure else replace(self._files[path], text=None)
            self._see(path, None, exists=False)
        if source in self._folders or seen is None:
            self._files.pop(target)  # It may be a folder.
        if source in self._folders:
            self._folders = {
                target + name[len(source) :] if covers(effect.source, name) else name for name in self._folders
            }
        self._see(source, None, exists=not effect.sure)
        return effect

    def _see(self, path: str, text: str | None, *, exists: bool = True, verbatim: bool = False) -> None:
        self._files[path] = _Sighting(text, self._step, self._scripts, exists, turn=self._turn, verbatim=verbatim)
        if exists:
            self._add_folder(posixpath.dirname(path))

    def _add_folder(self, path: str) -> None:
        while path not in self._folders:
            self._folders.add(path)
            path = posixpath.dirname(path)

    def _covered(self, scope: Word, *, below: bool) -> list[str]:
        if not scope.glob and scope.text not in self._folders:
            return [scope.text] if self._is_file(scope.text) else []
        start = re.split(r"[*?[]", scope.text)[0].rstrip("/")  # This test is much cheaper than the match.
        near = (path for path in self._files if path.startswith(start))
        return [path for path in near if self._files[path].exists and covers(scope, path, below=below)]

    def _is_file(self, path: str) -> bool:
        return path in self._files and self._files[path].exists and path not in self._folders

    def _is_absent(self, path: str) -> bool:
        seen = self._files.get(path)
        return seen is not None and not seen.exists and seen.scripts == self._scripts and path not in self._folders


def _without_scratch_files(effects: list[Effect]) -> list[Effect]:
    """Turn `filter f > tmp && mv tmp f` into one edit of f."""
    kept: list[Effect] = []
    for effect in effects:
        writes = [old for old in kept if old.kind == "write" and old.label == ">" and old.path == effect.source]
        if effect.kind == "move" and writes and writes[-1].after is None and not effect.into:
            kept.remove(writes[-1])
            known = writes[-1].in_place
            edit = known if known and known.path == effect.path else Effect("edit", ">", effect.path)
            effect = replace(edit, label=">", sure=effect.sure, renamed=True)
        kept.append(effect)
    return kept
