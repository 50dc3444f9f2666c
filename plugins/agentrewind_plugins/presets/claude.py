"""Claude Code. It reads ANTHROPIC_BASE_URL, unless its own settings set that."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import Noise, OwnFiles, Preset, Request, UserInput, as_object, try_loads
from agentrewind_plugins.presets import claude_files, claude_terminal
from agentrewind_plugins.presets.rules import COMPLAINTS, named
from agentrewind_plugins.presets.settings import folder, http_urls, text_of


class ClaudeCode(Preset):
    name = "claude-code"
    programs = ("claude", "@anthropic-ai/claude-code")
    variables = {
        # Otherwise it calls the provider's own host, whatever the base URL is. In a replay, that is drift.
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # At a terminal, it makes these calls only if the user is slow to type.
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
        "CLAUDE_CODE_ENABLE_AWAY_SUMMARY": "0",
    }
    quit_command = "/exit"
    noise = Noise(
        paths=(
            *(f"header.x-claude-code-{name}" for name in ("agent-id", "parent-agent-id", "prompt-id")),
            "header.x-claude-code-prev-tool-durations",
        ),
        text=(
            *named("date", r"Today's date is (?:now )?(?P<value>[\d/-]+)"),
            *named("machine", r"(?m)^(?: - )?(?:Platform|Shell|OS Version): (?P<value>.+)$"),
            *named("user", r"The user's email address is (?P<value>\S+)"),
            # The status shows the session store, and a sub-agent's shows the commits that the run has made.
            *named(
                "git status",
                r"(?s)during the conversation\.\n+(?P<value>Current branch: .*?\nRecent commits:(?:\n[^\n]+)*)",
            ),
            *named("paste ids", r'</?pasted_content id="(?P<value>[0-9a-f]{4})">'),
            *named("measured times", r"<usage>(?P<value>(?s:.*?))</usage>"),
        ),
        masks=(
            "cwd",
            *named("folders", r"`(?P<value>[^`\n]+/projects/[^`/\n]+)/memory/"),
            *named("task ids", r"\ba[0-9a-f]{16}\b", r"(?:\bID: |<task-id>|/tasks/)(?P<value>b[0-9a-z]{6,8})\b"),
            *named(
                "folders",
                r"(?<![\w/])(?P<value>/[^\s<>`]{1,300}/tasks)/\w+\.output\b",
                r"(?<![\w/])(?P<value>/[^\s<>`]{1,300}/tool-results/[\w.-]*\w)",
                r"(?<![\w/])(?P<value>/[^\s<>`]{1,300}/claude-\d+/[^\s<>`]{1,300}/scratchpad)\b",
                r"(?<![\w/])(?P<value>/[^\s<>`]{1,300}/\.claude/plans/[\w-]+)\.md\b",
            ),
        ),
        tools=(
            *("Bash", "PowerShell", "BashOutput", "KillShell", "KillBash", "Monitor"),
            *("Read", "Glob", "Grep", "LS", "LSP", "Edit", "MultiEdit", "Write", "NotebookRead", "NotebookEdit"),
            *("Agent", "Task", "TaskOutput", "TaskStop", "ListAgents", "SendMessage", "Workflow", "Skill"),
            *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "EnterPlanMode", "ExitPlanMode"),
            *("EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "CronList", "ScheduleWakeup"),
        ),
        failures=COMPLAINTS,
        files=(".claude/settings.local.json", ".claude/scheduled_tasks.*"),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        own = folder(environ, "CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
        files = (own, Path(".claude/settings.json"), Path(".claude/settings.local.json"))
        variables = (as_object(try_loads(text_of(path)), "env") for path in files)
        return http_urls(each.get("ANTHROPIC_BASE_URL") for each in variables)

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        return claude_files.own_files(arguments, environ, cwd)

    def project_entry(self, path: str) -> str:
        return claude_files.project_entry(path)

    def rerun_settings(self, name: str, text: str, environ: Mapping[str, str], dummy: Callable[[str], str]) -> str:
        return claude_files.rerun_settings(name, text, environ, dummy)

    def user_input(self, request: Request) -> UserInput | None:
        return claude_terminal.user_input(request)

    def pastes(self, prompt: str) -> list[str]:
        return claude_terminal.pastes(prompt)

    def screen_state(self, text: str) -> str:
        return claude_terminal.screen_state(text)

    def recognises(self, request: Request) -> bool:
        return b'"x-anthropic-billing-header:' in request.body.data
