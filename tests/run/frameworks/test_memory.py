"""Unmodified programs on real frameworks, each with its cache or memory switched on."""

import shlex
from pathlib import Path

import pytest

from support.agents import events
from support.cli import EXECUTABLE, Cli
from support.frameworks import AGENT_PACKAGES, MEMORY_PACKAGES, NO_TELEMETRY, play_along
from support.installs import python_with
from support.trees import picture
from support.workshop import commit, git

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).with_name("programs")
FRAMEWORKS = {
    "dspy": (MEMORY_PACKAGES, ["home/.dspy_cache/000/cache.db"]),
    "mem0": (MEMORY_PACKAGES, ["home/.mem0/history.db", "tmp/vectors/meta.json"]),
    "agno": (MEMORY_PACKAGES, ["project/state/agent.db"]),
    "llama_index": (MEMORY_PACKAGES, ["project/state/index/docstore.json", "project/state/chat.db"]),
    "langgraph": (AGENT_PACKAGES, ["project/state/threads.db"]),
    "openai_agents": (AGENT_PACKAGES, ["home/sessions.db"]),
    "pydantic_ai": (AGENT_PACKAGES, ["project/state/history.json"]),
    "autogen": (AGENT_PACKAGES, ["home/.cache/answers/cache.db"]),
}
"""For each program, its packages and some of the files in which it keeps its state."""
FILES = {".gitignore": "state/*\n!state/.keep\n", "state/.keep": ""}
FILES |= {f"notes/{number}.txt": f"Shelf {number} has pears." for number in range(8)}
at_both_levels = pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)


class Machine(Cli):
    """A project, a home folder and a temporary folder, side by side. What agentrewind itself keeps is elsewhere."""

    def __init__(self, top, env):
        super().__init__(top / "files" / "project")
        self.files = top / "files"
        for name in ("project", "home", "tmp"):
            (self.files / name).mkdir(parents=True)
        folders = {"HOME": self.files / "home", "TMPDIR": self.files / "tmp"}
        self.env = env | NO_TELEMETRY | folders | {"XDG_STATE_HOME": top / "state", "XDG_CACHE_HOME": top / "cache"}

    def record(self, framework, *arguments, id="run"):
        commit(self.folder, FILES | {"main.py": (PROGRAMS / f"{framework}_agent.py").read_text()})
        recorded = self("record", "--id", id, "--", python_with(*FRAMEWORKS[framework][0]), "main.py", *arguments)
        commit(self.folder)
        return recorded

    def go_to_tomorrow(self):
        script = self.files.with_name("tomorrow")
        script.write_text(f'#!/bin/sh\nexec faketime -f +1d {shlex.quote(EXECUTABLE)} "$@"\n')
        script.chmod(0o755)
        self.executable = str(script)

    def state(self):
        found = picture(self.files, with_change_times=True)
        del found["tmp"]  # A run's own temporary files change this folder's times.
        return found


@pytest.fixture
def machines(cli, upstream, level, tmp_path_factory):
    upstream.answer = play_along
    return [Machine(tmp_path_factory.mktemp(name), cli.env) for name in ("mine", "a-colleagues")]


def replayed(machine, level, id="run"):
    result = machine("replay", id)
    assert {"sandbox": "Ran in a sandbox", "copy": "Ran in a copy"}[level] in result.stderr
    assert "no drift, 0 live calls" in result.stderr and "guard refused" not in result.stderr
    return result.stdout


@at_both_levels
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_it_replays_today_tomorrow_and_in_a_clone_and_forks_with_its_state_untouched(
    upstream, machines, level, framework
):
    mine, other = machines
    recorded = mine.record(framework).stdout
    git(other.files, "clone", mine.folder, "project")
    calls, before = len(upstream.requests), [mine.state(), other.state()]
    assert "Answer" in recorded and before[0].keys() >= set(FRAMEWORKS[framework][1])

    assert replayed(mine, level) == recorded
    mine.go_to_tomorrow()
    assert replayed(mine, level) == recorded
    assert replayed(other, level) == recorded
    assert len(upstream.requests) == calls

    steps = [event for event in events(mine) if event.numbered]
    model_steps = [event.step for event in steps if event.kind == "model_call"]
    step = model_steps[len(model_steps) // 2]
    forked = mine("fork", "run", "--step", step, "--id", "child").stdout

    assert len(upstream.requests) - calls == len(steps) - step
    assert forked != recorded and forked.count("Answer") == recorded.count("Answer")
    assert [mine.state(), other.state()] == before


@at_both_levels
def test_a_recording_with_a_warm_cache_replays_here_and_names_the_cache_elsewhere(upstream, machines, level):
    mine, other = machines
    first = mine.record("dspy", id="cold").stdout
    unasked = mine.record("dspy", id="empty")
    recorded = mine.record("dspy", "What is a plum?", id="warm").stdout
    git(other.files, "clone", mine.folder, "project")
    before = mine.state()

    assert unasked.stdout == first and "It used ~/.dspy_cache/" in unasked.stderr
    assert [event.kind for event in events(mine, "warm") if event.numbered] == ["model_call"]
    assert (replayed(mine, level, "cold"), replayed(mine, level, "warm")) == (first, recorded)
    assert "Not as in the recording: ~/.dspy_cache/" in other("replay", "warm", status=3).stderr
    assert mine.state() == before
