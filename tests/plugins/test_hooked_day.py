"""Real coding agents do a day of work with hooks and no recording, which is then blamed, resumed and rolled back."""

import os
import subprocess
from pathlib import Path

import pytest

from support.coding_agents import AGENTS, KEY
from support.trees import picture
from support.upstream import Answer
from support.working_day import BUG, FIX, LAST_WORDS, TASK, Model, git, make_repository

pytestmark = pytest.mark.slow

OTHER_FIX = "return b + a"
FLAGS = {"claude": [], "codex": ["--dangerously-bypass-hook-trust"]}
CODEX_SETTINGS = """\
model_provider = "test"
check_for_update_on_startup = false
analytics.enabled = false
features = {{plugins = false, apps = false, api_key_model_discovery = false, daemon_auto_start = false}}
model_providers.test = {{name = "test", base_url = "{url}/v1", env_key = "CODEX_API_KEY"}}
projects = {{"{folder}".trust_level = "trusted", "{other}".trust_level = "trusted"}}
"""


def answering(model):
    return lambda request: model(request) if request.method == "POST" else Answer(b"", 404, {})


def without_objects(folder):
    """A rollback never deletes git's objects, and they give their folders a new time."""
    return {path: state for path, state in picture(folder).items() if not path.startswith(".git/objects")}


@pytest.mark.parametrize("name", FLAGS)
def test_a_day_with_hooks(cli, network, upstream, home, name):
    agent, folder, other = AGENTS[name], cli.folder, home / "other"
    make_repository(folder)
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(CODEX_SETTINGS.format(url=upstream.url, folder=folder, other=other))
    program, *arguments = agent.command(TASK, *FLAGS[name])
    cli.env |= {agent.key_variable: KEY, "NO_PROXY": "127.0.0.1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    cli.env["PATH"] = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    cli("hooks", "install", name)
    start = without_objects(folder)
    upstream.answer = answering(Model(agent))
    environ = {**os.environ, **cli.env}
    done = subprocess.run([program, *arguments], env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert LAST_WORDS in done.stdout, done.stderr
    assert not any("agentrewind_cli" in request.body.data.decode() for request in upstream.requests)

    (status,) = cli.json("hooks status")["logs"]
    assert status["lacking"] == []
    log = Path(status["path"])
    calls = [row for row in cli.json("inspect", log) if row["kind"] == "tool_call"]
    edit, removal, summary = (
        next(row["step"] for row in calls if text in str(row["args"])) for text in (FIX, "rm scratch", "> SUMMARY.md")
    )
    assert [line["step"] for line in cli.json("blame", log, "calc.py")["lines"]] == [None, edit]
    steps = {each["path"]: each["steps"] for each in cli.json("changes", log)["files"]}
    assert (steps["scratch.txt"], steps["SUMMARY.md"]) == ([removal], [summary])
    assert "sub-agent" in cli("resume", log, "--step", summary, status=2).stderr

    end, logged, asked = picture(folder), log.read_bytes(), len(upstream.requests)
    resumed = cli.json("resume", log, "--step", edit, "--dir", other, "--", *arguments[:-1], f"Try `{OTHER_FIX}`")
    assert OTHER_FIX in (other / "calc.py").read_text() and (other / "SUMMARY.md").exists()
    assert (picture(folder), log.read_bytes()) == (end, logged)
    sent = [request.body.data.decode() for request in upstream.requests[asked:]]
    assert any(BUG in body for body in sent) and not any(folder.name in body.replace("-", "_") for body in sent)
    cli("rollback", resumed["log"], "--apply", "--yes", cwd=other)
    assert git(other, "status", "--short").splitlines() == [" M README.md", "?? scratch.txt"]

    cli("rollback", log, "--apply", "--yes")
    assert without_objects(folder) == start
