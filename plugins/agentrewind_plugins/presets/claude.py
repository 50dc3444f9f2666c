"""Claude Code. It reads ANTHROPIC_BASE_URL, unless its own settings set that."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import Noise, Preset, Request, as_object, try_loads
from agentrewind_plugins.presets.settings import folder, http_urls, text_of


class ClaudeCode(Preset):
    name = "claude-code"
    programs = ("claude", "@anthropic-ai/claude-code")
    # Otherwise it calls the provider's own host, whatever the base URL is. In a replay, that is drift.
    variables = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    noise = Noise(
        text=(r"Today's date is (?P<value>[\d/-]+)", r"(?m)^ - (?:Shell|OS Version): (?P<value>.+)$"),
        masks=("cwd", r"`(?P<value>[^`\n]+/projects/[^`/\n]+)/memory/"),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        own = folder(environ, "CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
        files = (own, Path(".claude/settings.json"), Path(".claude/settings.local.json"))
        variables = (as_object(try_loads(text_of(path)), "env") for path in files)
        return http_urls(each.get("ANTHROPIC_BASE_URL") for each in variables)

    def recognises(self, request: Request) -> bool:
        return b'"x-anthropic-billing-header:' in request.body.data
