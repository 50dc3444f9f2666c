"""A session says no more about the machine than it must, and one from elsewhere is a stranger's."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import agent, meta, node_agent, record, stored_bytes

SECRETS = {"CRM_API_KEY": "c41e9b07d2f85a36", "MERGER_DB_PASSWORD": "9f2d71b0e3a64c58"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "os.environ['CRM_' + 'API_KEY']",
        "settings = {name.lower(): value for name, value in os.environ.items()}; settings['crm_api_key']",
    ],
)
def test_only_the_variables_that_python_reads_or_sends_are_named(cli, upstream, source):
    record(cli, f"{source}; os.environ.copy(); ask('Hi')", env=SECRETS)

    assert meta(cli)["secretVariables"] == ["CRM_API_KEY", "OPENAI_API_KEY"]
    assert b"MERGER" not in stored_bytes(cli.store)
    cli("replay", "run", env={"OPENAI_API_KEY": None})


@pytest.mark.slow
def test_a_node_library_and_a_shell_script_are_seen_reading(cli, upstream):
    Path("node_modules").mkdir()
    Path("node_modules/crm.js").write_text("if (!process.env.CRM_API_KEY) throw new Error('no key');")
    node = node_agent("require('crm'); structuredClone(process.env); ask('Hi');")
    Path("run.sh").write_text('set -u; echo "${#CRM_API_KEY}" >&2')

    for id, command in (("node", node), ("shell", ["sh", "run.sh"])):
        cli("record", "--id", id, "--", *command, env=SECRETS)
        assert meta(cli, id)["secretVariables"] == ["CRM_API_KEY"]
        cli("replay", id)


@pytest.mark.slow
def test_a_block_in_python_is_seen_reading(cli, upstream):
    source = "import agentrewind\nwith agentrewind.record('run'):\n    os.getenv('CRM_' + 'API_KEY')"

    subprocess.run(agent(source), env=cli._environment(SECRETS), check=True, capture_output=True)

    assert "CRM_API_KEY" in meta(cli)["secretVariables"] and b"MERGER" not in stored_bytes(cli.store)


@pytest.mark.slow
@pytest.mark.parametrize("is_store_at_home", [True, False])
def test_a_command_holds_no_home_path_and_follows_its_project(cli, upstream, home, monkeypatch, is_store_at_home):
    (project := home / "work").mkdir()
    (home / "notes.txt").write_text("mine")
    monkeypatch.chdir(project)
    agent("ask('Hi'); print(open(sys.argv[1].partition('=')[2]).read(), __file__, file=sys.stderr)")
    store = ".rewind" if is_store_at_home else cli.store
    command = [sys.executable, project / "agent.py", f"--notes={home}/notes.txt"]
    cli("record", "--id", "run", "--store", store, "--", *command, cwd=project)
    stored = json.loads((project / store / "run/meta.json").read_text())

    assert stored["command"][1:] == ["./agent.py", "--notes=~/notes.txt"] and stored["requires"] == ["short-paths"]
    assert home.name.encode() not in stored_bytes(project / store)

    shutil.copytree(home, moved := home.with_name(f"{home.name}-moved"))
    (moved / "notes.txt").write_text("theirs")
    said = cli("replay", "run", "--store", store, cwd=moved / "work", env={"HOME": moved}).stderr
    assert f"theirs {moved}/work/agent.py" in said


@pytest.mark.slow
def test_a_home_path_that_is_only_text_for_the_model_replays_for_another_user(cli, upstream, home, tmp_path_factory):
    cli("record", "--id", "run", "--", *agent("ask(sys.argv[1])"), f"What is in {home}/notes?")

    cli("replay", "run", env={"HOME": tmp_path_factory.mktemp("other")})


def test_a_folder_from_elsewhere_runs_only_with_trust(cli, upstream, in_place, tmp_path_factory):
    record(cli, "ask('Hi'); open('ran', 'w')")
    Path("ran").unlink()
    downloads = tmp_path_factory.mktemp("downloads")
    shutil.copytree(cli.store / "run", downloads / "report")

    assert "--trust" in cli("replay", downloads / "report", status=2).stderr
    assert "--trust" in cli("replay", "report", cwd=downloads, status=2).stderr
    cli("verify", downloads, status=2)
    cli("fork", downloads / "report", status=2)
    assert not Path("ran").exists() and len(upstream.requests) == 1

    cli("replay", downloads / "report", "--trust")
    assert Path("ran").exists()


@pytest.mark.slow
def test_a_store_that_the_user_recorded_into_or_their_repository_is_their_own(cli, upstream, tmp_path_factory):
    record(cli, "ask('Hi')", "--store", "recordings")
    colleague = {"HOME": tmp_path_factory.mktemp("colleague")}

    cli("replay", cli.folder / "recordings/run", cwd=tmp_path_factory.mktemp("anywhere"))
    cli("replay", "recordings/run", env=colleague, status=2)
    Path(".git").mkdir()
    cli("replay", "recordings/run", env=colleague)
