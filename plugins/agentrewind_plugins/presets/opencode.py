"""OpenCode. Its providers' URLs are built in, or in its settings."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import Noise, OwnFiles, Preset, Request
from agentrewind_plugins.presets.own_files import has_flag, without_refresh_tokens
from agentrewind_plugins.presets.rules import COMPLAINTS, named
from agentrewind_plugins.presets.settings import folder, home, http_urls, strings_named, text_of

_SETTINGS = ("opencode.json", "opencode.jsonc")
_PATH_VARIABLES = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_TUI_CONFIG")


class OpenCode(Preset):
    name = "opencode"
    programs = ("opencode", "opencode-ai")
    folder_flags = ("--dir",)
    # The list of models decides what a request holds, so it must not change between a recording and its replay.
    variables = {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    noise = Noise(
        text=(
            *named(
                "date and machine",
                r"(?m)^  (?:Today's date|Platform): (?P<value>.+)$",
                r"Be aware: (?P<value>OS: \w+, Shell: \S+)",
                r"The current year is (?P<value>\d{4})",
            ),
        ),
        masks=(
            "cwd",
            *named("task ids", r"\bses_[0-9a-f]{12}[0-9A-Za-z]{14}\b"),
            *named(
                "folders",
                r"Use `(?P<value>[^`\n]+)` for temporary work",
                r"(?<![\w/])/\S{1,300}/opencode/tool-output/tool_\w+",
                r"<location>(?:file://)?(?P<value>[^<\n]+)/skills?/",
                r"(?m)^Instructions from: (?P<value>.+?)/(?:\.config/opencode|\.claude)/\w+\.md$",
            ),
        ),
        tools=(
            *("bash", "read", "list", "glob", "grep", "lsp"),
            *("edit", "multiedit", "write", "patch", "apply_patch"),
            *("task", "task_status", "skill", "todoread", "todowrite", "plan_enter", "plan_exit"),
        ),
        # It installs its plugin API there in the background, which needs the network.
        files=tuple(f"*.opencode/{name}" for name in ("node_modules/*", "package*.json", "bun.lock", ".gitignore")),
        failures=(
            *COMPLAINTS,
            r"tool terminated command after exceeding timeout",
            # OpenAI's formats have no error flag.
            r"\A(?:Error: )?(?:Could not find oldString|Found multiple matches|File .*not found)",
            r"\A(?:Error: )?apply_patch verification failed",
        ),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        texts = [*map(text_of, _settings_files(environ)), environ.get("OPENCODE_CONFIG_CONTENT", "")]
        urls = (url for text in texts for url in strings_named("baseURL", text))
        filled = (re.sub(r"\{env:(\w+)\}", lambda name: environ.get(name[1], ""), url) for url in urls)
        return ["providers", "opencode.ai", *http_urls(filled)]

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        data = folder(environ, "XDG_DATA_HOME", ".local/share") / "opencode"
        config = folder(environ, "XDG_CONFIG_HOME", ".config") / "opencode"
        database = data / environ.get("OPENCODE_DB", "opencode.db")
        parts = [database.with_name(database.name + end) for end in ("", "-wal", "-shm")]
        paths: dict[Path, tuple[str, ...]] = {
            data: ("*.db", "*.db-*", "log", "storage", "snapshot", "tool-output", "worktree", "repos", "project"),
            config: (),
            folder(environ, "XDG_CACHE_HOME", ".cache") / "opencode": (),
            folder(environ, "XDG_STATE_HOME", ".local/state") / "opencode": ("locks",),
            # It installs the package for plugins in each folder of settings.
            home(environ) / ".opencode": (),
            home(environ) / ".npm" / "_cacache": ("*",),
        }
        paths |= {Path(environ[name]): () for name in _PATH_VARIABLES if environ.get(name)}
        is_elsewhere = Path(environ.get("OPENCODE_DB", "")).is_absolute()
        continues = has_flag(arguments, "-c", "--continue", "-s", "--session")
        return OwnFiles(
            paths=paths | (dict.fromkeys(parts, ("*",)) if is_elsewhere else {}),
            variables=(*_PATH_VARIABLES, *(["OPENCODE_DB"] if is_elsewhere else [])),
            installed=("bin",),
            logins=(data / "auth.json", data / "mcp-auth.json"),
            continued=tuple(filter(Path.exists, parts[:2])) if continues else None,
        )

    def rerun_settings(self, name: str, text: str, environ: Mapping[str, str], dummy: Callable[[str], str]) -> str:
        return without_refresh_tokens(text, dummy("REFRESH_TOKEN")) if name.endswith("auth.json") else text

    def recognises(self, request: Request) -> bool:
        """Its first request may be the one for the session's title."""
        marks = (b"\\n  Workspace root folder: ", b'"Generate a title for this conversation:\\n"')
        return any(mark in request.body.data for mark in marks)


def _settings_files(environ: Mapping[str, str]) -> Iterator[Path]:
    own = folder(environ, "XDG_CONFIG_HOME", ".config") / "opencode"
    projects = (Path.cwd(), *Path.cwd().parents)
    folders = (
        own,
        folder(environ, "OPENCODE_CONFIG_DIR", ".opencode"),
        *projects,
        *(p / ".opencode" for p in projects),
    )
    yield own / "config.json"
    yield from (each / name for each in folders for name in _SETTINGS)
    if chosen := environ.get("OPENCODE_CONFIG"):
        yield Path(chosen)
