"""The files that Claude Code keeps outside a project."""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import OwnFiles, as_list, as_object, dumps, try_loads
from agentrewind_plugins.presets.own_files import has_flag, newest, without_refresh_tokens
from agentrewind_plugins.presets.settings import folder, home, text_of, values_of

_LOGS = (
    *("projects", "history.jsonl", "file-history", "debug", "logs", "backups", "paste-cache", "image-cache"),
    *("sessions", "session-env", "shell-snapshots", "todos", "telemetry", "downloads", "ide", "jobs", "*.log"),
)
_VARIABLES = ("CLAUDE_CODE_PLUGIN_CACHE_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR")
_LOG_VARIABLES = ("CLAUDE_CODE_DEBUG_LOGS_DIR", "CLAUDE_CODE_TMPDIR")
_LONGEST_ENTRY = 200
_KEY = "ANTHROPIC_API_KEY"
_KEY_END = 20
"""It remembers this many characters of each key about which it has asked the user."""
_MOST_SEARCHED = 200


def own_files(arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
    own = cwd / folder(environ, "CLAUDE_CONFIG_DIR", ".claude")
    state = cwd / folder(environ, "CLAUDE_CONFIG_DIR", "") / ".claude.json"
    config, data = folder(environ, "XDG_CONFIG_HOME", ".config"), folder(environ, "XDG_DATA_HOME", ".local/share")
    cache = folder(environ, "XDG_CACHE_HOME", ".cache")
    paths: dict[Path, tuple[str, ...]] = {
        own: _LOGS,
        state: (),
        state.with_name(".claude.json.backup"): (),
        cache / "claude-cli-nodejs": ("*",),
        cache / "claude": ("*",),
        folder(environ, "XDG_CACHE_HOME", "Library/Caches") / "claude-cli-nodejs": ("*",),
        folder(environ, "XDG_STATE_HOME", ".local/state") / "claude": ("*",),
        # It adds its local settings to git's ignore file, and registers itself for its own kind of link.
        config / "git" / "ignore": (),
        config / "mimeapps.list": (),
        data / "applications": (),
        cache / "dconf": (),
        home(environ) / ".cache" / "dconf": (),
    }
    paths |= {Path(environ[name]): () for name in _VARIABLES if environ.get(name)}
    paths |= {Path(environ[name]): ("*",) for name in _LOG_VARIABLES if environ.get(name)}
    projects = own / "projects"
    return OwnFiles(
        paths=paths,
        variables=("CLAUDE_CONFIG_DIR", *_VARIABLES, *_LOG_VARIABLES),
        installed=("local",),
        settings=(
            *(state, own / ".config.json", own / "settings.json"),
            *(own / "plugins" / name for name in ("installed_plugins.json", "known_marketplaces.json")),
        ),
        logins=(Path(environ.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or own) / ".credentials.json",),
        memory=tuple(projects / project_entry(str(root)) / "memory" for root in _memory_roots(cwd)),
        continued=_continued(arguments, projects, projects / project_entry(str(cwd))),
        projects=projects,
    )


def project_entry(path: str) -> str:
    """It counts in UTF-16, as JavaScript does. A long name is cut, and ends in a hash."""
    units = [unit for (unit,) in struct.iter_unpack("<H", path.encode("utf-16-le", "replace"))]
    name = re.sub(r"[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_ENTRY:
        return name
    number, digits = 0, ""
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)
    while number or not digits:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_ENTRY]}-{digits}"


def rerun_settings(name: str, text: str, environ: Mapping[str, str], dummy: Callable[[str], str]) -> str:
    """It asks whether to use a key that it has not seen. The dummy gets the answer that the user's key has."""
    if name == ".credentials.json":
        return without_refresh_tokens(text, dummy("REFRESH_TOKEN"))
    if name not in (".claude.json", ".config.json") or not isinstance(state := try_loads(text), dict):
        return text
    answers, key = as_object(state, "customApiKeyResponses"), environ.get(_KEY, "").strip()
    is_unwanted = key[-_KEY_END:] in as_list(answers.get("rejected")) if key else "oauthAccount" in state
    answer, other = ("rejected", "approved") if is_unwanted else ("approved", "rejected")
    end = dummy(_KEY)[-_KEY_END:]
    state["customApiKeyResponses"] = {
        answer: [*as_list(answers.get(answer)), end],
        other: [each for each in as_list(answers.get(other)) if each != end],
    }
    return dumps(state).decode()


def _memory_roots(cwd: Path) -> list[Path]:
    """All worktrees of a repository share the memory of its first one."""
    root = next((each for each in (cwd, *cwd.parents) if (each / ".git").exists()), cwd)
    first = re.match(r"gitdir: (.+)/\.git/worktrees/", text_of(root / ".git"))
    return list(dict.fromkeys([cwd, root, (root / first[1]).resolve() if first else root]))


def _continued(arguments: Sequence[str], projects: Path, here: Path) -> tuple[Path, ...] | None:
    if has_flag(arguments, "-c", "--continue"):
        logs = newest(here.glob("*.jsonl"))
    elif (wanted := next(iter(values_of(arguments, "-r", "--resume")), "-")).startswith("-"):
        return None
    elif re.fullmatch(r"[0-9a-fA-F-]{36}", wanted):
        logs = tuple(projects.glob(f"*/{wanted}.jsonl"))
    elif wanted.endswith(".jsonl"):
        return None
    else:
        title = f'"customTitle":{dumps(wanted).decode()}'
        logs = newest(log for log in newest(here.glob("*.jsonl"), _MOST_SEARCHED) if title in text_of(log))
    return (*logs, *(result for log in logs for result in log.with_suffix("").glob("tool-results/*.*")))
