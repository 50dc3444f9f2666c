"""Presets, without their programs. test_coding_agents.py and test_working_day.py run the real ones."""

import json
import sys
from pathlib import Path

import pytest

from agentrewind_cli.engine import presets
from agentrewind_cli.engine.matching.masks import Masks
from agentrewind_cli.engine.matching.tool_outputs import Output, ToolOutputs
from agentrewind_cli.installed import installed
from agentrewind_plugins.presets.codex import Codex
from agentrewind_plugins.presets.pi import Pi
from support.agents import agent, replay_report


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("codex exec hi", "codex"),
        ("/opt/bin/codex", "codex"),
        ("C:\\npm\\codex.cmd exec", "codex"),
        ("npx -y @openai/codex@1.2.3 exec", "codex"),
        ("timeout 60 env A=1 pi -p hi", "pi"),
        ("node lib/node_modules/@mariozechner/pi-coding-agent/dist/cli.js", "pi"),
        ("npx @google/gemini-cli -p hi", "gemini-cli"),
        ("pnpm dlx opencode-ai run hi", "opencode"),
        ("/opt/venv/bin/python3.12 -m aider", "aider"),
        ("uvx --from aider-chat aider", "aider"),
        ("uv run mini -t hi", "mini-swe-agent"),
        ("python -m compute pi", None),
        ("python compute.py pi", None),
        ("node compute.js pi", None),
        ("node pi.js", None),
        ("uv run compute.py pi", None),
        ("npx tsx compute pi", None),
        ("npm run codex", None),
        ("env DIR=/home/pi make", None),
        ("api", None),
    ],
)
def test_which_commands_have_one(command, name):
    preset, _ = presets.for_command(command.split(), {}, installed())

    assert (preset and preset.name) == name


def test_arguments_follow_the_programs_name():
    command = presets.with_arguments(["npx", "@openai/codex", "exec"], Codex())

    assert command == ["npx", "@openai/codex", *Codex.arguments, "exec"]


@pytest.mark.parametrize(
    ("arguments", "hosts"),
    [
        ([], ["https://a.test"]),
        (["-c", "model_provider=b"], ["http://localhost:8080"]),
        (["--profile=work"], ["http://localhost:8080"]),
        (["--config", 'model_providers.a={base_url="https://c.test/v1"}'], ["https://c.test"]),
        (["-c", "model_provider=openai", "-c", "openai_base_url=https://d.test/v1"], ["https://d.test"]),
        (["-c", "model_providers.a.base_url=not a url"], []),
    ],
)
def test_codex_is_intercepted_where_its_settings_send_it(tmp_path, arguments, hosts):
    providers = '[model_providers]\na.base_url = "https://a.test/v1"\nb.base_url = "http://localhost:8080/v1"'
    (tmp_path / "config.toml").write_text(f'model_provider = "a"\n{providers}')
    (tmp_path / "work.config.toml").write_text('model_provider = "b"')

    assert Codex().intercept(arguments, {"CODEX_HOME": str(tmp_path)}) == ["openai", *hosts]


def test_pi_is_intercepted_where_its_settings_send_it(tmp_path):
    lines = ['{"baseUrl": "https://a.test/v1",', '// "baseUrl": "https://old.test",', '"baseUrl": "https://{x}.test"}']
    (tmp_path / "models.json").write_text("\n".join(lines))

    hosts = Pi().intercept([], {"PI_CODING_AGENT_DIR": str(tmp_path)})

    assert [host for host in hosts if ".test" in host] == ["https://a.test"]


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("opencode", "opencode.json", '{"provider": {"a": {"options": {"baseURL": "https://a.test/v1"}}}}'),
        ("opencode", "~/.config/opencode/opencode.jsonc", '// "baseURL": "https://old.test"\n"baseURL": "{env:MINE}"'),
        ("gemini-cli", "~/.gemini/.env", "GOOGLE_GEMINI_BASE_URL='https://a.test'"),
        ("aider", ".aider.conf.yml", "#openai-api-base: https://old.test\nopenai-api-base: https://a.test/v1"),
    ],
)
def test_the_others_are_intercepted_where_their_settings_send_them(cli, home, name, file, text):
    path = Path(file).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)

    hosts = installed().presets[name].intercept([], {"HOME": str(home), "MINE": "https://a.test/v1"})

    assert [host for host in hosts if ".test" in host] == ["https://a.test"]


STATUS = "during the conversation.\n\nCurrent branch: main\n\nStatus:\n?? a\n\nRecent commits:\n{} Fix\n\nThe rest"
TREE = "Showing up to 200 items (files + folders). More.\n\n/app/\n├───a.py\n└───.rewind/\n    └───{}/\nThe rest"


@pytest.mark.parametrize(
    ("name", "template", "values"),
    [
        ("claude-code", STATUS, ("b86a57a", "7f1f918")),
        ("claude-code", "<output-file>/tmp/claude-0/app/tasks/{}.output</output-file>", ("b96ujv0n8", "bt1uphnir")),
        ("codex", "<command_sessions>running {}</command_sessions>", ("45048", "18627")),
        ("gemini-cli", TREE, ("one", "two")),
        ("gemini-cli", "read_file_{}_0", ("1798200456801", "1798200999999")),
        ("gemini-cli", "Today's date is {} (formatted according to", ("Friday, January 1, 2027", "2. Januar 2027")),
        ("opencode", "<env>\n  Today's date: {}\n</env>", ("Fri Jan 01 2027", "Sat Jan 02 2027")),
        ("aider", "I committed the changes with git hash {} & commit msg: Fix", ("b86a57a", "7f1f918")),
        ("mini-swe-agent", "<system_information>\n{}\n</system_information>", ("Linux 6.1", "Linux 6.8")),
    ],
)
def test_noise_covers_its_value_and_not_what_follows(name, template, values):
    masks = Masks(installed().presets[name].noise)

    first, second = (masks.blur(template.format(value), []) for value in values)

    assert first == second != masks.blur(template.format(values[0]) + " Stop.", [])


@pytest.mark.parametrize(
    ("name", "succeeded", "failed"),
    [
        ("codex", 'Script completed\n{"exit_code":0,"output":""}', 'Script completed\n{"exit_code":2,"output":""}'),
        ("codex", "Script completed\nOutput:\n{}", "Script failed\nOutput:\nScript error"),
        ("codex", "Process exited with code 0\nOutput:\n", "Process exited with code 127\nOutput:\n"),
        ("gemini-cli", r'{"output":"Output: a\nProcess Group PGID: 1"}', r'{"output":"Output: a\nExit Code: 1"}'),
        ("opencode", "2 passed in 0.01s", "1 failed, 1 passed in 0.03s"),
        ("opencode", "(no output)", "sed: can't read a.txt: No such file or directory"),
        ("opencode", "Edit applied successfully.", "Could not find oldString in the file."),
        ("pi", "Hello", "Hello\n\nCommand exited with code 1"),
        ("aider", "OK", "Traceback (most recent call last):\n"),
        ("mini-swe-agent", '{\n  "returncode": 0,\n  "output": ""}', '{\n  "returncode": 1,\n  "output": ""}'),
        ("mini-swe-agent", "<returncode>0</returncode>", "<returncode>1</returncode>"),
    ],
)
def test_what_counts_as_a_failure(name, succeeded, failed):
    outputs = ToolOutputs(installed().presets[name].noise, installed())

    assert [outputs.failures_in(Output(b"", text)) for text in (succeeded, failed)] == [0, 1]


@pytest.mark.parametrize("name", ["WebFetch", "web_fetch", "webfetch", "mcp__files__read", "AskUserQuestion"])
def test_no_preset_ignores_what_comes_from_outside(name):
    ignoring = [each for each in installed().presets.values() if ToolOutputs(each.noise, installed()).ignores(name)]

    assert ignoring == []


def stand_in(name, source):
    """A program that has the name of an agent."""
    agent(source, name)
    Path(name).write_text(f"#!{sys.executable}\n{Path(name).read_text()}")
    Path(name).chmod(0o755)
    return f"./{name}"


def test_gemini_cli_gets_a_base_url_only_if_the_user_has_one(cli, upstream):
    program = stand_in("gemini", "print('GOOGLE_GEMINI_BASE_URL' in os.environ)")

    assert cli("record", "--", program, status=None).stdout == "True\n"
    assert cli("record", "--", program, status=None, env={"GOOGLE_GEMINI_BASE_URL": None}).stdout == "False\n"


def test_mini_swe_agent_is_refused_with_a_status_that_it_does_not_retry(cli, upstream):
    source = """
        body = {"model": "m", "messages": [{"role": "user", "content": sys.argv[1]}]}
        print(send(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).status)
    """
    program = stand_in("mini", source)
    cli("record", "--id", "run", "--", program, "One")

    assert cli("replay", "run", "--", program, "Two", status=3).stdout == "404\n"


def test_codexs_noise_is_ignored_however_it_was_started_and_a_real_change_is_not(cli, upstream):
    source = """
        seconds, process, output = sys.argv[1:]
        result = f"Chunk ID: {process}a\\nWall time: {seconds} seconds\\n"
        result += f"Process running with session ID {process}\\n{output}"
        body = {
            "model": "m",
            "client_metadata": {"x-codex-window-id": seconds},
            "input": [{"type": "function_call_output", "id": seconds, "call_id": "c", "output": result}],
        }
        print(send(os.environ["OPENAI_BASE_URL"] + "/responses", body).read().decode())
    """
    upstream.answer = lambda request: "Poll 41235"
    command = agent(source)
    cli("record", "--id", "run", "--", *command, "0.1", "41235", "ok")

    same = replay_report(cli, "--", *command, "2.25", "77001", "ok")
    replay_report(cli, "--", *command, "0.1", "41235", "failed", status=3)

    assert json.loads(same.stdout)["output"][0]["content"][0]["text"] == "Poll 77001"


@pytest.mark.parametrize("flag", [("-C", "../project"), ("--cd=../project",)])
def test_the_workspace_follows_the_flag_for_the_agents_folder(cli, upstream, in_copy, flag):
    (notes := cli.folder / "project" / "notes.txt").parent.mkdir()
    (elsewhere := cli.folder / "elsewhere").mkdir()
    python, script = agent("""
        ask("Go")
        open(sys.argv[-1].removeprefix("--cd=") + "/notes.txt", "a").write("once")
    """)
    (codex := cli.folder / "codex").write_text(f'#!/bin/sh\nexec {python} {cli.folder / script} "$@"\n')
    codex.chmod(0o755)

    cli("record", "--id", "run", "--", codex, *flag, cwd=elsewhere)

    assert cli.json("replay", "run", cwd=elsewhere)["workspace"]["wrote"] == ["notes.txt"]
    assert notes.read_text() == "once"


def test_a_prompt_that_is_piped_to_a_coding_agent_is_recorded(cli, upstream):
    python, script = agent("ask(sys.stdin.read())")
    (claude := cli.folder / "claude").write_text(f"#!/bin/sh\nexec {python} {script}\n")
    claude.chmod(0o755)
    cli("record", "--id", "run", "--", claude, "-p", input="Fix it")

    assert cli.json("replay", "run")["ok"]
