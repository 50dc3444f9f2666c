"""The ways in which real coding agents find their provider. Whatever they send to a host ends at a loopback proxy.

In test_working_day.py, they follow the base URL variables.
"""

import json
import shutil
from pathlib import Path

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import events, meta, replay_report, stored_bytes
from support.coding_agents import AGENTS, KEY
from support.installs import node_packages
from support.upstream import prompt_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PI = "@mariozechner/pi-coding-agent@0.73.1"
SETTINGS = (".codex", "config.toml", ".pi", "agent", "models.json", ".claude", "settings.json")
GEMINI_STATISTICS = "play.googleapis.com:443"
SHELL = "cat note.txt"
CALLS = {
    "exec": f"text(await tools.exec_command({{cmd: {SHELL!r}}}))",
    "exec_command": {"cmd": SHELL},
    "run_shell_command": {"command": SHELL},
    "Bash": {"command": SHELL},
    "bash": {"command": SHELL},
}


def two_turns(request):
    """Reads the note with the agent's shell tool, then repeats it."""
    prompt = prompt_of(request)
    if results := [message.content for message in prompt.messages if message.role == "tool"]:
        assert "purple" in results[0]
        return f"{'Forked' if prompt.messages[0].content == 'Be brief.' else 'Recorded'}: purple"
    name = next(name for name in CALLS if name in (tool.name for tool in prompt.tools))
    return Reply(tool_calls=[ToolRequest(id="call_1", name=name, args=CALLS[name])])


def codex(*flags):
    return AGENTS["codex"].command("Read the note", *flags)


def pi(*flags):
    return [node_packages(PI) / ".bin" / "pi", *flags, "--print", "Read the note"]


def record_replay_and_fork(cli, network, command, key_variable, provider=None):
    provider = provider or network.upstream
    provider.answer = two_turns
    Path("note.txt").write_text("purple\n")

    recorded = cli("record", "--id", "run", "--", *command, env={key_variable: KEY, "TZ": "Etc/GMT+12"})

    assert recorded.stdout == "Recorded: purple\n" and "bypassed the gateway" not in recorded.stderr
    assert [event.kind for event in events(cli) if event.numbered] == ["model_call"] * 2
    assert meta(cli)["command"] == list(map(str, command)) and KEY.encode() not in stored_bytes(cli.store)

    # The second replay is a colleague's: another folder, home and day, and no vault.
    elsewhere = cli.folder.with_name(cli.folder.name + "-clone")
    shutil.copytree(cli.folder, elsewhere)
    home = shutil.copytree(Path.home(), Path.home().with_name(Path.home().name + "-other"), ignore=only_settings)
    for options in {}, {"cwd": elsewhere, "env": {"HOME": home, "TZ": "Etc/GMT-14"}}:
        replayed = cli("replay", "run", "--json", **options)
        report = json.loads(replayed.stdout)
        assert (report["served"], report["stdoutMatches"]) == (2, True)
        assert {each["address"] for each in report["blocked"]} <= {GEMINI_STATISTICS}
    assert len(provider.requests) == 2

    forked = cli("fork", "run", "--step", 1, "--system", "Be brief.", "--id", "child", env={key_variable: KEY})

    assert "Forked: purple" in forked.stdout and len(provider.requests) == 3
    assert KEY in str(provider.requests[-1].headers)
    assert [event.provenance for event in events(cli, "child") if event.numbered] == ["recorded", "live"]
    assert replay_report(cli, id="child").stdout == "Forked: purple\n"


def only_settings(folder, names):
    return [name for name in names if name not in SETTINGS]


def test_codex_with_a_model_that_calls_its_tools_directly(cli, network):
    record_replay_and_fork(cli, network, codex("-m", "gpt-5.1", "-c", "model_reasoning_effort=low"), "CODEX_API_KEY")

    assert set(network.reached) == {"api.openai.com:443"}


def test_codex_with_a_provider_of_the_users_own(cli, network, home):
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(
        'model_provider = "mine"\n[model_providers.mine]\nname = "Mine"\nenv_key = "MINE_API_KEY"\n'
        'base_url = "https://llm.example.test/v1"\nwire_api = "responses"\n'
    )

    record_replay_and_fork(cli, network, codex(), "MINE_API_KEY")

    assert set(network.reached) == {"llm.example.test:443"}


def test_gemini_cli_with_only_a_key(cli, network):
    record_replay_and_fork(cli, network, AGENTS["gemini"].command("Read the note"), "GEMINI_API_KEY")

    assert "generativelanguage.googleapis.com:443" in network.reached


@pytest.mark.parametrize(
    ("provider", "model", "host"),
    [("openai", "gpt-5.1", "api.openai.com"), ("anthropic", "claude-sonnet-4-5", "api.anthropic.com")],
)
def test_pi(cli, network, provider, model, host):
    record_replay_and_fork(cli, network, pi("--provider", provider, "--model", model), f"{provider.upper()}_API_KEY")

    assert set(network.reached) == {f"{host}:443"}


def test_pi_with_a_local_server(cli, network, upstream, home):
    local = {
        "baseUrl": f"{upstream.url}/v1",
        "api": "openai-completions",
        "apiKey": "MINE_API_KEY",
        "models": [{"id": "m"}],
    }
    (home / ".pi" / "agent").mkdir(parents=True)
    (home / ".pi" / "agent" / "models.json").write_text(json.dumps({"providers": {"mine": local}}))

    record_replay_and_fork(cli, network, pi("--provider", "mine", "--model", "m"), "MINE_API_KEY", upstream)

    assert network.reached == []


@pytest.mark.parametrize("host", ["api.anthropic.com", "llm.example.test"])
def test_claude_code_also_with_a_base_url_in_its_settings(cli, network, home, host):
    if host != "api.anthropic.com":
        (home / ".claude").mkdir()
        (home / ".claude" / "settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": f"https://{host}"}}))
    command = AGENTS["claude"].command("Read the note")

    record_replay_and_fork(cli, network, command, "ANTHROPIC_API_KEY")

    assert set(network.reached) == {f"{host}:443"}
