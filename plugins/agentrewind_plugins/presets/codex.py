"""OpenAI's Codex CLI. It is intercepted, because our base URL would override its own settings and its login."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentrewind.plugin import Noise, OwnFiles, Preset, Request, UserInput
from agentrewind_plugins.presets import codex_files, codex_terminal
from agentrewind_plugins.presets.own_files import without_refresh_tokens
from agentrewind_plugins.presets.rules import COMPLAINTS, named
from agentrewind_plugins.presets.settings import folder, http_urls, text_of, values_of

_TURNED_OFF = (
    # Each of these makes requests at unpredictable times, which a replay could not repeat.
    "analytics.enabled",
    "check_for_update_on_startup",
    "features.plugins",
    "features.apps",
    "features.api_key_model_discovery",
    "tui.auto_recap",
    # A daemon would outlive the gateway.
    "features.daemon_auto_start",
)
_LOCAL_SERVERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}


class Codex(Preset):
    name = "codex"
    programs = ("codex", "@openai/codex")
    folder_flags = ("-C", "--cd")
    arguments = tuple(word for key in _TURNED_OFF for word in ("-c", f"{key}=false"))
    quit_command = "/quit"
    noise = Noise(
        paths=("$.client_metadata", "$.input[*].id", "$.input[*].internal_chat_message_metadata_passthrough"),
        text=(
            *named("date and shell", r"<(?:current_date|timezone|shell)>(?P<value>[^<\n]*)</"),
            # They are sorted, and a copy of the project has another place in that order.
            *named("writable folders", r"The writable roots are (?P<value>`[^\n]+`)\."),
            *named("measured times", r"(?m)^Wall time:? (?P<value>[\d.]+) seconds"),
            *named("process ids", r"<command_sessions>(?P<value>[^<]*)</command_sessions>"),
            *named("chunk ids", r"(?m)^Chunk ID: (?P<value>[0-9a-f]+)$", r'"chunk_id": ?"(?P<value>[0-9a-f]+)"'),
            *named("measured times", r'"(?:wall_time|duration)_seconds": ?(?P<value>[\d.e-]+)'),
        ),
        masks=(
            "cwd",
            *named("folders", r"(?m)^- `r\d+` = `(?P<value>[^`\n]+)/skills\b"),
            # A command that is still running gets a random number, by which the model then asks for it.
            *named("process ids", r"""(?:running with session ID |\bsession_id["']? ?[:=] ?)(?P<value>\d{4,})\b"""),
            *named("task ids", r'"agent_id": ?"(?P<value>[0-9a-f-]{36})"'),
        ),
        tools=(
            # The default model calls most tools from a script, with `exec`, and polls a long one with `wait`.
            *("exec", "wait", "sleep", "exec_command", "write_stdin", "shell", "shell_command", "local_shell"),
            *("apply_patch", "view_image", "read_file", "list_dir", "grep_files", "update_plan"),
            *("spawn_agent", "wait_agent", "list_agents", "interrupt_agent", "close_agent", "resume_agent"),
            *("send_input", "send_message", "followup_task", "create_goal", "get_goal", "update_goal"),
        ),
        failures=(
            r'"exit_code": ?-?[1-9]',
            r"(?m)^(?:Process exited with code|Exit code:) -?[1-9]",
            r"\AScript failed|apply_patch verification failed|\A(?:exec_command|write_stdin) failed",
            *COMPLAINTS,  # A script may print a command's output without its status.
        ),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        settings = dict(_settings(arguments, environ))
        provider = settings.get("model_provider")
        urls = [settings.get("openai_base_url"), settings.get(f"model_providers.{provider}.base_url")]
        if "--oss" in arguments:
            urls += [environ["CODEX_OSS_BASE_URL"]] if "CODEX_OSS_BASE_URL" in environ else _LOCAL_SERVERS.values()
        return ["openai", *http_urls([*urls, _LOCAL_SERVERS.get(str(provider))])]

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        return codex_files.own_files(arguments, environ, cwd, dict(_settings(arguments, environ)))

    def rerun_settings(self, name: str, text: str, environ: Mapping[str, str], dummy: Callable[[str], str]) -> str:
        return (
            without_refresh_tokens(text, dummy("REFRESH_TOKEN")) if name in ("auth.json", ".credentials.json") else text
        )

    def user_input(self, request: Request) -> UserInput | None:
        return codex_terminal.user_input(request)

    def screen_state(self, text: str) -> str:
        return codex_terminal.screen_state(text)

    def recognises(self, request: Request) -> bool:
        return request.endpoint.endswith("/responses") and b'"x-codex-' in request.body.data


def _settings(arguments: Sequence[str], environ: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    """Yields the settings by dotted key. A later one overrides an earlier one."""
    home = folder(environ, "CODEX_HOME", ".codex")
    for name in ("config.toml", *(f"{profile}.config.toml" for profile in values_of(arguments, "-p", "--profile"))):
        yield from _flattened(_toml(text_of(home / name)))
    for override in values_of(arguments, "-c", "--config"):
        key, _, bare = override.partition("=")
        yield from _flattened(_toml(override) or {key.strip(): bare.strip()})


def _toml(text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
