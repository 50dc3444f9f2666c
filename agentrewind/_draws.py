"""Explicit draws, notes and checkpoints."""

import os
from collections.abc import Callable
from typing import Any, Literal, cast, overload

from agentrewind._scope import Suggestion, about, current, run_url
from agentrewind._values.encoding import describe, outline
from agentrewind_cli.program.client.connection import ask, draw


def uuid() -> str:
    """A random UUID as text, the same again on replay."""
    return cast(str, _draw("uuid"))


def clock() -> float:
    """Unix seconds as `time.time` gives them, to the millisecond, the same again on replay."""
    return cast(float, _draw("clock") / 1000)


def random() -> float:
    """A number from 0 up to 1, the same again on replay."""
    return cast(float, _draw("random"))


@overload
def env(name: str) -> str | None: ...
@overload
def env(name: str, default: str) -> str: ...
def env(name: str, default: str | None = None) -> str | None:
    """An environment variable, the same again on replay. A secret is redacted in the recording."""
    value = _draw("env", name)
    return default if value is None else os.fsdecode(value)


def note(text: str = "", data: object = None) -> None:
    """Adds a remark to the recording, such as why a route was chosen. It takes no step and is never compared."""
    if url := run_url():
        ask(url, "note", {"text": str(text), "data": describe(data, "the note's data")}, current.get().headers())


def checkpoint(name: str, state: object = None) -> None:
    """Records state that a replay must reach again, and a point to fork from. Other state on replay is drift."""
    if url := run_url():
        body = {"name": name, "state": describe(state, f"the state of the checkpoint {name}")}
        ask(url, "checkpoint", body, current.get().headers())


def checkpoint_outline(name: str, state: object, steady: Callable[[Any], Any], lane: str = "") -> None:
    """For adapters, whose state the user did not choose for recording."""
    if url := run_url():
        headers = current.get()._replace(suggestion=Suggestion("", lane)).headers()
        ask(url, "checkpoint", {"name": name, "state": outline(state, f"the state after {name}", steady)}, headers)


def mode() -> Literal["record", "replay", "fork"] | None:
    """What kind of run this is, or None outside one."""
    url = run_url()
    return about(url)["mode"] if url else None


def _draw(source: str, key: str = "") -> Any:
    return draw(run_url(), source, key, current.get().headers())
