"""Google's Gemini CLI. It is intercepted, unless the user has set its base URL."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import Noise, OwnFiles, Preset, Request, as_text, try_loads
from agentrewind_plugins.presets.own_files import has_flag, newest
from agentrewind_plugins.presets.rules import COMPLAINTS, named
from agentrewind_plugins.presets.settings import folder, home, http_urls, text_of, values_of

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"


class GeminiCli(Preset):
    name = "gemini-cli"
    programs = ("gemini", "@google/gemini-cli")
    # If it is set, the program chooses another way to log in, and then refuses to start.
    unredirected = (_BASE_URL,)
    noise = Noise(
        # It lists the skills in the order in which it happened to read them.
        paths=("$.tools[*].functionDeclarations[*].parametersJsonSchema.properties.name.enum",),
        text=(
            *named(
                "skills",
                r"(?s)<available_skills>\n(?P<value>.*?)</available_skills>",
                r"agent skill by name \(Available: (?P<value>[^)\n]+)\)",
            ),
            # A call that has no id gets one from the clock.
            *named("call ids", r"^(?:synth_\S+|[\w.-]+)_\d{13}_\d+$"),
            *named("date", r"Today's date is (?P<value>.+?) \(formatted according"),
            *named("machine", r"(?m)^My operating system is: (?P<value>.+)$"),
            # The tree shows ignored files and the session store.
            *named(
                "folder tree", r"(?m)^Showing up to \d+ items \(files \+ folders\)\.(?P<value>.*\n\n.+(?:\n[├└│ ].*)*)"
            ),
        ),
        masks=(
            "cwd",
            *named(
                "folders",
                r"(?<![\w/])(?P<value>/[^\s`]{0,300}\.gemini/tmp/[\w.-]*\w)",
                r"(?<![\w/])/[^\s`]{0,300}\.gemini/tmp/[\w.-]+/tool-outputs/[\w./-]*\w",
            ),
            *named(
                "process ids",
                r"(?:background\. PID:|background \(PID:|Background PIDs:) (?P<value>\d+)",
            ),
        ),
        tools=(
            *("run_shell_command", "list_background_processes", "read_background_output"),
            *("read_file", "read_many_files", "list_directory", "glob", "grep_search", "search_file_content"),
            *("replace", "write_file", "save_memory"),
            *("invoke_agent", "delegate_to_agent", "codebase_investigator", "complete_task", "activate_skill"),
            *("write_todos", "tracker_*", "update_topic", "enter_plan_mode", "exit_plan_mode", "get_internal_docs"),
        ),
        failures=(r"\n(?:Exit Code: -?[1-9]|Signal: \w)", r"Command was automatically cancelled", *COMPLAINTS),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        if environ.get(_BASE_URL):
            return []
        folders = (Path.cwd(), *Path.cwd().parents, home(environ))
        settings = "\n".join(text_of(each / name) for each in folders for name in (".gemini/.env", ".env"))
        return ["gemini", *http_urls(re.findall(rf"""(?m)^(?:export )?{_BASE_URL} *= *["']?([^\s"']+)""", settings))]

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        own = cwd / folder(environ, "GEMINI_CLI_HOME", "") / ".gemini"
        trusted = Path(environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or own / "trustedFolders.json")
        # Its list gives each project a short name. That project's folder then names the project again.
        name = as_text(try_loads(text_of(own / "projects.json")), "projects", str(cwd)) or cwd.name.lower()
        here, continued = own / "tmp" / name, None
        if has_flag(arguments, "-r", "--resume"):
            wanted = next(iter(values_of(arguments, "-r", "--resume")), "")
            chats = list(here.glob("chats/session-*"))
            # A number counts through all of the project's chats.
            named = [chat for chat in chats if len(wanted) > 8 and wanted[:8] in chat.name]
            continued = tuple(chats) if wanted.isdecimal() else newest(named or chats)
        return OwnFiles(
            paths={own: ("tmp", "history"), own / "tmp" / "bin": (), trusted: ()},
            variables=("GEMINI_CLI_HOME", "GEMINI_CLI_TRUSTED_FOLDERS_PATH"),
            settings=(own / "settings.json", own / "projects.json", trusted, here / ".project_root"),
            logins=(own / "oauth_creds.json",),
            memory=(here / "memory",),
            continued=continued,
        )

    def recognises(self, request: Request) -> bool:
        return b"This is the Gemini CLI. We are setting up the context" in request.body.data
