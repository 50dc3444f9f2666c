"""Re-runs of a recording at which the user typed: we type again, or the user does, or the run is refused."""

import json
import signal
import sys

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import agent, meta, stored_bytes, toy_claude
from support.cli import EXECUTABLE
from support.terminals import Terminal
from support.upstream import prompt_of
from support.workshop import put

SECRET = "plum-river-lantern-4471"
IMPATIENT = f"""#!{sys.executable}
import runpy, agentrewind_cli.run.typist as typist
typist._PATIENCE_S = 1
runpy.run_path({EXECUTABLE!r}, run_name="__main__")
"""
CHAT = """
    ask("Begin")
    while line := input("> "):
        print(ask(line))
"""


@pytest.fixture
def recorded(cli, upstream, home, tmp_path_factory):
    """Steps 0 and 1 are the first turn, which has a tool. Step 2 is the second."""

    def answer(request):
        last = prompt_of(request).messages[-1]
        if last.content.startswith("Touch"):
            return Reply(tool_calls=[ToolRequest(id="call_1", name="Touch", args={})])
        return f"answer {len(upstream.requests)}"

    upstream.answer, cli.env["DB_PASSWORD"] = answer, SECRET
    put(
        home,
        {".claude.json": json.dumps({"customApiKeyResponses": {"approved": [cli.env["ANTHROPIC_API_KEY"][-20:]]}})},
    )
    with Terminal(cli, "record", "--id", "run", "--", toy_claude(tmp_path_factory.mktemp("bin"))) as user:
        for screen, keys in ("❯", f"Touch\n{SECRET}"), ("Yes", ""), ("answer 2", "More"), ("answer 3", "/exit"):
            user.see(screen)
            user.press(f"{keys}\r")
        user.ends()


@pytest.mark.slow
def test_a_replay_types_all_and_a_fork_hands_over(cli, upstream, recorded):
    assert SECRET.encode() not in stored_bytes(cli.store)
    with Terminal(cli, "replay", "run") as user:
        assert "3 steps, no drift" in user.ends()

    with Terminal(cli, "fork", "run", "--step", 1, "--id", "child", "--isolation", "copy") as user:
        user.see("answer 4")
        user.press("My own\r")
        user.see("answer 5")
        user.press("/exit\r")
        user.ends()

    prompts = [message.content for message in prompt_of(upstream.requests[-1]).messages if message.role == "user"]
    assert prompts == [f"Touch\n{SECRET}", "My own"]


@pytest.mark.slow
def test_without_a_terminal_it_is_refused_and_a_drift_or_ctrl_c_ends_it(cli, upstream, home, recorded):
    for words in (
        "replay",
        "fork --step 2",
        "search --step 2 --model a --model b --goal-contains x",
        "bisect --goal-contains x",
    ):
        command, *flags = words.split()
        assert "terminal" in cli(command, "run", *flags, status=2).stderr
    assert len(upstream.requests) == 3

    cli.env["ASK_AT_START"] = "1"
    with Terminal(cli, "fork", "run", "--step", 2) as user:
        user.see("Shall I")
        user.press("\r\x03")
        user.ends(-signal.SIGINT)

    del cli.env["ASK_AT_START"]
    put(home, {".claude/CLAUDE.md": "Another instruction"})
    with Terminal(cli, "replay", "run") as user:
        assert "drifted" in user.ends(3)


def test_no_key_goes_into_an_unknown_dialog(cli, recorded, tmp_path_factory):
    cli.executable = tmp_path_factory.mktemp("bin") / "impatient"
    cli.executable.write_text(IMPATIENT)
    cli.executable.chmod(0o755)
    cli.env["ASK_AT_START"] = "1"
    with Terminal(cli, "replay", "run") as user:
        assert "did not wait for the prompt of step 0, so it was stopped" in user.ends(2)


@pytest.mark.slow
def test_a_chat_loop_is_retyped_in_a_replay_and_piped_in_a_fork(cli, upstream):
    with Terminal(cli, "record", "--id", "run", "--", *agent(CHAT)) as user:
        user.press("one\n\n")
        user.ends()
    assert meta(cli)["typedBefore"] == 1

    with Terminal(cli, "replay", "run") as user:
        user.see("Type the same")
        user.press("one\n\n")
        user.ends()
    with Terminal(cli, "fork", "run", "--step", 1) as user:
        assert "Give the same input through a pipe" in user.ends(2)
    assert "no terminal" in cli("bisect", "run", "--goal-contains", "x", status=2).stderr
    assert len(upstream.requests) == 2
    assert "answer 3" in cli("fork", "run", "--step", 1, input="one\n\n").stdout


def test_a_program_that_reads_the_terminal_only_after_its_last_step_is_not_interactive(cli, upstream):
    with Terminal(cli, "record", "--id", "run", "--", *agent("ask('Hello'); input('Press Enter')")) as user:
        user.press("\n")
        user.ends()

    assert "typedBefore" not in meta(cli)
