import shutil
import sys
import venv
from urllib.parse import urlsplit

import pytest

import agentrewind
from agentrewind_cli.workspace import listing
from support.file_runs import record_steps, repository
from support.tracked_runs import TrackedRun, shell
from support.trees import picture


def run_with(folder, values):
    """Step N writes value N + 1 to the file `value`."""
    repository(folder, f"echo {values[0]} > value")
    run = TrackedRun(folder)
    for step, value in enumerate(values[1:]):
        run.step(f"echo {value} > value; echo {step} > count")
    run.end()


@pytest.mark.slow
def test_it_finds_the_step_and_no_check_leaves_a_trace(cli, upstream, level):
    repository(cli.folder, "echo good > value; echo node_modules > .gitignore; mkdir node_modules; : > node_modules/a")
    record_steps(cli, upstream, ["echo 1 > a", "true", "echo 2 > a", "echo bad > value", "echo 3 > a", "echo 4 > a"])
    before, calls = picture(cli.folder, with_change_times=True), len(upstream.requests)
    spoil = f"echo bad > {cli.folder}/value; rm node_modules/a; : > trace; git tag seen"
    check = f"test -e node_modules/a -a ! -e trace && grep good value; ok=$?; {spoil} || exit 9; echo said; exit $ok"

    found = cli.json("bisect", "run", "--check", check)

    assert (found["verdict"], found["step"], found["isolation"], found["output"]) == ("step", 3, level, "said\n")
    assert found["files"] == [{"path": "value", "status": "modified"}] and len(found["runs"]) <= 5
    assert found["nextCommands"][0] == "agentrewind changes run --from 3 --to 3"
    assert picture(cli.folder, with_change_times=True) == before and len(upstream.requests) == calls


@pytest.mark.parametrize(
    ("values", "step", "words"),
    [
        ("+-----", 0, "Step 0 broke the check."),
        ("+++++-", 4, "It modified count, value."),
        ("-+------", 1, "It failed at the start too, and passed in between."),
        ("---++--", 4, "Step 4 broke the check."),
        ("----", None, "The check already fails at the start. It passes after no step"),
        ("+--+", None, "The check does not fail at the end."),
        ("-", None, "The check already fails at the start."),
    ],
)
def test_verdicts(arw, values, step, words):
    run_with(arw.folder, values)

    result = arw("bisect", "run", "--check", "grep -qF + value", "--isolation", "copy", status=int(step is None))

    assert words in result.stdout and (step is None or f"Step {step} broke" in result.stdout)


def test_the_checks_output_is_redacted(arw):
    TrackedRun(arw.folder).step(f"echo ghp_{'a1B2c3D4e5F6' * 3} > token").end()

    assert arw.json("bisect", "run", "--check", "! cat token", "--isolation", "copy")["output"] == "[redacted:1]\n"


def test_a_break_before_the_first_step_and_a_check_that_hangs(arw):
    run = TrackedRun(arw.folder).step("echo 1 > early", step=None)
    run.step("echo 1 > hang").end()

    assert arw.json("bisect", "run", "--check", "test ! -e early", status=1)["verdict"] == "before-first-step"
    found = arw.json("bisect", "run", "--check", "test ! -e hang || sleep 600", "--timeout", 2)
    assert found["step"] == 1 and found["runs"][0]["timedOut"]


@pytest.mark.parametrize("place", ["project/.venv", "outside"])
@pytest.mark.slow
def test_an_editable_install_and_stale_bytecode_do_not_hide_the_snapshot(cli, level, place):
    project = repository(cli.folder / "project", "mkdir src; echo 'OK = 1' > src/lib.py; echo .venv > .gitignore")
    venv.create(cli.folder / place, symlinks=True)
    next((cli.folder / place).glob("lib/*/site-packages")).joinpath("lib.pth").write_text(f"{project}/src\n")
    python = cli.folder / place / "bin" / "python"
    run = TrackedRun(project).step(f"{python} -c 'import lib'")
    run.step("cp -p src/lib.py old; echo 'OK = 0' > src/lib.py; touch -r old src/lib.py").step("rm -r src/__p*").end()
    shell(project, "echo 'OK = 1 # Mended since.' > src/lib.py")

    found = cli.json("bisect", "run", "--check", f"{python} -c 'import lib; assert lib.OK'", cwd=project)

    assert found["step"] == 1 and not (project / "src" / "__pycache__").exists()


def test_todays_build_is_older_than_the_sources_of_a_snapshot(arw, monkeypatch):
    monkeypatch.setattr(listing, "HEAVY_FOLDER", listing.Weight(50, 1 << 20))
    repository(arw.folder, "echo good > source; echo build > .gitignore; mkdir build; (cd build; touch $(seq 60))")
    TrackedRun(arw.folder).step("echo 1 > a").step("echo bad > source").step("cp source build/out").end()
    make = "if [ source -nt build/out ]; then cp source build/out; fi; grep good build/out"

    assert arw.json("bisect", "run", "--check", make)["step"] == 1


def test_a_script_that_was_written_later_is_run_but_other_new_files_stay_out(arw):
    run_with(arw.folder, "++--")
    (arw.folder / "later.py").write_text("assert open('value').read() == '+\\n'")
    (arw.folder / "other.py").touch()

    found = arw.json("bisect", "run", "--check", f"test ! -e other.py && {sys.executable} later.py")

    assert (found["step"], found["notes"]) == (1, ["No snapshot has later.py, so each check got today's."])


@pytest.mark.slow
def test_the_check_has_no_key_and_reaches_only_an_allowed_host(cli, upstream, level):
    run_with(cli.folder, "+")
    port = urlsplit(upstream.url).port
    connect = f"{sys.executable} -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"
    words = ("bisect", "run", "--check", f'test "$OPENAI_API_KEY" != {cli.env["OPENAI_API_KEY"]} && {connect}')

    assert "Traceback" in cli.json(*words, status=1)["output"]
    assert cli.json(*words, "--allow-host", f"127.0.0.1:{port}", status=1)["verdict"] == "not-reproduced"


def test_from_python_and_with_the_project_gone(arw):
    run_with(project := arw.folder / "project", "++--")
    session = (project / ".rewind").rename(arw.store) / "run"
    (session / "meta.json").write_text((session / "meta.json").read_text().replace('".."', '"../project"'))
    shutil.rmtree(project)

    assert agentrewind.bisect("run", check="grep -qF + value", timeout=60).step == 1
    with pytest.raises(agentrewind.RewindError, match="repeats has no effect"):
        agentrewind.bisect("run", check="true", repeats=2)


def test_a_check_sees_gits_state_of_its_step_and_an_environment_that_the_run_made(arw):
    repository(arw.folder, "echo .venv > .gitignore")
    run = TrackedRun(arw.folder).step("git commit -q --allow-empty -m One").step("mkdir .venv; : > .venv/pyvenv.cfg")
    run.step(": > a").step("git commit -q --allow-empty -m Bad").step(": > b").end()

    check = "git fsck && git log > log && rm -rf .git/objects/[0-7]?/* && test -e .venv && ! grep Bad log"

    assert arw.json("bisect", "run", "--check", check)["step"] == 3


def test_what_cannot_take_effect_is_refused(arw):
    run_with(arw.folder, "+-")
    refused = {
        ("true", "--goal-contains", "x"): "--goal-contains has no effect with --check",
        ("true", "--isolation", "none"): "never runs in the real folder",
        ("true", "--", "python"): "does not run the agent",
        (" ",): "--check is empty",
        ("no-such-program",): "The check cannot be run",
    }

    for words, reason in refused.items():
        assert reason in arw("bisect", "run", "--check", *words, status=2).stderr
