"""The preset plugin interface: what it takes to record and replay one particular program."""

import re
from collections.abc import Mapping, Sequence

from agentrewind_cli.engine.codec import Noise
from agentrewind_cli.session.events import Request

_LAUNCHERS = ("npx", "bunx", "pnpx", "node", "bun", "uvx", "env", "timeout", "nice", "nohup")
_LAUNCHER_ARGUMENT = r"-.*|\w+=.*|[\d.]+[smhd]?"


class Preset:
    name: str
    programs: tuple[str, ...] = ()
    """The names of its executable and of its packages."""
    arguments: tuple[str, ...] = ()
    """Put in after the program's name, in every mode. The session stores the command without them."""
    variables: Mapping[str, str] = {}
    """Set in every mode, such as to turn off update checks."""
    noise: Noise = Noise()
    """Applies to the whole of a session in which `recognises` finds the program."""

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        """What it needs of `--intercept`. A provider's own host then leads to that provider's upstream."""
        return []

    def recognises(self, request: Request) -> bool:
        """Whether the program wrote this recorded request, however it was started. Look at the body."""
        return False


def position_in(command: Sequence[str], preset: Preset) -> int | None:
    """Which word of the command names the preset's program: the first that does not merely launch another."""
    for position, word in enumerate(command):
        if not (_names(word, _LAUNCHERS) or (position and re.fullmatch(_LAUNCHER_ARGUMENT, word))):
            return position if _names(word, preset.programs) else None
    return None


def _names(word: str, programs: Sequence[str]) -> bool:
    path = "/" + re.sub(r"(?<=\w)@[^/]*$|\.(exe|cmd)$", "", word.replace("\\", "/"))
    return any(path.endswith(f"/{name}") or (name.startswith("@") and f"/{name}/" in path) for name in programs)
