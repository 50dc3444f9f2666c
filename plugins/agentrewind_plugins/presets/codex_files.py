"""The files that Codex keeps outside a project."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from agentrewind.plugin import OwnFiles, as_object, try_loads
from agentrewind_plugins.presets.own_files import newest
from agentrewind_plugins.presets.settings import folder, text_of

_LOGS = (
    *("sessions", "archived_sessions", "history.jsonl", "log", "*.log", "shell_snapshots", "tmp", ".tmp", "worktrees"),
    # Its databases name the real logs by their paths. It makes them again from the logs that it finds.
    *("*.sqlite", "*.sqlite-*", "sqlite", "thread-writer-locks", "tui-thread-*", "generated_images"),
)
_CANDIDATES = 3


def own_files(arguments: Sequence[str], environ: Mapping[str, str], cwd: Path, settings: Mapping[str, Any]) -> OwnFiles:
    own = cwd / folder(environ, "CODEX_HOME", ".codex")
    elsewhere = (environ.get("CODEX_SQLITE_HOME"), settings.get("sqlite_home"), settings.get("log_dir"))
    return OwnFiles(
        paths={own: _LOGS} | {Path(path).expanduser(): _LOGS for path in elsewhere if path and isinstance(path, str)},
        variables=("CODEX_HOME", "CODEX_SQLITE_HOME"),
        installed=("packages", "bin"),
        settings=(own / "config.toml", *own.glob("*.config.toml")),
        logins=(own / "auth.json", own / ".credentials.json"),
        # It adds a rule for each command that the user allows for good, and tells the model about them.
        memory=(own / "memories", own / "rules"),
        continued=_continued(arguments, own, cwd),
    )


def _continued(arguments: Sequence[str], own: Path, cwd: Path) -> tuple[Path, ...] | None:
    if not (commands := [index for index, word in enumerate(arguments) if word in ("resume", "fork")]):
        return None
    words = arguments[commands[0] + 1 :]
    logs = list(own.glob("sessions/*/*/*/rollout-*"))
    if "--last" in words:
        heads = ((log, _head(log)) for log in newest(logs, len(logs)))
        fitting = (log for log, head in heads if "--all" in words or head.get("cwd") == str(cwd))
        return tuple(islice((log for log in fitting if not isinstance(_head(log).get("source"), dict)), _CANDIDATES))
    rows = (try_loads(line) for line in text_of(own / "session_index.jsonl").splitlines())
    ids = [str(row.get("id")) for row in rows if isinstance(row, dict) and row.get("thread_name") in words]
    ids += [word for word in words if re.fullmatch(r"[0-9a-f-]{36}", word)]
    return tuple(log for log in logs if any(id in log.name for id in ids))


def _head(log: Path) -> Mapping[str, Any]:
    """A sub-agent's log has an object as its `source`."""
    try:
        with log.open("rb") as file:
            return as_object(try_loads(file.readline(1 << 20)), "payload")
    except OSError:
        return {}
