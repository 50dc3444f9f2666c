"""A plugin can add hooks for another coding agent."""

import json
import subprocess

PLUGIN = """
from pathlib import Path
from agentrewind.plugin import CodingAgent, hookimpl

class Acme(CodingAgent):
    name, project_settings = "acme", "acme.json"
    hook_events, hook_keys = {"Start": "prompt"}, {"session_id": "chat"}

    def user_settings(self, environ):
        return Path(environ["HOME"], "acme.json")

    def hook_entry(self, command):
        return {"run": command, "quiet": True}

@hookimpl
def agentrewind_agents():
    return [Acme()]
"""


def test_a_plugin_adds_an_agent_with_fields_of_its_own(cli, install, home):
    install(acme_plugin=PLUGIN)
    cli("hooks", "install", "acme")
    (entry,) = json.loads((cli.folder / "acme.json").read_text())["hooks"]["Start"]
    subprocess.run(entry["run"], shell=True, input=b'{"chat": "first"}', check=True)
    heading, mark = map(json.loads, next(home.rglob("log-*.jsonl")).read_text().splitlines())
    assert (heading["agent"], heading["session"], mark["moment"]) == ("acme", "first", "prompt") and mark["snapshot"]
    assert cli.json("hooks uninstall", "acme")["changed"] and not (cli.folder / "acme.json").exists()
