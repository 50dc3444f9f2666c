"""mini-swe-agent. Its one tool is the shell, which the model calls as a tool or from a block in its text."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import Noise, OwnFiles, Preset, Request
from agentrewind_plugins.presets.rules import COMPLAINTS, named
from agentrewind_plugins.presets.settings import folder, home, values_of


class MiniSweAgent(Preset):
    name = "mini-swe-agent"
    programs = ("mini", "mini-swe-agent", "minisweagent")
    refusal_status = 404  # After a 400, it tries again for five minutes.
    noise = Noise(
        text=named("machine", r"<system_information>\n(?P<value>.*)\n</system_information>"),
        masks=("cwd",),
        files=("*.traj.json",),
        tools=("bash",),
        outputs=(r"(?s)\A(?P<value>(?:<exception>.*?</exception>\s*)?<returncode>-?\d+</returncode>.*)",),
        failures=(r'\A\s*\{\s*"returncode": -?[1-9]', r"(?:\A|</exception>)\s*<returncode>-?[1-9]", *COMPLAINTS),
    )

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        return ["providers"]

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        if sys.platform == "darwin" and "XDG_CONFIG_HOME" not in environ:
            config = home(environ) / "Library" / "Application Support"
        else:
            config = folder(environ, "XDG_CONFIG_HOME", ".config")
        own = Path(environ.get("MSWEA_GLOBAL_CONFIG_DIR") or config / "mini-swe-agent")
        outputs = dict.fromkeys(map(Path, values_of(arguments, "-o", "--output")), ("*",))
        return OwnFiles(paths={own: ("*.traj.json", "*.log"), **outputs}, variables=("MSWEA_GLOBAL_CONFIG_DIR",))

    def recognises(self, request: Request) -> bool:
        return b"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" in request.body.data
