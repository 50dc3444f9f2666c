"""One thing that a tool call did to one path."""

from dataclasses import dataclass
from typing import Literal

from agentrewind_cli.analysis.rollback.words import HERE, Word

Kind = Literal[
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
    "mkdir",
    "other",  # Destroys something that is not a project file, such as a branch.
    "unknown",  # A program whose effects cannot be told.
]


@dataclass(frozen=True)
class Effect:
    kind: Kind
    label: str
    """The command or tool, such as `rm` or `git clean`."""
    path: Word = HERE
    source: Word = HERE
    """What was moved or copied to `path`."""
    into: bool | None = False
    """Whether a move or copy went into the folder `path`. None when the command does not show it."""
    recursive: bool = False
    sure: bool = True
    """False if it may not have happened."""

    before: str | None = None
    after: str | None = None
    """The file's whole text, where that is known."""
    added: str | None = None
    diff: str | None = None
    edits: tuple[tuple[str, str, bool], ...] = ()
    sed: str | None = None
    backup: str | None = None
    advice: str = ""
    """How to undo it by hand, where only the command's reader can tell."""
