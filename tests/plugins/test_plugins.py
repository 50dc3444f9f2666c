import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import agent, stored_bytes
from support.installs import INSTALLER_ENV, ROOT
from support.log_formats import write_run
from support.upstream import stream


def test_check_takes_names_and_samples(arw):
    log = write_run("codex", Path("mine.jsonl"))
    assert "passed  loader codex  9 of 9" in arw("plugins", "check", "codex", "--sample", log).stdout
    assert "recognises" in arw("plugins", "check", "claude", "--sample", log, status=2).stderr
    assert "'nobody'" in arw("plugins", "check", "nobody", status=2).stderr


@pytest.mark.parametrize(
    ("kind", "folder", "package"), [("codec", "3D Labs", "my_3d_labs"), ("loader", "claude", "my_claude")]
)
def test_a_new_plugin_passes_its_own_tests(arw, kind, folder, package):
    arw("quickstart", "plugin", "--kind", kind, "--out", folder)
    assert Path(folder, "src", f"{package}_{kind}").is_dir()
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, check=True)
    assert "already exists" in arw("quickstart", "plugin", "--kind", kind, "--out", folder, status=2).stderr
    assert "--out" in arw("quickstart", "plugin", "--kind", kind, status=2).stderr


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_new_plugins_install_beside_the_wheel_and_work(cli, upstream, home):
    for kind in ("codec", "loader"):
        cli("quickstart", "plugin", "--kind", kind, "--out", f"acme-{kind}")
    subprocess.run([sys.executable, "-m", "venv", "clean"], check=True)
    python = cli.folder / "clean/bin/python"

    def pip(*words):
        subprocess.run([python, "-m", "pip", "--quiet", *words], env=INSTALLER_ENV, check=True)

    pip("wheel", "--no-deps", "--wheel-dir", "wheels", ROOT, "./acme-codec", "./acme-loader")
    pip("install", "--constraint", ROOT / "constraints.txt", *Path("wheels").iterdir())
    cli.executable = str(python.with_name("agentrewind"))
    results = cli.json("plugins check")["results"]
    skipped = [(r["name"], r["check"]) for r in results if r["status"] != "passed"]
    assert skipped == [("acme", "tools"), ("acme", "tool-call-words"), ("acme", "text-edits")]
    assert "complete" in cli("completion", "fish").stdout and "name: agentrewind" in cli("quickstart", "skill").stdout

    halves = ["sk-proj-Ab3dE6gH9jAb3dE6", "gH9jAb3dE6gH9jZz81Ab3dE6gH9j"]
    lines = [*(f'{{"text": "{text}"}}\n'.encode() for text in ["Use ", *halves]), b'{"done": true}\n']
    upstream.answer = lambda request: stream(lines, **{"content-type": "application/x-ndjson"})
    program = agent("""
        body = {"model": "a1", "turns": [{"role": "user", "text": "Hi"}], "trace_id": os.urandom(8).hex()}
        response = send(os.environ["AGENTREWIND_URL"] + "/acme/acme/generate", body | {"stream": True})
        print("".join(json.loads(line).get("text", "") for line in response))
    """)
    recorded = cli("record", "--id", "run", "--upstream", f"acme={upstream.url}", "--", *program)
    assert halves[1].encode() not in stored_bytes(cli.store)
    assert cli("replay", "run").stdout == recorded.stdout
    assert cli.json("inspect", "run")[0]["text"].startswith("Use ")
    cli("fork", "run", "--step", "0", "--system", "Be kind.")
    assert [body.get("system") for body in upstream.bodies] == [None, "Be kind."]

    (logs := home / ".acme/sessions").mkdir(parents=True)
    (logs / "first.jsonl").write_bytes(next(Path("acme-loader").rglob("run.jsonl")).read_bytes())
    assert "first" in cli("logs").stdout
    [call] = [row for row in cli.json("inspect", "first", "--show-rollback") if row["kind"] == "tool_call"]
    assert "notes.txt" in str(call["rollback"])
