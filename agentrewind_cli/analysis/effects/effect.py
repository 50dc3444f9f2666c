"""One thing that a tool call did to one path."""

from dataclasses import dataclass, field, replace
from typing import Literal

from agentrewind_cli.analysis.effects.sed import Sed
from agentrewind_cli.analysis.effects.words import HERE, Word, inside

EffectKind = Literal[
    "create",  # A file where none was.
    "write",  # New content, whatever was there.
    "edit",  # New content made from the old.
    "append",
    "remove",
    "move",
    "copy",
    "discard",  # git put its own version in place of the working one.
    "clean",  # git removed untracked files.
    "read",
    "look",  # The call printed something about files. The output is in `after`.
    "mkdir",
    "chmod",
    "differs",  # git showed that the file differs from its own copy.
    "stage",  # git may have stored the files as they are now.
    "other",  # Destroys something that is not a project file, such as a branch.
    "unknown",  # A program whose effects cannot be told.
]


@dataclass(frozen=True)
class Effect:
    kind: EffectKind
    label: str
    """The command or tool, such as `rm` or `git clean`."""
    path: Word = HERE
    source: Word = HERE
    """What was moved or copied to `path`."""
    typed: tuple[tuple[str, str], ...] = ()
    """The paths with a `..` or a final slash, in normal form and as typed. The two differ after a link."""
    into: bool | None = False
    """Whether a move or copy went into the folder `path`. None when the command does not show it."""
    recursive: bool = False
    sure: bool = True
    """False if it may not have happened."""
    guessed: bool = False
    """The command named a pattern or a folder, and this file may have been among its files."""
    fresh: bool = False
    """Nothing was at `path` before this move or mkdir. A copy with a backup's name also counts as new."""
    may_replace: bool = False
    """A patch "added" the file, which also succeeds where there is one."""
    renamed: bool = False
    """A new file was renamed over `path`, so a link at `path` was replaced and not followed."""
    step: int = -1
    turn: int = 0
    """How many prompts the user had given. Between two of them, the user may have changed any file."""

    before: str | None = None
    after: str | None = None
    """The file's whole text, where that is known."""
    seen_at: int | None = None
    """The earlier step that showed `before`, if this one did not."""
    stale: bool = False
    """A script with unknown effects ran after that step, or the user had a turn."""
    verbatim: bool = False
    """`before` has the file's own line ends and BOM, which the tools that show a file to a model often drop."""
    trimmed: bool = False
    """`before` is a command's output, which has lost the blank space at its ends."""
    entries: tuple[str, ...] = ()
    """For a moved folder: the files that the log had shown in it."""
    added: str | None = None
    diff: str | None = None
    edits: tuple[tuple[str, str, bool], ...] = ()
    sed: Sed | None = None
    shape: Literal["", "line", "sorted"] = ""
    """What is known of an unknown result: it has at least one more line, or the same lines in another order."""
    in_place: "Effect | None" = None
    """For a filter's output: the edit that it becomes if it is then moved over the filter's input."""
    mode: str = ""
    """The mode argument of chmod."""
    earlier: tuple["Effect", ...] = ()
    """If `before` is unknown: the session's earlier changes to the file, which an older copy may lack."""
    last_look: "Effect | None" = field(default=None, repr=False, compare=False)
    """The last look of this turn, or the last move, removal or chmod. Each links to the one before it."""
    clean_text: str | None = None
    """git's copy of the file, if `git status` showed earlier in the turn that the file had not changed."""
    backup: str | None = None
    commit: str | None = None
    """A file and a git revision that may hold the old text."""
    advice: str = ""
    """How to undo it by hand, if the hint cannot be made from the other fields."""

    @property
    def moves_pattern(self) -> bool:
        return self.kind == "move" and self.source.known and self.source.glob and self.path.exact

    @property
    def keeps_content(self) -> bool:
        """Whether the new content is made from the old, and so still holds any work that was in it."""
        return self.kind in ("edit", "append")

    @property
    def may_find_work_done(self) -> bool:
        """Whether the result is the same if someone had made a part of the edit, or all of it, by hand before."""
        if self.kind != "edit" or self.diff or (self.before is not None and self.seen_at is None):
            return False
        if self.sed:
            return not self.sed.only_adds()
        return self.shape == "sorted" or any(everywhere for _, _, everywhere in self.edits)

    @property
    def follows_link(self) -> bool:
        """Whether the effect changes or reads the target of a link at `path`, and not the link itself."""
        is_through = self.kind in ("write", "edit", "append", "copy", "chmod", "read")
        return is_through and not self.renamed and self.label not in ("ln -f", "install")

    def move_of(self, entry: Word) -> "Effect":
        """The move of one file or folder that is part of this move by pattern."""
        return replace(self, source=entry, path=inside(self.path, entry), into=False, guessed=True)
