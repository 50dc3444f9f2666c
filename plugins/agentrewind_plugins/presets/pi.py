"""The pi coding agent. Its providers' URLs are built in, or in its `models.json`."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import Noise, OwnFiles, Preset, Request
from agentrewind_plugins.presets.own_files import has_flag, newest, without_refresh_tokens
from agentrewind_plugins.presets.rules import COMPLAINTS, named
from agentrewind_plugins.presets.settings import folder, http_urls, strings_named, text_of, values_of

_OTHER_HOSTS = ("opencode.ai", "api.cloudflare.com")
"""These hosts serve more than models, so they are not among the providers' hosts."""


class Pi(Preset):
    name = "pi"
    programs = ("pi", "@mariozechner/pi-coding-agent")
    variables = {"PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
    noise = Noise(
        text=named("date", r"(?m)^Current date: (?P<value>.+)$"),
        masks=(
            "cwd",
            *named(
                "folders",
                r"(?m)^- (?:Main doc\w+|Additional docs|Examples): (?P<value>.+?)/(?:README\.md$|docs$|examples \()",
                r"<location>(?P<value>[^<\n]+)/skills/",
                r"(?<![\w/])/\S{1,300}/pi-[\w-]+\.log\b",
            ),
        ),
        tools=("bash", "read", "edit", "write", "grep", "find", "ls"),
        # OpenAI's formats have no error flag.
        failures=(
            r"Command (?:exited with code -?\d+|timed out after \d+ seconds)\s*\Z",
            r"\A(?:Could not (?:find|edit)|Found \d+ occurrences|No changes made|Path not found|E[A-Z]{4,}: )",
            *COMPLAINTS,
        ),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        models = text_of(folder(environ, "PI_CODING_AGENT_DIR", ".pi/agent") / "models.json")
        return ["providers", *_OTHER_HOSTS, *http_urls(strings_named("baseUrl", models))]

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        own = cwd / folder(environ, "PI_CODING_AGENT_DIR", ".pi/agent")
        chosen = [*values_of(arguments, "--session-dir"), environ.get("PI_CODING_AGENT_SESSION_DIR")]
        elsewhere = [cwd / Path(each).expanduser() for each in chosen if each][:1]
        here = elsewhere[0] if elsewhere else own / "sessions" / self.project_entry(str(cwd))
        continued = newest(here.glob("*.jsonl")) if has_flag(arguments, "-c", "--continue") else None
        files = []
        for wanted in values_of(arguments, "--session", "--fork"):
            if "/" in wanted or wanted.endswith(".jsonl"):
                files.append(cwd / Path(wanted).expanduser())
            else:
                continued = newest(log for log in here.glob("*.jsonl") if f"_{wanted}" in log.name)
        return OwnFiles(
            paths={own: ("sessions", "*.log"), **dict.fromkeys([*elsewhere, *files], ("*",))},
            variables=("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"),
            settings=(own / "settings.json", *files),
            logins=(own / "auth.json",),
            memory=tuple(files),
            continued=continued,
            projects=own / "sessions",
        )

    def project_entry(self, path: str) -> str:
        return "--{}--".format(re.sub(r"[/\\:]", "-", path.removeprefix("/")))

    def rerun_settings(self, name: str, text: str, environ: Mapping[str, str], dummy: Callable[[str], str]) -> str:
        return without_refresh_tokens(text, dummy("REFRESH_TOKEN")) if name == "auth.json" else text

    def recognises(self, request: Request) -> bool:
        """Its system prompt always ends with these lines, even if the user wrote the prompt."""
        return re.search(rb"\\nCurrent date: [\d-]+\\nCurrent working directory: ", request.body.data) is not None
