"""The real Claude Code and Codex at a terminal. A re-run types the earlier turns, and then the user goes on."""

import json

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import events
from support.coding_agents import AGENTS, KEY
from support.installs import node_packages
from support.terminals import Terminal
from support.trees import picture
from support.upstream import prompt_of
from support.workshop import commit, put

pytestmark = pytest.mark.slow

FIRST = "Héllo,\nthis has two lines"


class Claude:
    name, flags, ready, quit = "claude", ["--permission-mode", "default"], "\n❯(\xa0|\n)", "/exit"
    touch = "Bash", {"command": "touch made.txt"}

    def settings(self, project, url):
        state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
        return {".claude.json": json.dumps(state | {"projects": {str(project): {"hasTrustDialogAccepted": True}}})}


class Codex:
    name, flags, ready, quit = "codex", ["--sandbox", "read-only"], r"default · ", "/quit"
    touch = (
        "exec",
        (
            "text(await tools.exec_command("
            "{cmd: 'touch made.txt', sandbox_permissions: 'require_escalated', justification: 'May I?'}))"
        ),
    )

    def settings(self, project, url):
        return {
            ".codex/config.toml": f'model_provider = "mine"\n[model_providers.mine]\nname = "Mine"\n'
            f'env_key = "ANTHROPIC_API_KEY"\nbase_url = "{url}/v1"\n[projects."{project}"]\ntrust_level = "trusted"\n'
        }


@pytest.fixture(params=[Claude(), Codex()], ids=["claude", "codex"])
def agent(request, cli, network, upstream, home, tmp_path_factory):
    agent = request.param
    commit(cli.folder, {".gitignore": ".rewind\n"})
    put(home, agent.settings(cli.folder, upstream.url))
    cli.env |= {"ANTHROPIC_API_KEY": KEY, "XDG_STATE_HOME": tmp_path_factory.mktemp("state")}
    agent.command = [node_packages(AGENTS[agent.name].package) / ".bin" / agent.name, *agent.flags]
    upstream.word = "Recorded"

    def answer(request):
        last = [message for message in prompt_of(request).messages if message.role in ("user", "tool")][-1]
        if last.content.endswith("Make a file") and "title" not in last.content:
            return Reply(tool_calls=[ToolRequest(id="call_1", name=agent.touch[0], args=agent.touch[1])])
        return f"{upstream.word}: {'done' if last.role == 'tool' else last.content.split()[-1]}"

    upstream.answer = answer
    return agent


def step_that_answers(cli, text):
    return next(each.step for each in events(cli) if each.numbered and text.encode() in each.response.body.data)


def test_a_replay_types_all_turns_and_a_fork_hands_over(cli, upstream, home, agent):
    with Terminal(cli, "record", "--id", "run", "--", *agent.command) as user:
        user.see(agent.ready)
        user.send(FIRST, "Recorded: lines")
        user.send("Make a file", r"1\. Yes")
        user.see("Recorded: done", pressing="\r")
        user.press("\x1b[200~A long paste\nof\nmany\nlines\n\x1b[201~")
        user.send("Now the third", "Recorded: third")
        user.press(agent.quit)
        user.ends(pressing="\r")
    before, calls, upstream.word = picture(home, with_change_times=True), len(upstream.requests), "Live"

    with Terminal(cli, "replay", "run", "--isolation", "copy") as user:
        user.see("Typing the recorded")
        user.press("these keys are dropped")
        said = user.ends()

    assert "no drift" in said and "made.txt" in said and "127.0.0.1" not in said and len(upstream.requests) == calls

    step = step_that_answers(cli, "third")
    with Terminal(cli, "fork", "run", "--step", step, "--id", "child", "--isolation", "sandbox") as user:
        user.see("Live: third")
        user.send("And my own", "Live: own")
        user.press(agent.quit)
        assert "127.0.0.1" not in user.ends(pressing="\r")

    assert FIRST in "".join(message.content for message in prompt_of(upstream.requests[-1]).messages)
    assert picture(home, with_change_times=True) == before
    assert "only at a terminal" in cli("replay", "child", status=2).stderr


def test_a_refused_tool_is_never_allowed_by_a_rerun(cli, upstream, agent):
    with Terminal(cli, "record", "--id", "run", "--", *agent.command, "Make a file") as user:
        user.see(r"1\. Yes")
        user.see("(?i)interrupted|aborted|canceled", pressing="\x1b")
        user.send("Do not", "Recorded: not")
        user.press(agent.quit)
        user.ends(pressing="\r")
    calls = len(upstream.requests)

    with Terminal(cli, "fork", "run", "--step", step_that_answers(cli, " not")) as user:
        said = user.ends(2)

    assert "refused a tool" in said and "or earlier" in said and len(upstream.requests) == calls
