"""`resume`: what the new log and the new folder hold, and which cuts are refused."""

import json
import os
from pathlib import Path

import pytest

import agentrewind
from agentrewind.plugin import LogCut, RewindError
from agentrewind_plugins.agents.codex import Codex
from support.hooked_agent import HookedAgent
from support.log_formats import codex, codex_call, codex_output
from support.logs import Log, write
from support.trees import picture


@pytest.fixture
def agent(arw, home):
    (project := home / "my prój").mkdir()
    (project / "a.txt").write_text("a\n")
    (project / "link").symlink_to(project / "a.txt")
    agentrewind.install_hooks("claude", project=project)
    return HookedAgent(project)


def test_the_new_session_knows_only_the_new_folder(arw, agent, home, monkeypatch):
    old = str(agent.folder)
    agent.prompt(f"Work in {old}. See ~/my\\ prój/a.txt and {agent.folder.as_uri()}, and not {old}-2 or /usr{old}.")
    first = agent.shell(f"echo b >> '{old}/a.txt'")
    second = agent.shell("rm a.txt")
    before = picture(agent.folder), agent.log.read_bytes()
    (program := home / "bin" / "claude").parent.mkdir()
    program.write_text('#!/bin/sh\necho "$@" > started.txt; exit 7\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    found = arw.json("resume", agent.log, "--step", second, "--", "-p", "Again", status=7)
    new = Path(found["dir"])
    assert new == home / f"my prój-step-{second}" and (new / "a.txt").read_text() == "a\nb\n"
    assert (new / "started.txt").read_text() == f"--resume {found['sessionId']} -p Again\n"
    assert (new / "link").readlink() == new / "a.txt"
    log = Log(found["log"])
    escaped = str(new).replace(" ", "\\ ")
    assert log.prompts == [f"Work in {new}. See {escaped}/a.txt and {new.as_uri()}, and not {old}-2 or /usr{old}."]
    assert [call.command for call in log.calls] == [f"echo b >> '{new}/a.txt'"]
    rows = [json.loads(line) for line in Path(found["log"]).read_text().splitlines()]
    assert [row["parentUuid"] for row in rows] == [None, *(row["uuid"] for row in rows[:-1])]
    assert agent.id not in str(rows) and "thinking" not in str(rows)
    assert [line["step"] for line in arw.json("blame", found["log"], "a.txt")["lines"]] == [None, first]
    assert agentrewind.resume(agent.log, step=second - 1, run=False).dir == f"{home}/my prój-step-{second - 1}"
    assert (picture(agent.folder), agent.log.read_bytes()) == before


def test_a_cut_that_cannot_work_is_refused_before_any_write(arw, agent, home):
    agent.prompt()
    first, second = agent.ask(("Read", {"file_path": "a.txt"}), ("Read", {"file_path": "link"}))
    agent.result(first)
    agent.result(second)
    last = agent.answer()
    unhooked = HookedAgent(agent.folder)
    unhooked.row("user", "Hello")
    paths = set(home.rglob("*"))
    for log, flags, words in (
        (agent.log, ["--step", second], f"Use --step {first} or --step {last}."),
        (agent.log, ["--step", 0], "no conversation"),
        (agent.log, ["--step", 99], "no step 99"),
        (agent.log, ["--step", last, "--dir", agent.folder / "inside"], "inside the project"),
        (agent.log, ["--step", last, "--dir", home], "not empty"),
        (unhooked.log, ["--step", 0], "hooks install"),
    ):
        assert words in arw("resume", log, "--no-run", *flags, status=2).stderr
    assert set(home.rglob("*")) == paths


def test_an_abandoned_branch_is_left_out(arw, agent):
    agent.prompt("First")
    agent.answer()
    fork = agent.last_row
    agent.prompt("Abandoned")
    agent.last_row = fork
    step = agent.prompt("Instead")
    assert Log(arw.json("resume", agent.log, "--step", step, "--no-run")["log"]).prompts == ["First"]


def test_a_cut_of_a_codex_log(tmp_path):
    def turn(second, text):
        said = codex("response_item", second, type="message", role="user", content=[{"text": text}])
        return [codex("event_msg", second, type="task_started"), said]

    sealed = codex("compacted", 5, replacement_history=[{"type": "compaction", "encrypted_content": "x"}])
    rows = [codex("session_meta", id="old-id", cwd="/old"), *turn(1, "First")]
    rows += [codex("response_item", 2, type="reasoning"), codex_call("c1", "shell", {"command": "ls"}, 2)]
    rows += [codex_output("c1", "/old/a", 3), *turn(4, "Second"), sealed, *turn(6, "Third")]
    log = Log(path := write(tmp_path / "rollout.jsonl", rows))

    def kept(step):
        event = next(event for event in log.events if event.step == step)
        cut = LogCut(path, ("old-id", "new-id"), event, Path("/new"), {"/old": "/new"})
        (content,) = Codex().cut_log(cut, {"HOME": str(tmp_path)}).values()
        assert b"old" not in content
        return len(content.splitlines())

    assert (kept(1), kept(3)) == (3, 6)
    with pytest.raises(RewindError, match="before the compaction"):
        kept(4)
    command = Codex().resume_command("ID", ["exec", "Go on", "-s", "read-only", "--json"])
    assert command == ["codex", "exec", "-s", "read-only", "--json", "resume", "ID", "Go on"]
