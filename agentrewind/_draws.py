"""Explicit draws, notes and checkpoints."""

import os
from collections.abc import Callable
from typing import Any, Literal, cast, overload

from agentrewind._scope import Suggestion, about, current, run_url
from agentrewind._values.encoding import describe, outline
from agentrewind_cli.program.client.connection import ask, draw


def uuid() -> str:
    """Returns a random UUID as text. A replay returns the same one."""
    return cast(str, _draw("uuid"))


def clock() -> float:
    """Returns Unix seconds like `time.time`, to the millisecond. A replay returns the same time."""
    return cast(float, _draw("clock") / 1000)


def random() -> float:
    """Returns a number from 0 up to 1. A replay returns the same one."""
    return cast(float, _draw("random"))


@overload
def env(name: str) -> str | None: ...
@overload
def env(name: str, default: str) -> str: ...
def env(name: str, default: str | None = None) -> str | None:
    """Returns an environment variable. A replay returns the same value. A secret is redacted in the recording."""
    value = _draw("env", name)
    return default if value is None else os.fsdecode(value)


def note(text: str = "", data: object = None) -> None:
    """Adds a remark to the recording, such as why a route was chosen. It takes no step and is never compared."""
    if url := run_url():
        ask(url, "note", {"text": str(text), "data": describe(data, "the note's data")}, current.get().headers())


def checkpoint(name: str, state: object = None) -> None:
    """Records a state, and a point to fork from. If a replay reaches another state here, that is drift."""
    if url := run_url():
        body = {"name": name, "state": describe(state, f"the state of the checkpoint {name}")}
        ask(url, "checkpoint", body, current.get().headers())


def checkpoint_outline(name: str, state: object, steady: Callable[[Any], Any], lane: str = "") -> None:
    """Makes a checkpoint for an adapter. A part of the state that cannot be recorded is only named."""
    if url := run_url():
        headers = current.get()._replace(suggestion=Suggestion("", lane)).headers()
        ask(url, "checkpoint", {"name": name, "state": outline(state, f"the state after {name}", steady)}, headers)


def mode() -> Literal["record", "replay", "fork"] | None:
    """Returns the kind of the current run, or None outside a run."""
    url = run_url()
    return about(url)["mode"] if url else None


def _draw(source: str, key: str = "") -> Any:
    return draw(run_url(), source, key, current.get().headers())
