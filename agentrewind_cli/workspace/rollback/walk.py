"""Undoes a session's effects, newest first, on a model of the project that is kept in memory."""

import math
import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.looks import was_clean
from agentrewind_cli.analysis.effects.steps import COARSE_CLOCK_MS, EffectStep
from agentrewind_cli.analysis.effects.texts import is_partial
from agentrewind_cli.analysis.effects.words import Word, covers, entries_matching, located
from agentrewind_cli.workspace.content import Content, EarlierCopy, identity
from agentrewind_cli.workspace.git_copies import HEAD
from agentrewind_cli.workspace.project import Project
from agentrewind_cli.workspace.rollback.file_state import CHANGED, LOST_MODE, NO_COPY, WalkedFile, as_shown
from agentrewind_cli.workspace.rollback.folders import Folders

OUTSIDE = "it is outside the project, or among git's or agentrewind's own files"
BY_HAND = "it has to be undone by hand"
_RELINKED = "it was reached through the link {}, which may have had another target at that time"
_UNNAMED = "the command chose its files while it ran"
_SWEPT = {
    "remove": "neither the log nor git holds what was removed",
    "discard": "uncommitted changes that the log never showed cannot be restored",
    "clean": "untracked files that the log never showed cannot be restored",
    "copy": "the log does not show which files the copy added or replaced",
}


class Walk:
    """`undone` has, for each path, the steps that an earlier rollback took back.

    `final` has the texts that the session ended with, for a walk that begins before its end.
    """

    def __init__(self, project: Project, undone: Mapping[str, list[int]], final: Mapping[str, str]) -> None:
        self.project = project
        self.on_disk: dict[str, Content | None] = {}
        self.states: dict[str, WalkedFile] = {}
        self.steps: dict[str, set[int]] = defaultdict(set)
        self.moves: list[tuple[str, str]] = []
        self.not_undoable: dict[str, str] = {}
        """What cannot be undone and is not one file of the project, with the reason."""
        self.partly_known: dict[str, None] = {}
        """Folders and patterns of which only the files known to the log or git are undone."""
        self.folders = Folders(project)
        self._commits_made = 0
        self._undone = undone
        self._removals: list[Word] = []
        """The folders and patterns that later steps removed."""
        self._final = {project.relative(path): text for path, text in final.items()}

    def undo(self, step: EffectStep) -> None:
        self._commits_made += sum(effect.label == "git commit" for effect in step.effects)
        commit = f"{step.commit}^" if step.commit else self.project.git.commit_before(step.began, self._commits_made)
        for effect in reversed(step.effects):
            if effect.kind == "other":
                self.not_undoable[f"{effect.label} (step {step.number})"] = BY_HAND
            elif effect.kind != "unknown":
                self._undo(replace(effect, commit=commit), step)

    def state(self, path: str) -> WalkedFile:
        if path not in self.states:
            state = self.states[path] = self._load(path)
            state.matched = state.holds(self._final.get(path))
        return self.states[path]

    def _load(self, path: str) -> WalkedFile:
        self.on_disk[path] = None
        try:
            content = self.on_disk[path] = Content.at(self.project.root / path)
            if content is None:
                return WalkedFile(None)
            return WalkedFile(content, content.version, (self.project.root / path).lstat().st_mtime * 1000)
        except OSError as error:
            return WalkedFile(None, problem=f"it cannot be read ({error.strerror})")

    def _undo(self, effect: Effect, step: EffectStep) -> None:
        path = self.project.relative(effect.path.text)
        if path is not None and (link := self._unsure_link(effect)):
            named = effect.source if effect.kind == "move" else effect.path
            typed = named.text.removeprefix(f"{self.project.folder}/")
            self.not_undoable |= {typed: _RELINKED.format(link)} if effect.kind != "read" else {}
            return
        if path is not None and effect.path.exact and effect.kind != "move":
            self.folders.note(effect, path)
        if effect.kind == "mkdir":
            return
        if effect.moves_pattern and (scope := self.project.relative(effect.source.text)):
            self._undo_moves(effect, scope, step)
        elif not (effect.path.known and effect.source.exact):
            name = effect.source if effect.kind == "move" and effect.path.known else effect.path
            self.not_undoable[(name.known and self.project.relative(name.text)) or name.text] = _UNNAMED
        elif effect.kind == "move":
            self._undo_move(effect, step)
        elif path is None:
            self.not_undoable |= {effect.path.text: OUTSIDE} if effect.kind != "read" else {}
        elif effect.kind == "chmod" and self.project.is_folder(path):
            self.not_undoable[path] = LOST_MODE
        elif effect.path.glob or effect.recursive:
            self._undo_sweep(effect, path, step)
        elif self._visit(path := self._written_through(effect, path), step):
            self._undo_file(effect, path, step)

    def _unsure_link(self, effect: Effect) -> str | None:
        """A link in the effect's paths that was made, moved or removed later. Other links are resolved already."""
        words = [effect.path, effect.source] if effect.kind == "move" else [effect.path]
        for word in (word for word in words if word.known and self.project.relative(word.text)):
            for name in self.project.folders_above(word.text):
                content = self.states[name].content if name in self.states else None
                if self.project.is_link(name) or (content and content.version.is_link):
                    return name
        return None

    def _written_through(self, effect: Effect, path: str) -> str:
        """The file that the effect changed, which is the link's target if it wrote to a link."""
        if not effect.follows_link:
            return path
        link = self.state(path).content
        return (link and link.version.is_link and self.project.link_target(path, link.text)) or path

    def _visit(self, path: str, step: EffectStep) -> bool:
        """Note that the step touched the path. Returns False if an earlier rollback has already undone that."""
        self.state(path)
        self.steps[path].add(step.number)
        return step.number not in self._undone.get(path, ())

    def _undo_file(self, effect: Effect, path: str, step: EffectStep) -> None:
        state = self.state(path)
        if effect.kind in ("discard", "clean"):
            self._undo_discard(effect, path)
            return
        if effect.fresh and effect.before is None and self._undo_backup(effect, path):
            self._undo_replacement(effect, path)
            return
        if (effect.kind == "remove" or effect.renamed) and self._undo_lost_link(effect, path):
            return
        # After `grep -q x f || echo x >> f`, only the file's time shows whether the step added the last line.
        age = (step.began or 0) - (state.modified or math.inf)
        if effect.kind == "append" and not effect.sure and age > 0 and not (state.problem or state.pending):
            state.problem = "" if age > COARSE_CLOCK_MS else "the log does not show whether the step added to it"
            return
        is_copy = effect.kind == "copy" and not state.pending and self._is_copy(state, effect)
        is_write = effect.kind not in ("read", "chmod")
        is_dated = is_write and state.modified is not None and step.spans(state.modified, is_sure=effect.sure)
        state.is_dated |= is_dated and effect.after is None and not is_partial(effect)
        had_problem = bool(state.problem)
        effect = self._untrimmed(effect, path) if effect.trimmed and effect.before else effect
        if effect.may_find_work_done and was_clean(effect):
            effect = replace(effect, clean_text=self.project.git.clean_text(path, effect.commit))
        state.undo(effect, confirmed=is_copy or is_dated)
        if effect.may_replace:
            self._undo_replacement(effect, path)
        never_ran = not effect.sure or effect.kind == "remove"
        if state.problem and not had_problem and never_ran and state.content and self._is_as_in_git(path):
            state.problem = ""

    def _undo_replacement(self, effect: Effect, path: str) -> None:
        """Restore a file that the log calls new, but that git held before the step."""
        state = self.state(path)
        is_removed = not (state.content or state.pending or state.problem)
        if is_removed and path in self.project.git.listing(effect.commit or HEAD):
            is_recreated = state.is_recreated or not state.form.inode  # Writing over a file keeps its mode.
            state.undo(replace(effect, kind="remove", guessed=True, after=None))
            state.is_recreated = is_recreated

    def _undo_lost_link(self, effect: Effect, path: str) -> bool:
        """Restore a removed link. A log shows only its target's text, so git must show that it was a link."""
        state, git = self.state(path), self.project.git
        is_gone = effect.kind == "remove" and state.content is None
        is_replaced = effect.renamed and state.content is not None and not state.content.version.is_link
        if state.problem or not (is_gone or is_replaced) or not git.is_link(path, effect.commit):
            return False
        for link in list(git.copies(path, effect.commit))[:1]:
            target = self.project.link_target(path, link.content.text)
            held = [self.state(target).content, *(each.content for each in git.copies(target))] if target else []
            texts = [each for each in held if each]
            if is_gone:
                shown = {as_shown(each.data).strip() for each in texts}
                fits = effect.before is None or not texts or effect.before.replace("\r\n", "\n").strip() in shown
            else:
                fits = any(state.follows_from(each.text, [effect, *reversed(state.pending)]) for each in texts)
            if fits:
                state.take(link, possibly_older=True)
                state.oldest = effect
            else:
                state.problem = "git has it as a symbolic link, which does not lead to what the log shows in it"
        return True

    def _untrimmed(self, effect: Effect, path: str) -> Effect:
        """Restore the white space that an output lost at its ends, if git holds the same text."""
        texts = (copy.content.text for copy in self.project.git.copies(path, effect.commit))
        printed = effect.before or ""
        return replace(effect, before=next((text for text in texts if text.strip() == printed.strip()), printed))

    def _undo_backup(self, effect: Effect, path: str) -> bool:
        """Restore the original from the agent's backup. Remove the backup only if the two are then equal."""
        source, backup = self.project.relative(effect.source.text), self.state(path)
        if source is None or backup.problem or effect.kind not in ("copy", "create"):
            return False
        original = self.state(source)
        if backup.content and not backup.pending:
            original.adopt(EarlierCopy(f"the agent's backup {path}", backup.content), effect)
            if original.problem or not self._is_copy(backup, effect):
                return False
        elif backup.content and not backup.trusted:
            return False
        self.moves += [(source, path)] if backup.content else []
        self.states[path] = WalkedFile(None)
        return True

    def _is_copy(self, state: WalkedFile, effect: Effect) -> bool:
        source = self.project.relative(effect.source.text)
        return source is not None and identity(self.state(source).content) == identity(state.content) != ""

    def _is_as_in_git(self, path: str) -> bool:
        return identity(self.state(path).content) in {identity(copy.content) for copy in self.project.git.copies(path)}

    def _undo_discard(self, effect: Effect, path: str) -> None:
        state = self.state(path)
        if effect.before is None:
            self.not_undoable |= {} if effect.guessed else {path: _SWEPT[effect.kind]}
        elif state.pending:
            state.undo(effect)
        elif not state.problem and not state.holds(effect.before):
            is_gone = state.content is None and path not in self.project.git.files
            if is_gone or (effect.kind == "discard" and self._is_as_in_git(path)):
                state.is_recreated |= is_gone
                state.oldest = state.removal = effect
                state.restore(effect)
            elif not effect.guessed:
                state.problem = CHANGED

    def _undo_sweep(self, effect: Effect, scope: str, step: EffectStep) -> None:
        """Undo an effect on a folder or a pattern, for the files that the log does not name."""
        if effect.kind in ("discard", "clean", "copy"):
            self.not_undoable[scope] = _SWEPT[effect.kind]
            return
        pattern = Word(scope, glob=effect.path.glob)
        self._removals += [pattern] if effect.kind == "remove" else []
        named = {self.project.relative(each.path.text) for each in step.effects if each.guessed}
        known = {path for path in named if path and covers(pattern, path)}
        in_git = self.project.git.paths(effect.commit)
        tracked = {path for path in in_git if covers(pattern, path, below=effect.recursive)}
        self.project.git.prefetch(dict.fromkeys(tracked, effect.commit) if effect.may_find_work_done else {})
        for path in sorted(tracked - known):
            own = replace(effect, path=located(Word(path), Word(self.project.folder)), guessed=True, sure=False)
            if link := self._unsure_link(own):
                self.not_undoable[path] = _RELINKED.format(link)
            elif self.project.allows(path) and self._visit(path, step):
                self._undo_file(own, path, step)
        if not known and not tracked and not pattern.glob and not self.project.is_folder(scope):
            if self._visit(scope, step):
                self._undo_file(effect, scope, step)
        elif not known and not tracked:
            self.not_undoable[scope] = _SWEPT.get(effect.kind, NO_COPY)
        elif tracked | known != {scope}:
            self.partly_known[scope] = None

    def _undo_moves(self, effect: Effect, scope: str, step: EffectStep) -> None:
        """Undo a move by pattern for the entries that only git knows. Those that the log names are back already."""
        named = {each.source for each in step.effects if each.guessed and covers(effect.source, each.source.text)}
        entries = entries_matching(Word(scope, glob=True), self.project.git.paths(effect.commit))
        tracked = {located(entry, Word(self.project.folder)) for entry in entries} - named - {effect.path}
        for move in map(effect.move_of, sorted(tracked)):
            target = self.project.relative(move.path.text)
            if target is None or self._files_under(target) or self.state(target).content or self.state(target).pending:
                self._undo_move(replace(move, sure=False), step)
                named.add(move.source)
        if named:
            self.partly_known[scope] = None
        else:
            self.not_undoable[scope] = _UNNAMED

    def _undo_move(self, effect: Effect, step: EffectStep) -> None:
        source, target = self.project.relative(effect.source.text), self.project.relative(effect.path.text)
        if source is None or target is None:
            self._undo_move_across(effect, step)
            return
        within = posixpath.join(target, posixpath.basename(source))
        if effect.into is None and within in self.states and within not in self.project.files_under(target):
            is_known = self.states[within].content or self.states[within].pending
            target = within if is_known and source not in self.project.git.committed_folders else target
        if effect.into is None and target != within and not self._was_renamed(effect, source, target, step):
            self.not_undoable[source] = f"nothing shows whether it was renamed to {target} or moved into it"
            self.not_undoable[target] = f"it may be another folder than {source}"
            return
        self.folders.note(effect, target)
        removed = self._removed_after_move(source, target)
        children = self._files_under(target)
        if children and not any(step.number in self._undone.get(child, ()) for child in children):
            self.folders.move_back(source, target)
        of_child = replace(effect, before=None, after=None, fresh=True, earlier=())
        for child in children:
            self._move_back(of_child, source + child[len(target) :], child, step)
        self.moves += [(target, child) for child in children]
        moved = self.state(target)
        if not children and (moved.content or moved.pending or not (removed or self.project.is_folder(source))):
            self._move_back(effect, source, target, step)
        for scope in removed:
            removal = Effect("remove", "rm", scope, recursive=True, commit=effect.commit)
            self._undo_sweep(removal, scope.text, step)

    def _was_renamed(self, effect: Effect, source: str, target: str, step: EffectStep) -> bool:
        """Whether `target` is `source` under a new name. For a folder, or a link to one, something must show that."""
        link = self.state(target).content
        if link and link.version.is_link and not os.path.isfile((self.project.root / target).parent / link.text):
            is_in_place = link == self.on_disk[target] and target not in self.project.git.listing(effect.commit or HEAD)
            is_dated = is_in_place and self.project.was_link_renamed(target, step)
            return is_dated or self.project.git.holds_link(source, link.text, effect.commit)
        children = [source + child[len(target) :] for child in self._files_under(target)]
        if not children:
            return True
        if effect.after is not None or source in self.project.git.files:
            return False
        known = self.project.git.paths(effect.commit) | {self.project.relative(each) for each in effect.entries}
        return not known.isdisjoint(children) or not self.project.is_folder(target) or self.project.was_renamed(target)

    def _removed_after_move(self, source: str, target: str) -> list[Word]:
        """What later steps removed from a moved folder, under the old names, by which git knows it."""
        found = []
        for scope in list(self._removals):
            is_within = scope.text.startswith(f"{target}/")
            if not is_within and not covers(scope, target):
                continue
            old = scope._replace(text=source + scope.text[len(target) :]) if is_within else Word(source)
            if (source if old.glob else old.text) in self.project.git.committed_folders:
                found.append(old)
                if is_within or scope.text == target:
                    self.not_undoable.pop(scope.text, None)
                    if not scope.glob and self.state(scope.text).content is None:
                        self.states[scope.text] = WalkedFile(None)
            else:
                self._removals.append(old)  # An earlier move may lead to a name that git knows.
                if scope.text in self.partly_known and self._files_under(target):
                    self.partly_known[old.text] = None
        return found

    def _undo_move_across(self, effect: Effect, step: EffectStep) -> None:
        """Undo a move into or out of the project. A move out of it is treated as a removal."""
        removal = Effect("remove", effect.label, effect.source, before=effect.after, sure=effect.sure)
        self._undo(replace(removal, recursive=effect.after is None, commit=effect.commit), step)
        if (target := self.project.relative(effect.path.text)) is not None:  # It may be the only copy.
            self.state(target).problem = "it was moved here from outside the project"
        else:
            self.not_undoable[effect.path.text] = OUTSIDE

    def _files_under(self, folder: str) -> list[str]:
        paths = {*self.project.files_under(folder), *(path for path in self.states if path.startswith(f"{folder}/"))}
        return sorted(path for path in paths if (state := self.state(path)).content or state.pending or state.problem)

    def _move_back(self, effect: Effect, source: str, target: str, step: EffectStep) -> None:
        is_new = [self._visit(path, step) for path in (source, target)]
        moved, old = self.state(target), self.state(source)
        is_there = moved.content is not None or bool(moved.pending or moved.problem)
        is_back = old.content is not None and not old.pending
        if not all(is_new) or source == target or (is_back and not (effect.sure and is_there)):
            return
        self.moves.append((source, target))
        if not (moved.problem or old.problem):
            (moved if is_there else old).problem = self._move_problem(effect, source, target)
        if moved.problem and not (old.problem or is_back):
            old.problem = f"it was moved to {target}, which is left alone"
        if moved.problem or old.problem:
            return
        self.states[source], self.states[target] = moved, WalkedFile(None, held=moved.held, replaced=moved.content)
        moved.held.add(identity(moved.content))
        if not effect.fresh:
            self.states[target].undo(replace(effect, kind="remove", guessed=True, after=None, label="mv"))

    def _move_problem(self, effect: Effect, source: str, target: str) -> str:
        moved, old = self.state(target), self.state(source)
        if not (self.project.allows(target) and self.project.allows(source)):
            return OUTSIDE
        if old.content is not None and not (old.pending and old.trusted):
            return f"it was moved from {source}, where a file is again"
        if moved.content is None and not moved.pending:
            return f"it was moved to {target}, which is gone"
        if not effect.sure and source not in self.project.git.files:
            return f"the log does not show that its move from {source} succeeded"
        is_as_left = effect.after is None or moved.pending or moved.matched or moved.holds(effect.after)
        return "" if is_as_left else CHANGED
