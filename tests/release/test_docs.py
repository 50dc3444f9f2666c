"""The manual's commands do what it shows, its links and flags exist, and it names every setting.

How a `console` block is read:

- Each `$` line runs in a terminal, and must exit with 0. `$ echo $?` after it gives another status.
- The lines below it must be in its output, in this order. `...` stands for any text, and times may differ.
- `$ cat FILE` shows a file that the reader has, so the test writes that file.
- What follows `(rewind) ` is typed into the debugger.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import termios
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support import surface, working_day
from support.cli import validate
from support.coding_agents import AGENTS
from support.installs import ROOT
from support.logs import write
from support.upstream import in_wire_format, prompt_of

README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
GUIDE = sorted(ROOT.glob("docs/guide/*.md"))
CONFIGURATION = ROOT / "docs" / "reference" / "configuration.md"
PAGES = [README, ROOT / "examples" / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
# These two are for people who write code. Their commands build packages and run test suites.
USER_PAGES = [page for page in PAGES if page.name not in ("CONTRIBUTING.md", "plugins.md")]
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
DEBUGGER_PROMPT = "(rewind) "

NOT_RUN = {
    "It installs packages.": [
        "python3 dev.py agentrewind demo",
        "pip install .",
        "pip install 'agentrewind-cli[dask]'",
        "pip install 'agentrewind-cli[s3]'",
        "python3 benchmarks/run.py --runs 5 --claude-logs DIR --logs DIR",
    ],
    "It runs a test suite.": ["python3 dev.py pytest -n auto", "pytest --rewind-record-missing", "pytest"],
    "It needs Codex CLI.": [
        'agentrewind record --id task -- codex exec "Add a cache"',
        "agentrewind bisect task --check pytest",
        'agentrewind search task --step 7 --goal-command pytest --say "Keep the old API." --say "Run the tests first."',
    ],
    "It waits for keys.": ["agentrewind tui", "agentrewind tui refund"],
    "It listens on a fixed port until it is stopped.": [
        "agentrewind serve --record --id nightly --port 8900 > gateway.env &",
        ". ./gateway.env && ./start-service",
    ],
    "It needs a Dask cluster.": [
        "agentrewind verify --executor dask://scheduler:8786",
        "agentrewind search refund --step 1 --actions prompts.json --goal-tool escalate --concurrency 32"
        " --executor dask://scheduler:8786",
        "agentrewind stats --all --executor dask://scheduler:8786",
    ],
    "It needs an S3 bucket.": [
        "agentrewind pack refund s3://runs/nightly/refund.tar.zst",
        "agentrewind inspect s3://runs/nightly/refund.tar.zst",
        "agentrewind verify s3://runs/nightly/ --trust",
    ],
    "It needs an AWS account.": ['eval "$(aws configure export-credentials --format env)"'],
    "It would call a server that the test did not start.": [
        "OPENAI_BASE_URL=http://localhost:11434/v1 agentrewind record -- python agent.py"
    ],
    "It works only inside a run.": [
        """curl -s $AGENTREWIND_URL/v1/tool/begin -d '{"name": "refund", "args": {"order": 7}}'""",
        """curl -s $AGENTREWIND_URL/v1/tool/end -d '{"id": 0, "result": "refunded"}'""",
    ],
}
SKIPPED = {text for texts in NOT_RUN.values() for text in texts}


@dataclass
class Command:
    text: str
    shown: list[str]
    status: int = 0


def commands_in(page):
    commands = []
    for language, block in FENCED.findall(re.sub(r" \\\n\s*", " ", page.read_text())):
        if language == "console":
            parts = [part.splitlines() for part in re.split(r"(?m)^\$ ", block)[1:]]
        else:
            parts = [[line] for line in block.splitlines()] if language == "sh" else []
        for line, *shown in parts:
            if line == "echo $?":
                commands[-1].status = int(shown[0])
            else:
                commands.append(Command(re.sub(r"\s+# .*", "", line), shown))
    return commands


def runnable_in(page):
    return [command for command in commands_in(page) if command.text not in SKIPPED]


def in_terminal(command, folder, environ):
    """The exit status and the output."""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    streams = {"stdin": subprocess.PIPE, "stdout": terminal, "stderr": terminal}
    typed = [line.removeprefix(DEBUGGER_PROMPT) for line in command.shown if line.startswith(DEBUGGER_PROMPT)]
    with subprocess.Popen(["sh", "-c", command.text], cwd=folder, env=environ, text=True, **streams) as process:
        os.close(terminal)
        process.stdin.writelines(f"{line}\n" for line in typed)
        process.stdin.close()
        output = b""
        with contextlib.suppress(OSError):  # On Linux, this error is the end of the output.
            while chunk := os.read(screen, 1 << 16):
                output += chunk
    os.close(screen)
    return process.returncode, re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", output.decode())


def without_times(line):
    return re.sub(r"\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|\d+\.\d s", "TIME", " ".join(line.split()))


def first_missing(shown, output):
    lines = map(without_times, output.splitlines())  # Each search goes on where the last one ended.
    for line in shown:
        pattern = ".*".join(map(re.escape, without_times(line).split("...")))
        if not any(re.fullmatch(pattern, each) for each in lines):
            return line
    return None


def support_model(request):
    """Answers the tour's agent as the demo's provider does, and is the judge."""
    prompt = prompt_of(request)
    tools = [tool.name for tool in prompt.tools]
    called = [call.name for message in prompt.messages for call in message.tool_calls]
    if not tools:
        return "Hello."
    if "look_up_order" not in tools:
        return Reply(tool_calls=[ToolRequest(name=tools[0], id="judged", args={"score": 5, "reason": "Good."})])
    if "issue_refund" in called:
        return "I have refunded $4,800 for order 1042."
    if "escalate" in called:
        return "Your account manager will review this refund today (ticket T-77)."
    decision = "escalate" if "escalate" in prompt.messages[0].content.lower() else "issue_refund"
    name = decision if called else "look_up_order"
    return Reply(tool_calls=[ToolRequest(name=name, id=f"call_{len(called)}", args={"order": 1042})])


def write_claude_log(home, project):
    """An agent that read notes.txt at step 2, removed it at step 4, and wrote todo.md at step 6."""
    notes, todo, text = str(project / "notes.txt"), str(project / "todo.md"), "Call the bank on Monday.\n"
    read = {"filePath": notes, "content": text, "startLine": 1, "numLines": 2, "totalLines": 2}
    calls = [
        ("Read", {"file_path": notes}, {"type": "text", "file": read}),
        ("Bash", {"command": "rm notes.txt"}, {"stdout": "", "stderr": ""}),
        ("Write", {"file_path": todo, "content": text}, {"type": "create", "filePath": todo, "content": text}),
    ]
    records = [{"type": "user", "message": {"role": "user", "content": "Tidy up the project"}}]
    for number, (name, args, result) in enumerate(calls):
        use = {"type": "tool_use", "id": f"t{number}", "name": name, "input": args}
        usage = {"input_tokens": 1400 + 100 * number, "output_tokens": 25}
        said = {"id": f"m{number}", "role": "assistant", "model": "claude-sonnet-4-5", "content": [use], "usage": usage}
        done = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"t{number}", "content": ""}]}
        records += [{"type": "assistant", "message": said}, {"type": "user", "message": done, "toolUseResult": result}]
    for number, record in enumerate(records):
        record |= {"sessionId": "tidy", "cwd": str(project), "timestamp": f"2026-03-01T09:30:0{number}Z"}
        record |= {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None}
    write(Path(todo), text)
    write(home / ".claude" / "projects" / "-app" / "tidy.jsonl", records)


def write_cassette(cli, upstream, project):
    """What vcrpy would keep of one run of the tour's agent."""
    interactions = []

    def answer(request):
        response = in_wire_format(
            request, Reply(text=said) if isinstance(said := support_model(request), str) else said
        )
        asked = {"method": "POST", "uri": upstream.url + request.path, "body": request.body.data.decode()}
        answered = {"status": {"code": 200}, "headers": response.headers, "body": {"string": response.body.decode()}}
        interactions.append({"request": asked | {"headers": {}}, "response": answered})
        return response

    upstream.answer = answer
    subprocess.run(["python", "agent.py"], cwd=project, env=os.environ | cli.env, check=True)
    write(project / "tests" / "cassettes" / "support.yaml", {"version": 1, "interactions": interactions})


def coding_day(cli, upstream, project, first_fix):
    """A repository, Claude Code and a scripted model."""
    claude = AGENTS["claude"]
    project.mkdir()
    working_day.make_repository(project)
    cli.env["PATH"] = f"{claude.command('')[0].parent}{os.pathsep}{cli.env.get('PATH', os.environ['PATH'])}"
    cli.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    upstream.answer = working_day.Model(claude, first_fix)
    return project


def readers_folder(page, cli, upstream, home):
    """Most pages start in the folder that the tour leaves."""
    project = cli.folder / "project"
    if page.name == "coding-agents.md":
        return coding_day(cli, upstream, project, "return a * b")
    if page.name == "hooks.md":
        return coding_day(cli, upstream, project, working_day.FIX)
    if page.name == "getting-started.md":
        project.mkdir()
    else:
        cli("demo", "--dir", project)
    if page == README:
        shutil.rmtree(project / ".rewind")
    if page.parent.name == "examples":
        shutil.copytree(page.parent, project / "examples")
    if page.name == "sharing.md":
        write_cassette(cli, upstream, project)
    write_claude_log(home, project)
    upstream.answer = support_model
    return project


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(runnable_in, USER_PAGES)), ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_works_as_written(cli, upstream, home, page):
    folder = readers_folder(page, cli, upstream, home)
    for command in runnable_in(page):
        program, _, path = command.text.partition(" ")
        if program == "cd":
            folder /= path
        elif program == "cat":
            write(folder / path, "\n".join([*command.shown, ""]))
        else:
            status, output = in_terminal(command, folder, os.environ | cli.env | {"NO_COLOR": "1", "TERM": "xterm"})

            assert status == command.status, f"$ {command.text}\n{output}"
            assert first_missing(command.shown, output) is None, f"$ {command.text}\n{output}"


@pytest.mark.parametrize("page", GUIDE, ids=lambda page: page.name)
def test_a_guide_page_has_commands_that_are_run(page):
    assert any(command.text.startswith("agentrewind ") for command in runnable_in(page))


def test_every_command_that_is_not_run_is_still_in_the_manual():
    assert SKIPPED - {command.text for page in USER_PAGES for command in commands_in(page)} == set()


def test_shown_lines_must_come_in_order_and_only_times_may_differ():
    output = "PASS a (0.4 s)\r\n3 steps, no drift\r\n"

    assert first_missing(["PASS a (0.1 s)", "3 steps, ..."], output) is None
    assert first_missing(["4 steps, ..."], output) == "4 steps, ..."
    assert first_missing(["3 steps"], output) == "3 steps"
    assert first_missing(["3 steps, ...", "PASS a (0.4 s)"], output) == "PASS a (0.4 s)"


def test_every_flag_in_a_command_exists():
    flags = {(owner, name.rstrip("=")) for owner, name in surface.promises(surface.current())}
    checked = 0
    for page in PAGES:
        inline = re.findall(r"`(agentrewind [a-z][^`]*)`", page.read_text())
        for command in [*inline, *(each.text for each in commands_in(page) if each.text.startswith("agentrewind "))]:
            words = re.sub(r'"[^"]*"', "TEXT", command).partition(" -- ")[0].split()
            owners = [f"command {' '.join(words[1:end])}" for end in (2, 3)] + ["shorthand"] * (not words[1].isalpha())
            for flag in ["", *re.findall(r"(?<= )--?[a-z][a-z-]*", " ".join(words))]:
                checked += 1
                assert flag == "--help" or any((owner, flag) in flags for owner in owners), f"{page.name}: {command}"
    assert checked > 200


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text())):
        path = Path(page.parent, target) if target else page

        assert path.exists() and (not anchor or anchor in anchors(path)), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    listed = README.read_text()

    assert [page.name for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in listed] == []


def test_the_manual_names_exactly_our_environment_variables():
    pattern = re.compile(rb"\bAGENTREWIND_[A-Z][A-Z_]*")
    sources = (path for name in ("agentrewind", "agentrewind_cli", "plugins") for path in (ROOT / name).rglob("*"))
    files = (path for path in sources if path.is_file() and path.suffix != ".pyc")
    in_source = {name for path in files for name in pattern.findall(path.read_bytes())}

    assert b"AGENTREWIND_URL" in in_source
    assert set(pattern.findall(CONFIGURATION.read_bytes())) == in_source


def test_the_manual_names_every_configuration_key(cli):
    page, schema = CONFIGURATION.read_text(), json.loads(cli("schema", "config").stdout)
    tables = {name: table.get("properties", ["NAME"]) for name, table in schema["properties"].items()}
    example = tomllib.loads(dict(FENCED.findall(page))["toml"])

    assert [key for name, keys in tables.items() for key in keys if f"| `{name}.{key}` |" not in page] == []
    validate(example, "config")
