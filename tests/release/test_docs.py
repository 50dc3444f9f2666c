"""The manual's commands run, and its links and flags exist."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support import surface
from support.agents import agent
from support.installs import ROOT
from support.logs import write
from support.upstream import prompt_of

PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
# Each has a suite of its own that sets up what it needs.
TESTED_ELSEWHERE = re.compile(
    r"://|--intercept|codex exec|--provider| serve |\btui\b|--open|--break|--tool-result|tests/|vscdb"
    r"|rollout-|01a2ab64|86b861|3f2a|acme|old-logs|--remove|support_agent|replay search"
    r"|completion \w+ >|plugins check|exec --name"
)
AGENT = """
    history = [{"role": "system", "content": "Refund."}, {"role": "user", "content": "Order 7"}]
    for turn in range(5):
        history += [message(history), {"role": "user", "content": f"Turn {turn}"}]
"""


def commands_in(page):
    """Each with the lines shown as its output."""
    for language, block in FENCED.findall(page.read_text().replace("\\\n", "")):
        if language == "console":
            for command, *output in (part.splitlines() for part in re.split(r"(?m)^\$ ", block)[1:]):
                yield command, output
        elif language == "sh":
            yield from ((line, []) for line in block.splitlines())


def ours(command):
    return command.startswith("agentrewind ")


@pytest.fixture
def claude_log(cli, home):
    """An agent that made ninety files in the test's folder."""
    head = {"sessionId": "s", "cwd": str(cli.folder), "timestamp": "2099-01-01T00:00:00Z", "parentUuid": None}
    records = [head | {"type": "user", "uuid": "u", "message": {"role": "user", "content": "Tidy up."}}]
    for number in range(90):
        made = {"file_path": str(write(cli.folder / f"made{number}", "new")), "content": "new"}
        use = {"type": "tool_use", "id": f"t{number}", "name": "Write", "input": made}
        said = {"id": "m", "role": "assistant", "model": "m", "content": [use]}
        records.append(head | {"type": "assistant", "uuid": f"a{number}", "message": said})
        done = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"t{number}", "content": "ok"}]}
        records.append(head | {"type": "user", "message": done, "toolUseResult": made | {"type": "create"}})
    return write(home / ".claude" / "projects" / "-app" / "s.jsonl", records)


def shell(cli, command, folder=None):
    environ = os.environ | cli.env
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["sh", "-c", command], env=environ, cwd=folder, **options)


@pytest.mark.slow
def test_getting_started_works_as_written(cli, upstream, claude_log):
    folder = cli.folder
    for command, shown in commands_in(ROOT / "docs" / "getting-started.md"):
        if command.startswith("cd "):
            folder /= command[3:]
            continue
        result = shell(cli, command, folder)

        assert result.returncode == 0, f"{command}\n{result.stdout}"
        assert set(shown) <= set(result.stdout.splitlines()), command


def decide(request):
    is_told = "escalate" in prompt_of(request).messages[0].content.lower()
    return Reply(text="Done.", tool_calls=[ToolRequest(name="escalate", id="c", args={})] * is_told)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page.stem != "getting-started"], ids=lambda page: page.name)
def test_every_page_runs(cli, upstream, claude_log, page):
    commands = [each for each, _ in commands_in(page) if ours(each) and not TESTED_ELSEWHERE.search(each)]
    upstream.answer = decide
    if commands and not commands[0].startswith("agentrewind quickstart"):
        program = agent(AGENT)
        if not any(" record --id refund " in each for each in commands):
            cli("record", "--id", "refund", "--", *program)
        if page.stem == "report":
            cli("fork", "refund", "--step", 1, "--id", "escalated")

    for command in commands:
        result = shell(
            cli, command.replace(" LOG ", f" {shlex.quote(str(claude_log))} ").replace("--apply", "--apply -y")
        )

        # A check may fail on this agent, but nothing may be bad usage or drift.
        assert result.returncode in (0, 1), f"{command}\n{result.stdout}"


def test_every_flag_in_a_command_exists():
    flags = {(owner, name.rstrip("=")) for owner, name in surface.promises(surface.current())}
    checked = 0
    for page in PAGES:
        inline = re.findall(r"`(agentrewind [a-z][^`]*)`", page.read_text())
        for command in filter(ours, [*inline, *(each for each, _ in commands_in(page))]):
            words = command.partition(" -- ")[0].partition(" #")[0].split()
            owners = [f"command {' '.join(words[1:end])}" for end in (2, 3)] + ["shorthand"] * (not words[1].isalpha())
            for flag in ["", *re.findall(r"(?<= )--?[a-z][a-z-]*", " ".join(words))]:
                checked += 1
                assert flag == "--help" or any((owner, flag) in flags for owner in owners), f"{page.name}: {command}"
    assert checked > 200


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text())):
            path = Path(page.parent, target) if target else page

            assert path.exists() and (not anchor or anchor in anchors(path)), f"{page.name}: {target}#{anchor}"
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
