"""The interface of a coding agent that has hooks, or that can go on from a log. docs/reference/plugins.md has more."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from json import dumps
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Message, ModelCall

_NOT_BEFORE = r"(?:(?<![\w.~-])|(?<=\\[nrt]))"
_NOT_AFTER = r"(?![\w+@~-]|\.\w)"


class LogCut:
    """Where `resume` cuts a log, and where the new session works."""

    def __init__(
        self, log: Path, ids: tuple[str, str], before: ModelCall | Message, folder: Path, moves: Mapping[str, str]
    ) -> None:
        self.log = log
        self.old_id, self.new_id = ids
        self.before = before
        """The first event that is left out: a model's reply, or a prompt of the user."""
        self.folder = folder
        """The agent starts here."""
        self._new: dict[str, str] = {}
        for old, new in moves.items():
            self._new = dict(zip(_spellings(old), _spellings(new), strict=True)) | {old: new} | self._new
        self._old = re.compile(f"{_NOT_BEFORE}(?:{'|'.join(map(re.escape, _longest_first(self._new)))}){_NOT_AFTER}")

    def moved(self, value: Any, more: Mapping[str, str] = {}) -> Any:
        """Returns a JSON value with the new folder and id in place of the old. `more` has other texts to replace."""
        if isinstance(value, list):
            return [self.moved(each, more) for each in value]
        if isinstance(value, dict):
            return {self.moved(key, more): self.moved(each, more) for key, each in value.items()}
        if isinstance(value, str):
            for old, new in more.items():
                value = value.replace(old, new)
            return self._old.sub(lambda found: self._new[found[0]], value).replace(self.old_id, self.new_id)
        return value


class CodingAgent(ABC):
    name: str
    """It is also the name of the loader that reads its logs."""
    project_settings: str
    """The file with a project's hooks, relative to the project."""
    hook_events: Mapping[str, Literal["prompt", "before", "after", "stop"]]
    """For each event to hook: whether it comes with a prompt, before or after a tool, or at the end of a turn."""
    hook_keys: Mapping[str, str] = {}
    """Its own names for the fields that a hook reads, such as `session_id`, where they differ."""
    quiet_tools: tuple[str, ...] = ()
    """The tools that change no file themselves, so that a change while one runs is somebody else's."""
    file_tools: tuple[str, ...] = ()
    """The tools, as a hook names them, that change only the files which the log lists, even inside a script."""
    after_install: str = ""
    """What the user must do before the hooks run."""

    @abstractmethod
    def user_settings(self, environ: Mapping[str, str]) -> Path:
        """Returns the file with the hooks for all projects."""

    def hook_entry(self, command: str) -> dict[str, Any]:
        """Returns what is added to an event's list under `hooks`."""
        return {"hooks": [{"type": "command", "command": command, "timeout": 60}]}

    def cut_log(self, cut: LogCut, environ: Mapping[str, str]) -> dict[str, bytes]:
        """Returns the files of the new session by their paths, with the log first. It writes nothing."""
        raise RewindError(f"The plugin {self.name!r} cannot resume a log.")

    def resume_command(self, session_id: str, arguments: Sequence[str]) -> list[str]:
        """Returns the command that goes on with the session. `arguments` are the user's."""
        return [self.name, "--resume", session_id, *arguments]


def _spellings(path: str) -> list[str]:
    """A path may also be in a URL, in a shell command, or in JSON that is itself a string."""
    escaped = dumps(path, ensure_ascii=False)[1:-1]
    in_shell = re.sub(r"""[ '"()&;]""", r"\\\g<0>", path)
    urls = [quote(path, safe, errors="surrogateescape") for safe in ("/", "/!$&'()*+,;=:@")]
    quoted = [path.replace("'", quote_mark) for quote_mark in ("'\\''", "'\"'\"'")]
    return [*urls, *quoted, in_shell, dumps(in_shell)[1:-1], dumps(escaped)[1:-1], dumps(path)[1:-1], escaped]


def _longest_first(texts: Mapping[str, str]) -> list[str]:
    return sorted(texts, key=len, reverse=True)
