"""Aider. It has no tool calls: it reads edits from the model's text, and sends a command's output as a message."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import Noise, OwnFiles, Preset, Request
from agentrewind_plugins.presets.rules import COMPLAINTS, named
from agentrewind_plugins.presets.settings import home, http_urls, text_of, values_of

_HISTORIES = ("chat-history-file", "input-history-file", "llm-history-file", "analytics-log")
_OPENINGS = (
    # There is one for each edit format and chat mode, and one for the commit of the user's own changes.
    rb"Act as an expert software developer(?:\.\\n(?:Always use best practices|Take requests for changes)| and make)",
    rb"Act as an expert software developer who edits source code",
    rb"Act as an expert code analyst\.\\n",
    rb"Act as an expert architect engineer and provide direction to your editor engineer",
    rb"You are an expert software engineer that generates concise, one-line Git commit messages",
)


class Aider(Preset):
    name = "aider"
    programs = ("aider", "aider-chat")
    variables = {"AIDER_CHECK_UPDATE": "false", "AIDER_ANALYTICS": "false", "AIDER_SHOW_RELEASE_NOTES": "false"}
    noise = Noise(
        text=(
            *named("date and machine", r"(?m)^- (?:Platform|Shell|Current date): (?P<value>.+)$"),
            *named("commit hashes", r"I committed the changes with git hash (?P<value>[0-9a-f]+) & commit msg"),
            *named("folders", r"(?m)^## Running: (?P<value>\S+) -m flake8 "),
        ),
        masks=("cwd",),
        outputs=(
            r"(?s)I ran this command:\n\n.*?\n\nAnd got this output:\n\n(?P<value>.*?)(?=\n(?:USER|ASSISTANT): |\Z)",
            r"(?s)(?:\A|USER: )Output from [^\n]+\n(?P<value>.*?)(?=\n(?:USER|ASSISTANT): |\Z)",
        ),
        failures=COMPLAINTS,
        files=("*.aider.*.history*", "*.aider.tags.cache.*"),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        folders = (home(environ), Path.cwd(), *Path.cwd().parents)
        files = [*(each / ".aider.conf.yml" for each in folders), *map(Path, values_of(arguments, "-c", "--config"))]
        urls = re.findall(r"""(?m)^openai-api-base: *["']?([^\s"']+)""", "\n".join(map(text_of, files)))
        urls += [*values_of(arguments, "--openai-api-base"), environ.get("AIDER_OPENAI_API_BASE")]
        return ["providers", *http_urls(urls)]

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        """Its histories are in the project, unless a flag, a variable or a setting names another place."""
        settings = "\n".join(text_of(each / ".aider.conf.yml") for each in (home(environ), cwd, *cwd.parents))
        variables = tuple(f"AIDER_{name.upper().replace('-', '_')}" for name in _HISTORIES)
        named = [*values_of(arguments, *(f"--{name}" for name in _HISTORIES)), *map(environ.get, variables)]
        named += re.findall(rf"""(?m)^(?:{"|".join(_HISTORIES)}): *["']?([^\n"'#]*[^\s"'#])""", settings)
        histories = tuple(cwd / Path(path).expanduser() for path in named if path)
        return OwnFiles(
            paths={home(environ) / ".aider": (), **dict.fromkeys(histories, ())},
            variables=variables,
            memory=histories if "--restore-chat-history" in arguments or "restore-chat-history: t" in settings else (),
        )

    def recognises(self, request: Request) -> bool:
        return re.search(b"|".join(_OPENINGS), request.body.data) is not None
