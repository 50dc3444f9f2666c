"""Real coding agents do a day of work, which is then replayed, searched and rolled back.

A recording takes seconds, so each agent has one test, which does everything with one recording.
"""

import json
import shutil
from pathlib import Path

import pytest

from agentrewind_cli.program.sandbox.probe import why_no_sandbox
from support.cli import validate
from support.coding_agents import AGENTS, KEY, Aider, MiniSweAgent
from support.trees import picture
from support.upstream import prompt_of
from support.working_day import (
    BUG,
    FIX,
    LAST_WORDS,
    OTHER_FIX,
    RUN_TESTS,
    TASK,
    WRONG_FIX,
    Model,
    git,
    leave_unfinished_work,
    make_repository,
)

pytestmark = pytest.mark.slow

LEVELS = ("sandbox", "copy")


@pytest.fixture(autouse=True)
def _sandbox():
    if reason := why_no_sandbox():
        pytest.skip(reason)


class Day:
    """One agent in a new repository. A colleague has cloned it, and has the same unfinished work."""

    def __init__(self, cli, upstream, agent):
        self.cli, self.upstream, self.agent = cli, upstream, agent
        agent.move_into(Path.home())
        make_repository(cli.folder)
        self.clone = cli.folder.with_name(cli.folder.name + "-clone")
        git(cli.folder, "clone", "-q", ".", self.clone)
        git(self.clone, "config", "user.name", "Colleague")
        git(self.clone, "config", "user.email", "colleague@example.test")
        leave_unfinished_work(self.clone)
        self.start = contents(cli.folder)
        # The agents leave files in the temporary folder, and Codex acts differently if its home is in there.
        (temporary := cli.folder.with_name(cli.folder.name + "-tmp")).mkdir()
        cli.env |= {agent.key_variable: KEY, "TMPDIR": temporary}

    def record(self, answer, *flags):
        self.upstream.answer = answer
        command = self.agent.command(TASK, *flags)
        recorded = self.cli("record", "--id", "run", "--", *command, env={"TZ": "Etc/GMT+12"})
        self.calls, self.end = len(self.upstream.requests), picture(self.cli.folder)
        shutil.copytree(self.cli.store / "run", self.clone / ".rewind" / "run")
        return recorded

    def replay(self, *flags, **options):
        live = len(self.upstream.requests)
        replayed = self.cli("replay", "run", "--json", *flags, **options)
        report = json.loads(replayed.stdout)
        validate(report, "replay")
        assert len(self.upstream.requests) == live and picture(self.cli.folder) == self.end
        return report

    def replay_in_clone(self, *flags, has_snapshots=False, **options):
        """The colleague lives where the date is always another one. Only snapshots hold the recorded commits."""
        home = self.clone.with_name(self.clone.name + "-home")
        home.mkdir(exist_ok=True)
        self.agent.move_into(home)
        env = {"HOME": home, "TZ": "Etc/GMT-14", **dict.fromkeys(self.upstream.env)}
        if has_snapshots:
            env["XDG_STATE_HOME"] = Path.home() / ".local" / "state"
        return self.replay(*flags, cwd=self.clone, env=env, **options)


def contents(folder):
    return {name: (mode, content) for name, (mode, _, content) in picture(folder, left_out=(".rewind", ".git")).items()}


def drift_of(report):
    return report["drifts"][0]["message"]


def record_the_day(cli, upstream, agent):
    day = Day(cli, upstream, agent)

    recorded = day.record(Model(agent))

    assert LAST_WORDS in recorded.stdout and (cli.folder / "SUMMARY.md").exists()
    assert git(cli.folder, "log", "--format=%s").splitlines() == ['Revert "Reword"', "Reword", "Start"]
    return day


def check_replays(day):
    for flags, level in ((), "sandbox"), (("--isolation", "copy"), "copy"):
        report = day.replay(*flags)
        assert (report["served"], report["workspace"]["isolation"]) == (day.calls, level)
        assert report["workspace"]["toolOutputsDiffered"] > 0
    assert day.replay_in_clone(has_snapshots=True)["served"] == day.calls


def check_drifts(day):
    (day.clone / "calc.py").write_text("def add(a, b):\n    return -(b - a)\n")
    for level in LEVELS:
        assert "calc.py" in drift_of(day.replay_in_clone("--isolation", level, status=3))
        failing = day.replay("--isolation", level, status=3, env={"BROKEN_MACHINE": "1"})
        assert "now fails" in drift_of(failing) and "test_calc.py" in drift_of(failing)


def check_search(day):
    cli = day.cli
    step = next(
        row["step"]
        for row in cli.json("inspect", "run")
        if "calc.py" in str(row.get("paths")) and row.get("destructive")
    )
    flags = (
        "--say",
        f"Try `{WRONG_FIX}`",
        "--say",
        f"Try `{OTHER_FIX}`",
        "--goal-command",
        RUN_TESTS,
        "--concurrency",
        2,
    )
    for level in LEVELS:
        best = cli.json("search", "run", "--step", step, "--isolation", level, *flags)["best"]

        assert best["action"]["id"] == "say-2"
        assert [node["score"] for node in cli.json("search report")["nodes"]] == [0, 1]
        assert picture(cli.folder) == day.end

        target = shutil.copytree(day.clone, day.clone.with_name(f"{day.clone.name}-{level}"))
        (target / "fix.patch").write_text(cli("changes", best["sessionId"]).stdout)
        git(target, "apply", "fix.patch")
        assert OTHER_FIX in (target / "calc.py").read_text() and not (target / "scratch.txt").exists()
        assert (target / "SUMMARY.md").exists()


def check_rollback(day):
    day.cli("rollback", "run", "--apply", "--yes")

    assert contents(day.cli.folder) == day.start


@pytest.mark.parametrize("name", AGENTS)
def test_a_day_of_work(cli, network, upstream, name):
    day = record_the_day(cli, upstream, AGENTS[name])

    check_replays(day)
    check_search(day)
    check_drifts(day)
    check_rollback(day)


def test_mini_swe_agent(cli, network, upstream):
    day = record_the_day(cli, upstream, MiniSweAgent())

    assert day.replay()["served"] == day.replay("--isolation", "copy")["served"] == day.calls


def test_aider(cli, network, upstream):
    def answer(request):
        """The first edit is wrong, and the output of the tests leads to the right one."""
        messages = [message.content for message in prompt_of(request).messages]
        if "Git commit messages" in messages[0]:
            return "Change the sum"
        old, new = (WRONG_FIX, FIX) if "1 failed" in "".join(messages) else (BUG, WRONG_FIX)
        return f"calc.py\n```python\n<<<<<<< SEARCH\n    {old}\n=======\n    {new}\n>>>>>>> REPLACE\n```\n"

    day = Day(cli, upstream, Aider())
    recorded = day.record(answer, "--no-gitignore", "--auto-test", "--test-cmd", RUN_TESTS, "calc.py")

    assert "1 passed" in recorded.stdout
    assert day.replay()["served"] == day.replay_in_clone("--isolation", "copy")["served"] == 4
