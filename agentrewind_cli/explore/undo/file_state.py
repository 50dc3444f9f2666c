"""One file as an undo walks back over the effects on it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product

from agentrewind_cli.analysis.rollback.effect import Effect
from agentrewind_cli.analysis.rollback.hunks import Ambiguous, Mismatch, merged
from agentrewind_cli.analysis.rollback.texts import is_partial, results, taken_back
from agentrewind_cli.explore.undo.content import FILE_MODE, Content, identity
from agentrewind_cli.session.placeholders import OPENING

LOG = "the log"
CHANGED = "it has changed since"
MEDDLED = "a later step, a script or the user changed it during the session"
UNCHECKED = "the log does not show what the agent left in it, so it may have changed since"
NO_COPY = "neither the log nor git holds its earlier content"
MAYBE_NEW = "neither the log nor git shows whether it existed before, or what it held"
_BOM = "\ufeff"


@dataclass
class FileState:
    """Every method either proves that a step back is right, or records why it cannot be taken."""

    content: Content | None
    """The oldest content that the walk has established."""
    mode: int = FILE_MODE
    modified: float | None = None
    """When the file on disk was last written, in Unix milliseconds."""
    pending: list[Effect] = field(default_factory=list)
    """Effects before `content` that the log cannot take back, newest first. An older copy may bridge them."""
    trusted: bool = False
    """Something shows that `content` is what the agent left."""
    matched: bool = False
    """The file was, to the letter, what a later step left. Any difference from here on arose during the session."""
    contradicted: bool = False
    """The agent read something else than `content`."""
    problem: str = ""
    origin: str = LOG
    possibly_older: bool = False
    held: set[str] = field(default_factory=set)
    """The identity of each later content. A copy that equals one of them is not from before."""

    def undo(self, effect: Effect) -> None:
        if effect.kind == "read":
            self._note_read(effect)
        elif self.problem:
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
        """Logs drop a BOM and carriage returns."""
        return text is not None and self.content is not None and text in _spellings(self.content.text)

    def restore(self, effect: Effect) -> None:
        """Take what the log says was there before the effect."""
        if effect.before is None:
            self._become(None)
            return
        is_plain = self.content is None or effect.after in (self.content.text,) or "\r" in effect.before
        self._write(effect.before, like="" if is_plain or self.content is None else self.content.text)
        self.origin = LOG if effect.seen_at is None else f"{LOG}, as seen at step {effect.seen_at}"
        self.trusted, self.possibly_older = True, effect.stale

    def settle(self, copies: Iterable[tuple[str, Content]]) -> None:
        """Bridge what is pending with the first copy that explains the file, else the first that may be older."""
        if self.problem or not self.pending:
            return
        oldest, copies = self.pending[-1], list(copies)
        usable = [(name, copy) for name, copy in copies if identity(copy) not in {*self.held, identity(self.content)}]
        fitting = [(name, copy) for name, copy in usable if self._leads_here(copy.text, self.pending)]
        if fitting or (usable and self.trusted):
            self._take(*(fitting or usable)[0], explains=bool(fitting))
        elif all(effect.guessed for effect in self.pending) and (self.content is None or (copies and not usable)):
            self.pending = []
        elif usable:
            self.problem = CHANGED if results(oldest, usable[0][1].text) else UNCHECKED
        else:
            self.problem = MAYBE_NEW if oldest.kind in ("write", "copy", "append") and not copies else NO_COPY

    def adopt(self, name: str, backup: Content) -> None:
        """Bridge what is pending with a copy that the agent made just before it."""
        if self.pending and not self.problem and (self.trusted or self._leads_here(backup.text, self.pending)):
            self._take(name, backup, explains=True)
            self.trusted, self.possibly_older = True, False

    def _take(self, name: str, copy: Content, *, explains: bool) -> None:
        text = copy.text
        for effect in () if explains else self.pending:  # The agent may have staged some of its own edits.
            with suppress(Mismatch, Ambiguous):
                text = taken_back(effect, text) if is_partial(effect) else text
        keeps_mode = self.content is not None and not copy.version.is_link
        self._become(
            Content.of(text.encode("utf-8", "surrogateescape"), self.mode if keeps_mode else copy.version.mode)
        )
        self.origin, self.possibly_older = name, True

    def _note_read(self, effect: Effect) -> None:
        if self.content is not None and not self.pending and not self.trusted and effect.before is not None:
            self.trusted = effect.before.rstrip() in {text.rstrip() for text in _spellings(self.content.text)}
            self.contradicted = not self.trusted

    def _recover(self, effect: Effect) -> None:
        """A file that is exactly as an earlier step found or left it has had the later ones undone already."""
        if self.problem == CHANGED and not self.held and (self.holds(effect.before) or self._is_result(effect)):
            self.problem, self.contradicted = "", False
            self.undo(effect)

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
        elif self.holds(effect.before):
            return
        elif self.contradicted or effect.after is not None or (effect.before and results(effect, effect.before)):
            self.problem = MEDDLED if self.matched else CHANGED
            if self.matched and effect.kind == "edit" and effect.before is not None:
                self._undo_around_others(effect.before, results(effect, effect.before), text)
        elif is_partial(effect):
            self._undo_partial(effect, text)
        else:
            self._bridge(effect)

    def _undo_around_others(self, before: str, afters: set[str], text: str) -> None:
        """Take back the step's own lines, and keep what others did to the rest."""
        for after, spelling in product(sorted(afters), _spellings(text)):
            with suppress(Mismatch):
                rest = merged(after, before, spelling)
                self.problem = ""
                self._write(rest, like=text)
                return

    def _undo_partial(self, effect: Effect, text: str) -> None:
        for spelling in _spellings(text):
            try:
                before = taken_back(effect, spelling)
            except Ambiguous:
                self._bridge(effect)
                return
            except Mismatch:
                continue
            self._write(before, like="" if spelling == text else text)
            return
        is_not_there = effect.added is None and any(results(effect, spelling) for spelling in _spellings(text))
        self.problem = "" if is_not_there else MEDDLED if self.matched else CHANGED

    def _bridge(self, effect: Effect) -> None:
        if effect.before is None and effect.kind != "create":
            self.pending.append(effect)
            if effect.after is not None:
                self.held.add(identity(Content.of(effect.after.encode("utf-8", "replace"))))
        elif self.trusted or self._leads_here(effect.before or "", [*self.pending, effect]):
            self.restore(effect)
        else:
            self.problem = UNCHECKED

    def _is_result(self, effect: Effect) -> bool:
        texts = {effect.after} if effect.before is None else results(effect, effect.before)
        return any(map(self.holds, texts))

    def _leads_here(self, text: str, effects: list[Effect]) -> bool:
        texts = set(_spellings(text))
        for effect in reversed(effects):
            texts = {after for before in texts for after in results(effect, before)}
        return any(map(self.holds, texts))

    def _write(self, text: str, like: str) -> None:
        """With the BOM and line ends of `like`."""
        present = self.content.text if self.content else ""
        if _is_crlf(like):
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        if like.startswith(_BOM) and not text.startswith(_BOM):
            text = _BOM + text
        if text.count(OPENING) > present.count(OPENING):
            self.problem = "a secret in its earlier content was redacted"
        elif text.count("\ufffd") > present.count("\ufffd") or not _is_encodable(text):
            self.problem = "the log's copy of it lost bytes that are not UTF-8"
        else:
            self._become(Content.of(text.encode("utf-8", "surrogateescape"), self.mode))

    def _become(self, content: Content | None) -> None:
        self.held.add(identity(self.content))
        self.content, self.pending, self.contradicted = content, [], False
        self.origin, self.possibly_older = LOG, self.possibly_older and content is not None


def _is_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def _is_encodable(text: str) -> bool:
    with suppress(UnicodeEncodeError):
        text.encode("utf-8", "surrogateescape")
        return True
    return False


def _spellings(text: str) -> list[str]:
    """The text, and what a log may have made of it."""
    unix = text.replace("\r\n", "\n") if _is_crlf(text) else text
    return list(dict.fromkeys((text, unix, text.removeprefix(_BOM), unix.removeprefix(_BOM))))
