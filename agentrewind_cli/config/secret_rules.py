"""What counts as a secret here and now. Everything that stores, shows or sends text gets its rules from here."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from agentrewind_cli.config.env_files import EnvFiles
from agentrewind_cli.config.file import load_config
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.redaction.values import is_stand_in
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.session_filter import project_of
from agentrewind_cli.store.vault import Vault, VaultLocked


def secret_rules(
    patterns: Sequence[str] = (),
    sessions: Iterable[Session] = (),
    *,
    folder: Path | None = None,
    env_files: EnvFiles | None = None,
    environ: Mapping[str, str] = os.environ,
    for_run: bool = False,
) -> Rules:
    """The built-in rules, the user's variables, .env files and patterns, and those of the sessions and their projects.

    `folder` and `env_files` are a program's. The configuration can turn redaction off only `for_run`, never for what
    is checked or sent to others.
    """
    sessions, here = list(sessions), folder or Path.cwd()
    projects = {Path(project_of(session)): session.meta.env_files for session in sessions}
    others = [each for each in dict.fromkeys([Path.cwd(), *projects]) if each != here and _is_folder(each)]
    config = load_config(here, *others).redaction
    kept = (pattern for session in sessions for pattern in patterns_of(session))
    rules = Rules(dict.fromkeys([*config.patterns, *kept, *patterns]), enabled=config.enabled or not for_run)
    for name, value in sorted(environ.items()):
        rules.learn_variable(name, value)
    nearby = (EnvFiles(each, known=projects.get(each, ())) for each in (others if env_files else [here, *others]))
    found = (file for each in (*filter(None, [env_files]), *nearby) for file in each.all)
    for file in {file.path: file for file in found}.values():
        for name, value in file.readings():
            if not is_stand_in(value) or value in file.settings.values():
                rules.learn_variable(name, value)
    return rules


def patterns_of(session: Session) -> list[str]:
    """The patterns that --redact gave when the session was recorded, if its vault can be read."""
    if isinstance(session, StoredSession):
        with contextlib.suppress(VaultLocked):
            return Vault(session.path, session.meta.uid).patterns()
    return []


def _is_folder(path: Path) -> bool:
    return path.is_absolute() and os.path.isdir(path)
