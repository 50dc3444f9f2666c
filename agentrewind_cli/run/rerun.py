"""Decides which program a session runs again, whether it may run, and which of its tools will really run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.errors import DamagedSession, RewindError
from agentrewind_cli.gateway.source import check_replayable
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Program
from agentrewind_cli.session.events import HttpCall, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.store.command_paths import expanded
from agentrewind_cli.store.folder import STORE_NAME
from agentrewind_cli.store.former_project import follower, from_outside
from agentrewind_cli.store.reader import StoredSession, holds_any
from agentrewind_cli.store.vault import Vault, VaultLocked


class Unwrapped(Struct):
    """The tools that the recording shows only in model traffic, and that will therefore run again."""

    names: list[str] = []
    destructive: list[ToolCall] = []


def program_for(session: Session, command: Sequence[str], *, trust: bool, folder: Path | None = None) -> Program:
    """Returns the user's command in the current folder, or else the stored one in its folder. `folder` has priority."""
    check_replayable(session)
    if command:
        return Program(command=list(command), folder=folder or Path.cwd())
    if not session.meta.command or not isinstance(session, StoredSession):
        raise RewindError(f"{session.id} stores no command.", "Give yours after `--`.")
    if session.meta.foreign and not trust:
        problem = f"{session.id} came from elsewhere, and would run: {shlex.join(session.meta.command)}."
        raise RewindError(problem, "Pass --trust to allow that, or give your own command after `--`.")
    folder = folder or _stored_folder(session)
    return Program(command=_stored_command(session, folder), folder=folder)


def unwrapped_tools(session: Session) -> Unwrapped:
    try:
        if not _may_ask_for_tools(session):
            return Unwrapped()
        from agentrewind_cli.analysis.timeline import timeline

        events = (row.event for row in timeline(session, installed()))
        calls = [call for call in events if isinstance(call, ToolCall) and call.observed and call.outcome != "refused"]
    except DamagedSession:  # The replay will fail later, and will say why.
        calls = []
    return Unwrapped(list(dict.fromkeys(call.name for call in calls)), list(filter(_is_destructive, calls)))


def _may_ask_for_tools(session: Session) -> bool:
    """This is a quick search for the codecs' words, because reading every response takes longer than the replay."""
    if not isinstance(session, StoredSession) or session.meta.source:
        return True
    registry = installed()
    if holds_any(session.path, {word for codec in registry.codecs for word in codec.tool_call_words}):
        return True
    if without_words := [codec for codec in registry.codecs if not codec.tool_call_words]:
        calls = (event for event in session.stream() if isinstance(event, HttpCall))
        return any(codec_of(call, registry) in without_words for call in calls)
    return False


def _is_destructive(call: ToolCall) -> bool:
    if call.category not in ("bash", "edit", "write"):
        return False
    from agentrewind_cli.analysis.effects.hints import hint_for

    return hint_for(call) is not None


def _stored_command(session: StoredSession, folder: Path) -> list[str]:
    try:
        vault = Vault(session.path, session.meta.uid).read()
    except VaultLocked:
        vault = {}
    command: list[str] = restore_value(expanded(session.meta, folder), vault)
    command = from_outside(session, folder, command)
    if session.meta.command_paths:
        return command
    follow = follower(session, folder)
    return [follow(word, command[:index]) for index, word in enumerate(command)]


def _stored_folder(session: StoredSession) -> Path:
    # The stored folder is relative to a store, and a bundle or a session outside a store has none.
    if session.meta.foreign and (session.path.parent.name != STORE_NAME or not session.folder.is_dir()):
        return Path.cwd()
    if not session.folder.is_dir():
        problem = f"{session.id} ran in {session.folder}, which does not exist."
        raise RewindError(problem, "Give the command after `--` to run it in the current folder.")
    return session.folder
