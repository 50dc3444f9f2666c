import re
import shlex
from pathlib import Path

import click
import yaml

from agentrewind_cli.commands.debugger.console import HELP
from agentrewind_cli.commands.table import SUMMARIES, load_command


def test_its_commands_and_flags_exist(arw):
    arw("quickstart", "skill", "--out", "skills/agentrewind")
    text = Path("skills/agentrewind/SKILL.md").read_text()
    assert arw("quickstart", "skill").stdout == text
    assert yaml.safe_load(text.split("---")[1]).keys() == {"name", "description"}

    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    lines = [shlex.split(line, comments=True) for line in re.findall(r"agentrewind (.*)", blocks)]
    assert len(lines) > 15
    flags = set()
    for name, *words in lines:
        assert name in SUMMARIES
        command = load_command(name)
        command.make_context(name, words)  # An unknown flag or a bad value raises.
        for each in [command, *(command.commands.values() if isinstance(command, click.Group) else ())]:
            flags |= {flag for parameter in each.params for flag in parameter.opts}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)) <= flags
    piped = re.search(r"printf '(.*)\\n'", text)[1].split("\\n")
    assert set(piped) <= {usage.split()[0] for usage in HELP}
