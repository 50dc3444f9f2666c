"""Finds the preset for a command or a recording. One that fails is left out, and stops nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from agentrewind_cli.engine.interfaces import Noise, Preset, position_in
from agentrewind_cli.engine.registry import Registry, report_broken
from agentrewind_cli.session.events import Event, ModelCall, Request

_T = TypeVar("_T")


def for_command(
    command: Sequence[str], environ: Mapping[str, str], registry: Registry
) -> tuple[Preset | None, list[str]]:
    """With what it wants intercepted."""
    for preset in registry.presets.values() if command else ():
        if (position := position_in(command, preset)) is not None:
            return preset, _safely(preset, partial(preset.intercept, command[position + 1 :], environ)) or []
    return None, []


def with_arguments(command: list[str], preset: Preset | None) -> list[str]:
    position = position_in(command, preset) if preset else None
    if preset is None or position is None:
        return command
    return [*command[: position + 1], *preset.arguments, *command[position + 1 :]]


def noise_in(events: Iterable[Event], registry: Registry) -> Noise:
    """That of every program that wrote the first model call to some endpoint."""
    first: dict[tuple[str, str], Request] = {}
    for event in events:
        if isinstance(event, ModelCall) and event.request:
            first.setdefault((event.request.route, event.request.endpoint), event.request)
    noise = Noise()
    for preset in registry.presets.values():
        if any(_safely(preset, partial(preset.recognises, request)) for request in first.values()):
            noise += preset.noise
    return noise


def _safely(preset: Preset, ask: Callable[[], _T]) -> _T | None:
    try:
        return ask()
    except Exception as error:
        report_broken(preset.name, error)
        return None
