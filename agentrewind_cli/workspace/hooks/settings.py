"""Reads and changes the file in which a coding agent keeps its hooks."""

import contextlib
import json
import os
import shlex
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentrewind_cli.engine.coding_agents import CodingAgent
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.files import replacing_file
from agentrewind_cli.workspace.hooks.json_edits import Place, with_item, without_item

HOOK_MODULE = "agentrewind_cli.hook"
PYTHON_FLAGS = ("-E", "-P")
"""With these, neither the agent's variables nor a file of the project can change what the hook imports."""
_BOM = "\ufeff"


def hook_command(agent: CodingAgent, moment: str) -> str:
    """The shell hides every failure, even that of a Python which is gone. The agent would show it to the model."""
    keys = (f"{field}={key}" for field, key in agent.hook_keys.items())
    arguments = [*PYTHON_FLAGS, "-m", HOOK_MODULE, agent.name, moment, *keys]
    if sys.platform == "win32":
        return f'"{Path(sys.executable).as_posix()}" {" ".join(arguments)} || exit 0'
    return f"{shlex.join([sys.executable, *arguments])} >/dev/null 2>&1 || cat >/dev/null"


class HookSettings:
    """A JSON object with a list of entries for each event under `hooks`."""

    def __init__(self, agent: CodingAgent, path: Path) -> None:
        self.path = path
        self._agent = agent
        data = b""
        with contextlib.suppress(FileNotFoundError):
            data = path.read_bytes()
        try:
            text = data.decode()
            self._bom = _BOM if text.startswith(_BOM) else ""
            self._text = text.removeprefix(_BOM) if text.removeprefix(_BOM).strip() else "{}\n"
            settings = json.loads(self._text)
        except (ValueError, RecursionError) as error:
            raise RewindError(f"{path} is not valid JSON: {error}.", "Repair it, and try again.") from None
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        if not isinstance(hooks, dict) or not all(isinstance(hooks.get(name, []), list) for name in agent.hook_events):
            problem = f"{path} is not an object with a list for each event under `hooks`."
            raise RewindError(problem, "Repair it, and try again.")
        self.are_hooks_off = settings.get("disableAllHooks") is True

    @property
    def is_empty(self) -> bool:
        return not json.loads(self._text)

    def commands(self) -> dict[str, list[str]]:
        """Returns our commands for each event that has some."""
        found: dict[str, list[str]] = {}
        for place, command in self._own():
            found.setdefault(str(place[1]), []).append(command)
        return found

    def add_hooks(self) -> bool:
        """Returns whether that changed anything."""
        wanted = {event: [hook_command(self._agent, moment)] for event, moment in self._agent.hook_events.items()}
        if self.commands() == wanted:
            return False
        self.remove_hooks()
        if "hooks" not in json.loads(self._text):
            self._text = with_item(self._text, [], "hooks", {})
        for event, (command,) in wanted.items():
            entry = self._agent.hook_entry(command)
            if event in json.loads(self._text)["hooks"]:
                self._text = with_item(self._text, ["hooks", event], None, entry)
            else:
                self._text = with_item(self._text, ["hooks"], event, [entry])
        return True

    def remove_hooks(self) -> bool:
        """Returns whether there were any. A hook that the user has put beside ours stays."""
        before = self._text
        while own := next(self._own(), None):
            place = list(own[0])
            while len(place) > 1 and self._is_alone(place):
                place.pop()
            self._text = without_item(self._text, place)
        return self._text != before

    def save(self) -> None:
        """A link stays a link. The file is replaced in one step, unless that would lose its owner or another name."""
        real, data = Path(os.path.realpath(self.path)), (self._bom + self._text).encode()
        real.parent.mkdir(parents=True, exist_ok=True)
        old = real.stat() if real.exists() else None
        if old and not os.access(real, os.W_OK):
            raise RewindError(f"{self.path} is read-only.", "Allow writing to it, and try again.")
        if old and (old.st_nlink > 1 or (sys.platform != "win32" and old.st_uid != os.geteuid())):
            real.write_bytes(data)
            return
        with replacing_file(real, 0o600 if old else 0o666) as file:
            file.write(data)
            if old:
                os.chmod(file.name, stat.S_IMODE(old.st_mode))

    def _own(self) -> Iterator[tuple[Place, str]]:
        return _with_our_command(json.loads(self._text).get("hooks"), ["hooks"])

    def _is_alone(self, place: Place) -> bool:
        """Whether what holds this value has no other use. An entry's own fields, such as its matcher, are none."""
        holder = json.loads(self._text)
        for key in place[:-1]:
            holder = holder[key]
        return len(holder) == 1 or (isinstance(holder, dict) and len(place) > 2)


def _with_our_command(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str) and f" -m {HOOK_MODULE} " in value and len(place) > 2:
        yield place, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _with_our_command(inner, [*place, key])
