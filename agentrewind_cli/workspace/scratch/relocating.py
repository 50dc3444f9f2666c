"""Moves absolute paths into a copy that is at another path, so that they do not lead back to the real files."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from agentrewind_cli.store.command_paths import is_script, path_pattern, quoted_to_fit
from agentrewind_cli.workspace.listing import is_below

LARGEST_SCRIPT = 256 << 10
_LONGEST_SHEBANG = 127
_NAMES_ITS_PLACE = re.compile(
    r"/(?:site-packages/(?:[^/]+\.(?:pth|egg-link)|_[^/]*editable[^/]*\.py|[^/]+/direct_url\.json)"
    r"|pyvenv\.cfg|node_modules/\.bin/[^/]+|\.git|[^/]*\.git/(?:modules/.+/)?config(?:\.worktree)?"
    r"|worktrees/[^/]+/(?:gitdir|commondir|config\.worktree))$"
)
"""The files in which installers and git write the absolute path of a project or an environment."""
_FOLDER_VARIABLES = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


def in_mirror(mirror: str, path: str) -> str:
    """Returns the place of a real path in a mirror, which is a folder that stands for the root of the file system."""
    return (mirror + os.path.splitdrive(path)[1]).rstrip(os.sep)


def may_name_its_place(path: str) -> bool:
    folder = os.path.dirname(path)
    if os.path.basename(folder) in ("bin", "Scripts"):
        return os.path.exists(os.path.join(folder, os.pardir, "pyvenv.cfg"))
    return _NAMES_ITS_PLACE.search(path.replace(os.sep, "/")) is not None


class Relocator:
    def __init__(self, mirror: str, moved: Sequence[str]) -> None:
        self._mirror = mirror
        self.moved = moved
        self._pattern = re.compile(path_pattern(moved))

    def twin(self, path: str) -> str:
        return in_mirror(self._mirror, path)

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda found: in_mirror(self._mirror, found[0]), text)

    def command(self, command: Sequence[str]) -> list[str]:
        return [self._word(word, command[:index]) for index, word in enumerate(command)]

    def variables(self, environ: Mapping[str, str], outside: Sequence[str]) -> dict[str, str]:
        """HOME and its like move only if the recording wrote one of the `outside` paths below them."""
        moved = {name: self.text(value) for name, value in environ.items()}
        for name in filter(environ.get, _FOLDER_VARIABLES):
            folder = os.path.realpath(environ[name])
            if any(is_below(path, folder) for path in outside):
                moved[name] = in_mirror(self._mirror, folder)
        return moved

    def link_target(self, target: str) -> str:
        return in_mirror(self._mirror, target) if any(is_below(target, path) for path in self.moved) else target

    def content(self, data: bytes) -> bytes:
        if b"\0" in data:
            return data
        old = os.fsdecode(data)
        first, line_end, rest = (new := self.text(old)).partition("\n")
        is_too_long = len(first) > _LONGEST_SHEBANG or " " in self._mirror
        if first.startswith("#!" + self._mirror) and is_too_long and re.search(r"/python[\d.]*$", first):
            # The shell reads the second line as a command, and Python reads it as a string.
            new = f"#!/bin/sh\n'''exec' {shlex.quote(first[2:])} \"$0\" \"$@\" #'''{line_end}{rest}"
        return os.fsencode(new)

    def _word(self, word: str, earlier_words: Sequence[str]) -> str:
        def moved(found: re.Match[str]) -> str:
            mirror = quoted_to_fit(self._mirror, word[: found.start()], in_script=is_script(earlier_words))
            return in_mirror(mirror, found[0])

        return self._pattern.sub(moved, word)
