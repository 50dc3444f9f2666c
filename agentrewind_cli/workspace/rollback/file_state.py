"""The state of one file while a rollback undoes the effects on it, newest first."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.hunks import Ambiguous, Mismatch, merged
from agentrewind_cli.analysis.effects.texts import (
    carried,
    has_shape,
    is_in_doubt,
    is_partial,
    is_shown,
    results,
    taken_back,
    unsubstituted,
)
from agentrewind_cli.session.placeholders import OPENING
from agentrewind_cli.workspace.content import Content, EarlierCopy, Version, identity

BOM = "\ufeff"
LOST_BYTE = "\ufffd"
LOG = "the log"
CHANGED = "it has changed since"
_CHANGED_IN_SESSION = "a later step, a script or the user changed it during the session"
UNCHECKED = "the log does not show what the agent left in it, so it may have changed since"
NO_COPY = "neither the log nor git holds its earlier content"
LOST_BYTES = "the log's copy of it lost bytes that are not UTF-8"
LOST_MODE = "the log does not show its mode before chmod"
MAY_BE_YOURS = (
    "the log does not show the lines before the edit, so some of the change may be your own; "
    "`git restore -p` lets you choose"
)
_UNPROVEN = "the log does not show the whole result of an edit, so an earlier copy may lack some of its content"


@dataclass
class WalkedFile:
    """Every method either proves that a step back is right, or records why it cannot be taken."""

    content: Content | None
    """The oldest content that the walk has established."""
    form: Version = field(default_factory=Version)
    """The file's mode and owner."""
    modified: float | None = None
    """When the file on disk was last written, in Unix milliseconds."""
    pending: list[Effect] = field(default_factory=list)
    """The effects that the log cannot undo, newest first. An older copy may still give the text before them."""
    trusted: bool = False
    """Something shows that `content` is what the agent left."""
    matched: bool = False
    """The file was exactly what a later step left. So any difference found from now on arose in the session."""
    contradicted: bool = False
    """The agent read a text that differs from `content`."""
    problem: str = ""
    origin: str = ""
    possibly_older: bool = False
    held: set[str] = field(default_factory=set)
    """The identity of each later content. A copy that equals one of them is not from before."""
    replaced: Content | None = None
    """The newest content that the undo takes from this path."""
    oldest: Effect | None = None
    """The oldest change that the walk has reached."""
    is_dated: bool = False
    """The file's modification time is part of the proof."""
    is_loose: bool = False
    """The content is from a log that may have changed its line ends, and the file on disk does not show them."""
    was_rewritten: bool = False
    """A tool read it as text and wrote all of it back."""
    is_recreated: bool = False
    """The file that had the content is gone, and its mode and owner with it."""
    is_kept_private: bool = False
    """The old mode is unknown and the file may hold a secret, so only the owner may read it."""
    is_mode_doubtful: bool = False
    """After a chmod the file has the mode that git has, and nothing shows whether it had another before."""
    removal: Effect | None = None
    """The oldest effect that removed the file."""
    chmods: list[Effect] = field(default_factory=list)
    _turn: int = -1

    @property
    def is_from_log(self) -> bool:
        return self.origin.startswith(LOG)

    @property
    def _why_it_differs(self) -> str:
        return _CHANGED_IN_SESSION if self.matched else CHANGED

    def undo(self, effect: Effect, *, confirmed: bool = False) -> None:
        """Undo one effect. `confirmed` says that something besides the log shows that it left this content."""
        if not self.pending:  # The user may have changed the file before a later turn.
            self.trusted = confirmed or (self.trusted and effect.turn == self._turn)
        self._turn = effect.turn
        self.oldest = self.oldest if effect.kind == "read" else effect
        if effect.kind == "read":
            self._note_read(effect)
        elif effect.kind == "chmod":
            self.chmods.append(effect)
        else:
            is_gone = effect.kind == "remove" and (self.content is None or bool(self.pending and effect.sure))
            if is_gone or (effect.renamed and effect.label == ">"):
                self.is_recreated, self.removal, self.chmods = True, effect, []
            self._undo(effect)

    def _undo(self, effect: Effect) -> None:
        if self.problem:
            self._recover(effect)
        elif self.pending:
            self._bridge(effect)
        elif effect.kind == "remove":
            self._undo_removal(effect)
        elif self.content is None:
            self.problem = "it has been removed since" if effect.sure and effect.kind != "create" else ""
        elif self.content.version.is_link:
            self.problem = "it is a symbolic link"
        else:
            self._undo_change(effect, self.content.text)

    def holds(self, text: str | None) -> bool:
        """Whether the content is this text, which may lack a BOM and carriage returns because it is from a log."""
        return text is not None and self.content is not None and text in spellings(self.content.text)

    def restore(self, effect: Effect) -> None:
        """Take what the log says was there before the effect."""
        if effect.before is None:
            self._become(None)
            return
        is_verbatim = "\r" in effect.before or (effect.verbatim and not effect.trimmed)
        present = self.content.text if self.content else ""
        shows_form = self.content is not None and all(each.keeps_content for each in (effect, *self.pending))
        is_plain = "\r" in effect.before or effect.after == present
        self._write(effect.before, like="" if is_plain else present)
        self.is_loose = not is_verbatim and (self.is_loose or not shows_form)
        self.was_rewritten = not is_verbatim
        self.origin = LOG if effect.seen_at is None else f"{LOG}, as seen at step {effect.seen_at}"
        self.trusted, self.possibly_older = True, effect.stale

    def adopt(self, backup: EarlierCopy, made: Effect) -> None:
        """Undo the pending effects with a backup that the agent made just before them."""
        effects = [replace(made, after=backup.content.text), *reversed(self.pending)]
        if self.pending and not self.problem and self.is_accounted_for(effects):
            is_gone = self.is_recreated
            self.take(backup, possibly_older=False)
            if is_gone and self.content:
                self.content, self.is_recreated = self.content.like(backup.content.version), False
                self.form = backup.content.version
            self.trusted = True

    def take(self, copy: EarlierCopy, *, possibly_older: bool) -> None:
        is_link = copy.content.version.is_link
        self._become(Content.of(copy.content.data, copy.content.version if is_link else self.form))
        self.origin, self.possibly_older, self.is_loose = copy.name, possibly_older, False
        self.is_recreated |= is_link

    def undo_substitutions(self, effects: Sequence[Effect], older: str) -> bool:
        """Take back runs of sed line by line, where an older text shows what each changed line was.

        Returns whether that settles the file, which may be by leaving it alone.
        """
        present = self.content.text if self.content else ""
        before = unsubstituted(effects, present, older)
        if before is None or (before != present and not self.trusted):
            return False
        if not is_shown(effects, before):
            self.problem = MAY_BE_YOURS
            return True
        self.pending = []
        if before != present:
            self._write(before, like="")
        return True

    def follows_from(self, text: str, effects: Sequence[Effect]) -> bool:
        """Whether the effects, oldest first, turn `text` into the content."""
        presents = spellings(self.content.text) if self.content and self.trusted else []
        if any(has_shape(effects, text, each) for each in presents):
            return True
        return any(self.holds(after) for each in spellings(text) for after in carried(effects, each))

    def is_accounted_for(self, effects: Sequence[Effect]) -> bool:
        """Whether the effects, oldest first, fully explain the content, so that nobody else has added to it."""
        for index, effect in reversed(list(enumerate(effects))):
            is_own_record = effect.before is not None and effect.seen_at in (None, effect.step)
            if is_own_record or not effect.keeps_content:
                is_one_step = effect.step == effects[-1].step
                return (self.trusted and is_one_step) or self.follows_from(effect.before or "", effects[index:])
        return False

    def _note_read(self, effect: Effect) -> None:
        if self.content is not None and not self.pending and not self.trusted and effect.before is not None:
            self.trusted = effect.before.rstrip() in {text.rstrip() for text in spellings(self.content.text)}
            self.contradicted = not self.trusted

    def _recover(self, effect: Effect) -> None:
        """Clear the problem if the file is exactly as an earlier step found or left it: the later ones are undone."""
        if self.problem == CHANGED and not self.held and (self.holds(effect.before) or self._is_result(effect)):
            self.problem, self.contradicted = "", False
            self._undo(effect)

    def _undo_removal(self, effect: Effect) -> None:
        if self.content is not None:
            if effect.sure and not self.holds(effect.before):
                self.problem = "it has been created again since"
        elif effect.before is not None:
            self.restore(effect)
        else:
            self.pending, self.trusted = [effect], True

    def _undo_change(self, effect: Effect, text: str) -> None:
        if effect.before and effect.seen_at is not None and is_partial(effect) and not self._is_result(effect):
            unended = replace(effect, before=effect.before.removesuffix("\n"))  # A listing may have added that.
            effect = unended if self._is_result(unended) else effect
        if self._is_result(effect):
            self.trusted = self.matched = True
            self._bridge(effect)
        elif self.holds(effect.before) or (effect.before and self.undo_substitutions([effect], effect.before)):
            return
        elif self.contradicted or effect.after is not None or (effect.before and results(effect, effect.before)):
            self.problem = self._why_it_differs
            is_edit = effect.kind == "edit"
            if self.matched and is_edit and effect.before is not None and is_shown([effect], effect.before):
                self._undo_around_others(effect.before, results(effect, effect.before), text)
        elif is_partial(effect) and (effect.sure or effect.added is None):  # The file may always have ended so.
            self._undo_partial(effect, text)
        else:
            self._bridge(effect)

    def _undo_around_others(self, before: str, afters: set[str], text: str) -> None:
        """Take back the step's own lines, and keep what others did to the rest."""
        for after, spelling in product(sorted(afters), spellings(text)):
            with suppress(Mismatch):
                rest = merged(after, before, spelling)
                self.problem = ""
                self._write(rest, like=text)
                return

    def _undo_partial(self, effect: Effect, text: str) -> None:
        for spelling in spellings(text):
            try:
                before = taken_back(effect, spelling)
            except Ambiguous:
                self._bridge(effect)
                return
            except Mismatch:
                continue
            self._write(before, like="" if spelling == text else text)
            self.was_rewritten |= effect.kind == "edit" and not effect.verbatim
            return
        is_not_there = effect.added is None and any(results(effect, spelling) for spelling in spellings(text))
        self.problem = "" if is_not_there else self._why_it_differs

    def _bridge(self, effect: Effect) -> None:
        if effect.before is None and effect.kind != "create":
            self.pending.append(effect)
            if effect.after is not None:
                self.held.add(identity(Content.of(effect.after.encode("utf-8", "replace"))))
            return
        effects = [effect, *reversed(self.pending)]
        if not (self.is_accounted_for(effects) or self.follows_from(effect.before or "", effects)):
            self.problem = _UNPROVEN if self.trusted else UNCHECKED
        elif all(each.keeps_content for each in self.pending) and is_in_doubt(effects, effect.before or ""):
            self.problem = MAY_BE_YOURS
        else:
            self.restore(effect)

    def _is_result(self, effect: Effect) -> bool:
        texts = {effect.after} if effect.before is None else results(effect, effect.before)
        return any(map(self.holds, texts))

    def _write(self, text: str, like: str) -> None:
        """Set the content to `text`, with the BOM and the line ends of `like`."""
        if text.count(OPENING) > (self.content.text if self.content else "").count(OPENING):
            self.problem = "a secret in its earlier content was redacted"
            return
        try:
            self._become(Content.of(spelled_like(text, like), self.form))
        except UnicodeEncodeError:
            self.problem = LOST_BYTES

    def _become(self, content: Content | None) -> None:
        self.held.add(identity(self.content))
        self.replaced = self.replaced or self.content
        self.content, self.pending, self.contradicted = content, [], False
        self.origin, self.possibly_older = LOG, self.possibly_older and content is not None


def spellings(text: str) -> list[str]:
    """The text, and its forms without the carriage returns or the BOM, which a log may drop."""
    unix = text.replace("\r\n", "\n") if _is_crlf(text) else text
    return list(dict.fromkeys((text, unix, text.removeprefix(BOM), unix.removeprefix(BOM))))


def spelled_like(text: str, other: str) -> str:
    """The text with the BOM and the line ends of `other`."""
    if _is_crlf(other):
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return BOM + text if other.startswith(BOM) and not text.startswith(BOM) else text


def as_shown(data: bytes) -> str:
    """The file's text without anything that a log may lose."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")


def is_irregular(data: bytes) -> bool:
    """Whether a tool that edits it as text changes other lines too: it has mixed line ends, or is not UTF-8."""
    return 0 < data.count(b"\r\n") < data.count(b"\n") or data.decode(errors="ignore").encode() != data


def _is_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")
