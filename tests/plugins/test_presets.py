"""Presets, without their programs. test_agents.py runs the real ones."""

import json

import pytest

from agentrewind_cli.engine import presets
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
