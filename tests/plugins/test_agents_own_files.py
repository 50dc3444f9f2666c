"""A re-run of a real coding agent sees its settings, memory and login, and leaves all of them as they are."""

import json
import shutil
import time
from pathlib import Path

import pytest

from agentrewind_plugins.presets.claude_files import project_entry
from support.coding_agents import AGENTS, KEY
from support.installs import node_packages
from support.trees import picture
from support.upstream import prompt_of
from support.workshop import commit, put

pytestmark = pytest.mark.slow

NOTE = "Always answer in purple."
SESSION = "11111111-2222-4333-8444-555555555555"
PI = "@mariozechner/pi-coding-agent@0.73.1"
SLOW_TO_START = ("gemini", "opencode")
PLACES = {
    # The variable that moves the agent's folder, that folder below it, and the file of instructions there.
    "claude": ("CLAUDE_CONFIG_DIR", ".", "CLAUDE.md"),
    "codex": ("CODEX_HOME", ".", "AGENTS.md"),
    "gemini": ("GEMINI_CLI_HOME", ".gemini", "GEMINI.md"),
    "opencode": ("XDG_CONFIG_HOME", "opencode", "AGENTS.md"),
}


@pytest.fixture(autouse=True)
def user(cli, network, upstream, home, tmp_path_factory):
    """Returns a folder beside the home folder. agentrewind's own state is in neither."""
    commit(cli.folder, {"a.txt": "a\n", ".gitignore": ".rewind\n"})
    cli.env |= {"XDG_STATE_HOME": tmp_path_factory.mktemp("state"), "CODEX_API_KEY": KEY}
    return tmp_path_factory.mktemp("elsewhere")


def everything(cli, *folders):
    folders = (*folders, Path.home(), cli.env["XDG_STATE_HOME"])
    return [picture(folder, left_out=("agentrewind",), with_change_times=True) for folder in folders]


def rerun_leaves_all(cli, user, *commands):
    before = everything(cli, user)
    for command in commands:
        cli(*command.split())
        for old, new in zip(before, everything(cli, user), strict=True):
            assert {path for path in old | new if old.get(path) != new.get(path)} == set(), command


def said(request):
    return "\n".join(message.content for message in prompt_of(request).messages)


@pytest.mark.parametrize("name", PLACES)
def test_settings_that_are_elsewhere_and_link_into_a_dotfiles_repository(cli, upstream, user, name):
    agent, (variable, below, instructions) = AGENTS[name], PLACES[name]
    dotfiles = user / "dotfiles"
    commit(dotfiles, {"notes.md": NOTE, f"agent/{below}/keep": ""})
    (dotfiles / "agent" / below / instructions).symlink_to(dotfiles / "notes.md")
    (user / "link").symlink_to(dotfiles / "agent")
    agent.move_into(user / "link")
    cli.env[variable] = user / "link"
    cli("record", "--id", "run", "--", *agent.command("Hello"))

    commands = ["fork run --step 0 --id child --isolation copy", "replay child --isolation sandbox"]
    rerun_leaves_all(cli, user, *(commands[:1] if name in SLOW_TO_START else commands))

    assert any(NOTE in said(request) for request in upstream.requests[-2:])


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("claude", [], ["--continue"]),
        ("claude", ["--session-id", SESSION], ["--resume", SESSION]),
        ("codex", [], ["resume", "--last"]),
    ],
)
def test_a_continued_conversation_is_as_the_recording_found_it(cli, upstream, user, home, name, first, second):
    def command(task, flags):
        return [*AGENTS[name].command(task)[:-1], *flags, task]

    cli("record", "--id", "first", "--", *command(f"Look at {cli.folder}/a.txt", first))
    cli("record", "--id", "run", "--", *command("Go on", second))
    assert "Look at" in said(upstream.requests[-1])

    commands = ["replay run --isolation sandbox", "replay run --isolation copy", "replay first --isolation none"]
    rerun_leaves_all(cli, user, *commands)

    shutil.rmtree(cli.env["XDG_STATE_HOME"] / "agentrewind")
    assert "whose earlier state is not here" in cli("replay", "run", status=2).stderr


def test_claude_code_keeps_its_memory_and_its_login_in_rollouts_side_by_side(cli, upstream, user, home):
    login = {"accessToken": "sk-ant-oat01-" + "a" * 40, "refreshToken": "sk-ant-ort01-" + "b" * 40}
    login |= {"expiresAt": int(time.time() + 9000) * 1000, "scopes": ["user:inference"]}
    memory = f".claude/projects/{project_entry(str(cli.folder))}/memory/MEMORY.md"
    put(home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": login}), memory: NOTE})
    cli.env["ANTHROPIC_API_KEY"] = None
    cli("record", "--id", "run", "--", *AGENTS["claude"].command("Hello"))
    put(home, {memory: "A later session has changed this."})

    rerun_leaves_all(
        cli,
        user,
        "search run --step 0 --model claude-a --model claude-b --concurrency 2 --goal-contains answer --isolation copy",
    )

    assert len(upstream.requests) > 1
    for request in upstream.requests:
        assert NOTE in said(request) and request.headers["authorization"] == f"Bearer {login['accessToken']}"


def test_pi_continues_its_conversation_in_the_real_folder(cli, upstream, user, home):
    local = {"baseUrl": f"{upstream.url}/v1", "api": "openai-completions", "apiKey": "k", "models": [{"id": "m"}]}
    put(home, {".pi/agent/models.json": json.dumps({"providers": {"mine": local}})})
    pi = [node_packages(PI) / ".bin" / "pi", "--provider", "mine", "--model", "m", "--print"]
    cli("record", "--id", "first", "--", *pi, "Hello")
    cli("record", "--id", "run", "--", *pi, "--continue", "Go on")

    rerun_leaves_all(cli, user, "replay run --isolation none")
