"""Decides which program a session runs again, and whether it may run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.source import check_replayable
from agentrewind_cli.program.child import Program
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.store.command_paths import expanded
from agentrewind_cli.store.former_project import follower, from_outside
from agentrewind_cli.store.own_folders import STORE_NAME
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.vault import Vault, VaultLocked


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
