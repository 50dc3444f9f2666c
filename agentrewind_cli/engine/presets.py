"""Finds the preset for a command or for a recording."""

import re
from collections.abc import Iterable, Mapping, Sequence

from agentrewind_cli.engine.interfaces import Noise, Preset
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.events import Event, ModelCall, Request

_LAUNCHERS = ("npx", "bunx", "pnpx", "node", "bun", "uvx", "env", "timeout", "nice", "nohup")
_LAUNCHER_PAIRS = r"python[\d.]* -m|(?:uv|pipx|poetry) run|(?:pnpm|yarn) dlx|(?:npm|pnpm) exec"
_LAUNCHER_ARGUMENT = r"-.*|\w+=.*|[\d.]+[smhd]?"


def for_command(
    command: Sequence[str], environ: Mapping[str, str], registry: Registry
) -> tuple[Preset | None, list[str]]:
    """Returns the command's preset, and the hosts that the preset needs to have intercepted."""
    for preset in registry.presets.values() if command else ():
        if (position := _position_in(command, preset)) is not None:
            return preset, preset.intercept(command[position + 1 :], environ)
    return None, []


def with_arguments(command: list[str], preset: Preset | None) -> list[str]:
    position = _position_in(command, preset) if preset else None
    if preset is None or position is None:
        return command
    return [*command[: position + 1], *preset.arguments, *command[position + 1 :]]


def invocation(command: Sequence[str], environ: Mapping[str, str], preset: Preset) -> tuple[list[str], dict[str, str]]:
    """Returns the program's own arguments, and its variables with those that a launcher such as `env` sets."""
    if (position := _position_in(command, preset)) is None:
        return [], dict(environ)
    settings = dict(word.split("=", 1) for word in command[:position] if re.match(r"\w+=", word))
    return list(command[position + 1 :]), {**environ, **settings}


def chosen_folder(command: Sequence[str], preset: Preset | None) -> str:
    """Returns the folder that a flag tells the program to work in. It is empty if there is no such flag."""
    arguments = invocation(command, {}, preset)[0] if preset else []
    flags = "|".join(map(re.escape, preset.folder_flags if preset else ()))
    found = re.findall(rf"\0(?:{flags})[\0=]([^\0]+)", "\0" + "\0".join(arguments)) if flags else []
    return found[-1] if found else ""


def presets_in(events: Iterable[Event], registry: Registry) -> list[Preset]:
    """Returns every preset that recognises the first model call to some endpoint."""
    first: dict[tuple[str, str], Request] = {}
    for event in events:
        if isinstance(event, ModelCall) and event.request:
            first.setdefault((event.request.route, event.request.endpoint), event.request)
    return [preset for preset in registry.presets.values() if any(map(preset.recognises, first.values()))]


def noise_in(events: Iterable[Event], registry: Registry) -> Noise:
    return sum((preset.noise for preset in presets_in(events, registry)), Noise())


def _position_in(command: Sequence[str], preset: Preset) -> int | None:
    """Returns which word names the preset's program. Only launchers and their arguments may come before it."""
    position = 0
    while position < len(command):
        word = command[position]
        if re.fullmatch(rf"(?:.*[/\\])?(?:{_LAUNCHER_PAIRS})", " ".join(command[position : position + 2])):
            position += 2
        elif _is_one_of(word, _LAUNCHERS) or (position and re.fullmatch(_LAUNCHER_ARGUMENT, word)):
            position += 1
        else:
            return position if _is_one_of(word, preset.programs) else None
    return None


def _is_one_of(word: str, programs: Sequence[str]) -> bool:
    path = "/" + re.sub(r"(?<=\w)@[^/]*$|\.(exe|cmd)$", "", word.replace("\\", "/"))
    return any(path.endswith(f"/{name}") or (name.startswith("@") and f"/{name}/" in path) for name in programs)
