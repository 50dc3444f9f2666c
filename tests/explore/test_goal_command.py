"""`--goal-command`, with a small agent that writes each answer of the model into the file that the user names."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import agentrewind
from support.agents import agent, record
from support.upstream import prompt_of

PYTHON = shlex.quote(sys.executable)
TESTS = f"{PYTHON} -c 'import calc; assert calc.add(2, 3) == 5, \"wrong sum\"'"
WRITER = """
    import subprocess
    history = []
    for name in os.environ.get("FILES", "src/calc.py src/calc.py").split():
        history.append({"role": "user", "content": name})
        history.append({"role": "assistant", "content": ask(history)})
        if history[-1]["content"] != "nothing":
            open(name, "w").write(history[-1]["content"])
            os.utime(name, (1e9, 1e9))  # Bytecode of an earlier version then looks current.
        subprocess.run([sys.executable, "-c", "import calc"], cwd="src")
"""


def coder(request):
    """Writes a sum with the operator that the user has said, or else with the wrong one."""
    said = [message.content for message in prompt_of(request).messages if len(message.content) == 1]
    return "nothing" if said == ["?"] else f"def add(a, b):\n    return a {said[-1] if said else '-'} b\n"


@pytest.fixture
def project(cli, upstream):
    """Its environment is borrowed, and has an editable install of `src`."""
    Path("src").mkdir()
    Path("src/calc.py").write_text("")
    Path(".gitignore").write_text(".venv\n__pycache__\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    (next(Path(".venv").glob("lib/*/site-packages")) / "calc.pth").write_text(f"{cli.folder}/src\n")
    cli.env["PYTHONDONTWRITEBYTECODE"] = None
    upstream.answer = coder
    record(cli, WRITER)
    return cli.folder


def search(cli, goal, *said, flags=(), **options):
    candidates = [word for text in said for word in ("--say", text)]
    return cli.json("search", "run", "--step", 1, *candidates, "--goal-command", goal, *flags, **options)


def nodes(cli):
    return cli.json("search report")["nodes"]


@pytest.mark.slow
def test_the_rollout_whose_tests_pass_wins_and_the_real_folder_stays(cli, level, project):
    before = (project / "src/calc.py").read_text()
    goal = f"touch left-by-goal {project}/.venv/left; " if level == "sandbox" else "touch left-by-goal; "
    goal += TESTS.replace(PYTHON, ".venv/bin/python")

    found = search(cli, goal, "*", "+", "-", flags=("--concurrency", 3))

    assert found["best"]["action"]["id"] == "say-2" and [node["score"] for node in nodes(cli)] == [0, 1, 0]
    assert nodes(cli)[0]["reason"].endswith("exited with 1: AssertionError: wrong sum")
    assert (project / "src/calc.py").read_text() == before and not list(project.glob("**/left*"))
    how = f"agentrewind changes {found['best']['sessionId']}"
    assert how in found["nextCommands"] and how in cli("search", "report").stdout
    patch = cli(*how.split()[1:]).stdout
    assert "+    return a + b" in patch and "left-by-goal" not in patch


@pytest.mark.slow
def test_an_editable_install_outside_the_project_leads_to_the_copy(cli, level, project, tmp_path_factory):
    outside = (project / ".venv").rename(tmp_path_factory.mktemp("outside") / "env")

    found = search(cli, TESTS.replace(PYTHON, f"{outside}/bin/python"), "*", "+")

    assert found["best"]["action"]["id"] == "say-2"


@pytest.mark.slow
def test_the_command_has_the_rollouts_place_guard_and_dummy_keys(cli, level, project, upstream):
    Path("probe.py").write_text(
        "import os, socket\n"
        "socket.create_connection((own := socket.create_server(('127.0.0.1', 0))).getsockname())\n"
        f"is_open = not socket.socket().connect_ex(('127.0.0.1', {upstream.port}))\n"
        f"facts = is_open, os.getcwd() == {str(project)!r}, os.environ['OPENAI_API_KEY'].startswith('test-')\n"
        "exit(str((*facts, 'AGENTREWIND_URL' in os.environ)))\n"
    )

    for is_open, flags in (False, ()), (True, ("--allow-host", f"127.0.0.1:{upstream.port}")):
        search(cli, f"{PYTHON} probe.py", "+", flags=flags, status=1)

        assert nodes(cli)[0]["reason"].endswith(str((is_open, level == "sandbox", False, False)))


@pytest.mark.slow
def test_a_file_that_only_the_recording_wrote_does_not_count(cli, upstream):
    Path("src").mkdir()
    upstream.answer = coder
    cli.env["FILES"] = "src/calc.py made.py"
    record(cli, WRITER)

    assert search(cli, f"{PYTHON} made.py", "?", "+")["best"]["action"]["id"] == "say-2"
    assert [node["score"] for node in nodes(cli)] == [0, 1]


@pytest.mark.slow
def test_a_command_that_cannot_start_is_an_error(cli, project, upstream):
    flags = "run", "--step", 1, "--say", "+", "--goal-command"

    assert "'no-such-program' is not found" in cli("search", *flags, "no-such-program -q", status=2).stderr
    assert len(upstream.requests) == 2
    assert "cannot be run (status 126)" in cli("search", *flags, "src/calc.py", status=2).stderr
    assert nodes(cli)[0].get("score") is None


def test_rollouts_without_files_of_their_own_are_refused(cli, project, upstream):
    for flags, problem in (["--isolation", "none"], "needs --isolation"), (["--no-run"], "without --no-run"):
        refused = cli("search", "run", "--step", 1, "--say", "+", "--goal-command", "true", *flags, status=2)

        assert problem in refused.stderr and len(upstream.requests) == 2


@pytest.mark.slow
def test_a_rollout_that_drifts_or_crashes_never_wins(cli, project):
    agent(WRITER + "    sys.exit(1)")
    assert search(cli, "true", "+", status=1).get("best") is None

    assert search(cli, "true", "+", status=3, env={"FILES": "other.py src/calc.py"}).get("best") is None


@pytest.mark.slow
def test_a_command_that_hangs_misses_the_goal(cli, project):
    search(cli, "sleep 600", "+", flags=("--timeout", 15), status=1)

    assert nodes(cli)[0]["reason"] == "missed: `sleep 600` timed out after 15 s"


def test_bisect_scores_the_recordings_last_snapshot(cli, project):
    (project / "src/calc.py").write_text("Today's file differs.")

    found = agentrewind.bisect("run", goal_command="grep -q 'a - b' src/calc.py")

    assert (found.verdict, found.rollouts) == ("not-reproduced", 0)


@pytest.mark.slow
def test_bisect_finds_the_step_that_wrote_the_bug(cli, project, upstream):
    upstream.answer = lambda request: "def add(a, b):\n    return a + b\n"

    found = cli.json("bisect", "run", "--goal-command", f"cd src && {TESTS}")

    assert (found["verdict"], found["step"]) == ("step", 1)
