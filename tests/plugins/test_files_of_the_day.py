"""`inspect`, `changes`, `blame`, `checkout` and `bisect --check` on the recordings of real coding agents."""

import subprocess

import pytest

from support.coding_agents import AGENTS, KEY
from support.working_day import FIX, RUN_TESTS, TASK, Model, git, make_repository
from support.workshop import snapshot

pytestmark = pytest.mark.slow


def sources(folder):
    return {name: text for name, text in snapshot(folder).items() if "cache" not in name}


@pytest.mark.parametrize("name", AGENTS)
def test_the_files_of_the_day(cli, network, upstream, home, name):
    agent = AGENTS[name]
    agent.move_into(home)
    make_repository(cli.folder)
    upstream.answer = Model(agent)
    cli("record", "--id", "run", "--", *agent.command(TASK), env={agent.key_variable: KEY})

    rows = cli.json("inspect", "run")
    (edit,) = {row["step"] for row in rows if row["kind"] == "tool_call" and FIX in str(row["args"])}
    assert [row["prompt"].strip('"') for row in rows if "prompt" in row and row["turn"] == 1] == [TASK]
    assert [row["step"] for row in rows if {"path": "calc.py", "status": "modified"} in row.get("files", ())] == [edit]
    assert [line["step"] for line in cli.json("blame", "run", "calc.py")["lines"]] == [None, edit]
    assert cli.json("bisect", "run", "--check", f"! {RUN_TESTS}")["step"] == edit

    cli("checkout", "run", start := home / "start", "--step", 0)
    assert git(start, "status", "--short").splitlines() == [" M README.md", "?? scratch.txt"]
    subprocess.run(["git", "apply"], input=cli("changes", "run", text=False).stdout, cwd=start, check=True)
    assert sources(start) == sources(cli.folder)
