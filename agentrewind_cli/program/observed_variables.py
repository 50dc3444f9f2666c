"""What a program does with its variables while it runs.

A session names only the secret variables that it reads. Those that it sets or loads are secrets too, and the .env files
that it opens say where its calls go. The shims report each of these as a kind, a name or path, and a value.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from agentrewind_cli.config.env_files import EnvFiles
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.environment import secret_variables
from agentrewind_cli.store.recorder import Recorder

NAMES_VARIABLE = "AGENTREWIND_VARIABLES"
"""Tells the shims which names to watch."""
_LARGEST_SOURCE = 1 << 20


class VariableObserver:
    def __init__(self, recorder: Recorder, env_files: EnvFiles, program: Program) -> None:
        self._recorder = recorder
        self._env_files = env_files
        self._program = program
        self._sources: set[str] = set()
        self._may_be_loading = True

    def see(self, kind: str, name: str, value: str = "") -> None:
        recorder = self._recorder
        if kind == "read":
            recorder.name_variables([name])
        elif kind == "source" and name not in self._sources:
            self._sources.add(name)
            recorder.name_variables(_in_file(recorder.unused_variables, name))
        elif kind == "set":
            recorder.learn_variables({name: value})
            recorder.expect_variables(secret_variables({name: value}))
        elif kind == "default":
            self._env_files.defaults.setdefault(name, value)
        elif kind == "opened" and (file := self._env_files.add(Path(name), is_loaded=self._may_be_loading)):
            for each in file.readings():
                recorder.learn_variables(dict([each]))
            if self._may_be_loading:
                recorder.keep_env_file(file.path)
                recorder.expect_variables(variables := secret_variables(file.settings))
                recorder.name_variables([name for source in self._sources for name in _in_file(variables, source)])

    def see_a_call(self) -> None:
        """Notes the first live call. A file that is opened after it is data for the agent, not its configuration."""
        self._may_be_loading = False

    def see_command(self) -> None:
        """Looks for variables' names in the command, its script and its executable. Other languages have no shim."""
        self._recorder.name_variables(list(_in_command(self._recorder.unused_variables, self._program)))


def _in_command(names: Collection[str], program: Program) -> Iterator[str]:
    command, folder = program.command, program.folder
    if names and command:
        yield from _mentioned(names, os.fsencode(" ".join(command)))
        executable = shutil.which(command[0]) if os.path.basename(command[0]) == command[0] else folder / command[0]
        scripts = [folder / word for each in command[1:] for word in each.split()[:50] if len(word) < 500]
        has_shim = re.fullmatch(r"(python|node)[\d.]*", os.path.basename(command[0]))
        for path in scripts if has_shim or not executable else [executable, *scripts]:
            yield from _in_file(names, path)


def _in_file(names: Collection[str], path: Path | str) -> list[str]:
    if names and os.path.isfile(path) and "env" not in os.path.basename(path).split("."):
        import mmap

        with (
            contextlib.suppress(OSError, ValueError),
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if len(content) <= _LARGEST_SOURCE:
                return _mentioned(names, content[:])
            return [name for name in names if content.find(os.fsencode(name)) >= 0]
    return []


def _mentioned(names: Collection[str], source: bytes) -> list[str]:
    """The names that the source mentions. A settings class may write one in lower case, or give its prefix apart."""
    lowered = source.lower()

    def has(pattern: bytes, text: bytes) -> bool:
        return text in lowered and re.search(pattern % re.escape(text), lowered) is not None

    def is_there(name: bytes) -> bool:
        cuts = (found.end() for found in re.finditer(b"_", name))
        return has(rb"\b%b\b", name) or any(
            has(rb"['\"]%b['\"]", name[:at]) and has(rb"\b%b\b", name[at:]) for at in cuts
        )

    return [name for name in names if is_there(os.fsencode(name).lower())]
