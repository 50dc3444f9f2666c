"""A check passes only if this checkout's program does what was recorded."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentrewind.plugin import Reply, ToolRequest
from support.agents import agent, meta, record
from support.upstream import prompt_of

PRINTER = "ask('Hi'); print(os.environ['TEXT'])"
MEASURED = [
    ("took 0.53s", "took 12 ms"),
    ("Done in 3 seconds", "Done in 0 seconds"),
    ("step one (  9.5 s)", "step one ( 10.5 s)"),
    ("elapsed=0.41 tokens=7", "elapsed=9.5e-05 tokens=7"),
    ('{"latency_ms": 812}', '{"latency_ms": 3}'),
    ("0:00:01.250000", "0:00:00.010000"),
    ("took 1m 3s", "took 2s"),
    ("41.5 tokens/s", "900 tokens/s"),
]
RESULTS = [
    ("wait 30 seconds", "wait 60 seconds"),
    ("refund in 3 days", "refund in 30 days"),
    ("timeout: 500 ms", "timeout: 5000 ms"),
    ("took 2.5 kg", "took 3.5 kg"),
    ("paid 100 in 0.5s", "paid 1000 in 0.6s"),
    ("Wind 12 m/s", "Wind 40 m/s"),
    ("Clip starts at 12.5s", "Clip starts at 99.5s"),
    ("latency SLO: 200ms", "latency SLO: 900ms"),
    ("meet at 10:30", "meet at 11:30"),
    ("a\nb", "b\na"),
]


def both(cli, **env):
    """The verdict, which `replay` and `verify` must share."""
    (checked,) = cli.json("verify", "run", env=env, status=None)["sessions"]
    replayed = cli.json("replay", "run", env=env, status=None)
    assert all(checked[key] == replayed[key] for key in ("ok", "reason", "forgiven"))
    return checked


def test_durations_and_colours_are_forgiven_and_counted(cli, upstream):
    old, new = ("\n".join(texts) for texts in zip(*MEASURED, strict=True))
    record(cli, PRINTER, env={"TEXT": f"\x1b[1m{old}"})

    assert both(cli, TEXT=new)["forgiven"] == {"terminal codes": 1, "durations": len(MEASURED)}
    assert f"durations ({len(MEASURED)})" in cli("verify", env={"TEXT": new}).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), RESULTS)
def test_a_changed_result_fails(cli, upstream, old, new):
    record(cli, PRINTER, env={"TEXT": old})

    assert both(cli, TEXT=new)["reason"] == "stdout differs from the recording"


@pytest.mark.slow
def test_lines_may_change_places_where_calls_overlapped(cli, upstream):
    import threading

    meeting = threading.Barrier(2)
    upstream.answer = lambda request: str(meeting.wait(60))
    source = """
        from concurrent.futures import ThreadPoolExecutor
        list(ThreadPoolExecutor().map(ask, "ab"))
        print(*os.environ["TEXT"], sep="\\n")
    """
    record(cli, source, env={"TEXT": "abc"})

    assert both(cli, TEXT="bac")["forgiven"] == {"line order": 2}
    assert not both(cli, TEXT="baa")["ok"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "may_move"),
    [(["plain"], False), (["plain", "plain"], True), (["wrapped", "plain"], True), (["wrapped", "wrapped"], False)],
)
def test_lines_may_change_places_where_unwrapped_tools_were_asked_for_at_once(cli, upstream, asked, may_move):
    calls = [ToolRequest(id=f"call_{number}", name=name, args={}) for number, name in enumerate(asked)]
    upstream.answer = lambda request: Reply(text="Wait.", tool_calls=calls)
    source = """
        import agentrewind
        @agentrewind.tool
        def wrapped():
            return 1
        ask("one"), wrapped(), wrapped(), ask("two")
        print(*os.environ["TEXT"], sep="\\n")
    """
    record(cli, source, env={"TEXT": "abc"})

    verdict = both(cli, TEXT="bac")
    assert (verdict["ok"], verdict["forgiven"]) == ((True, {"line order": 2}) if may_move else (False, {}))
    assert not cli.json("replay", "run", env={"TEXT": "baa"}, status=None)["ok"]


@pytest.mark.slow
def test_what_was_recorded_at_a_terminal_is_verified_at_one(cli, upstream):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (30, 111))
    program = agent("ask('Hi'); print(os.get_terminal_size())")
    cli.start("record", "--id", "run", "--", *program, stdout=theirs).communicate()
    for descriptor in (ours, theirs):
        os.close(descriptor)

    assert meta(cli)["terminal"] == [30, 111] and both(cli)["ok"]


@pytest.mark.slow
def test_no_steps_and_another_exit_status_fail_but_unrecorded_output_does_not(cli, upstream):
    record(cli, "pass")
    assert "no steps" in both(cli)["reason"]

    record(cli, "print(ask('Hi'), os.getpid()); sys.exit(os.environ.get('ERROR'))", "--no-stdout")
    assert both(cli)["ok"] and "exit status 1" in both(cli, ERROR="Broken")["reason"]
    assert "not recorded" in cli("verify", "--stdout", status=1).stdout


@pytest.mark.slow
def test_placeholders_are_said(cli, upstream):
    upstream.answer = lambda request: "Use correct-horse-91"
    record(cli, "print(ask('Hi'))", env={"DB_PASSWORD": "correct-horse-91"})
    (cli.store / "run" / "vault.enc").unlink()

    assert "got a placeholder for 1 secret" in cli("verify").stdout


@pytest.mark.slow
def test_the_store_and_the_configuration_end_at_the_repository(cli, upstream):
    record(cli, "ask('Hi')")
    Path("agentrewind.toml").write_text("unknown = 1")
    (inner := cli.folder / "shop" / "src").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", inner.parent], check=True)

    assert "no session" in cli("verify", cwd=inner, status=1).stderr
    cli("record", "--id", "own", "--", sys.executable, cli.folder / "agent.py", cwd=inner)
    assert (inner / ".rewind" / "own").is_dir()


@pytest.mark.slow
@pytest.mark.parametrize("how", [shutil.copytree, shutil.move])
def test_absolute_paths_of_the_first_release_lead_into_this_checkout(cli, upstream, tmp_path_factory, how):
    first, second = (tmp_path_factory.mktemp("checkout") / "my shop" for _ in range(2))
    (first / "lib").mkdir(parents=True)
    (first / "lib" / "words.py").write_text("WORD = 'Hi'")
    agent("import words; ask(words.WORD)")
    for name in ("agent.py", "client.py"):
        shutil.move(name, first)
    command = [sys.executable, str(first / "agent.py")]
    cli.env |= {"PYTHONDONTWRITEBYTECODE": "1"}
    cli("record", "--id", "run", "--env", "PYTHONPATH", "--", *command, cwd=first, env={"PYTHONPATH": first / "lib"})
    stored = first / ".rewind" / "run" / "meta.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"command": command, "commandPaths": []}))
    how(first, second)

    cli("verify", cwd=second)
    (second / "lib" / "words.py").write_text("WORD = 'Bye'")
    assert "drift at step 0" in cli("verify", cwd=second, status=1).stdout
    (second / "agent.py").write_text("raise SystemExit(1)")
    assert "without asking" in cli("verify", cwd=second, status=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize("is_first_release", [False, True])
def test_a_shell_gets_the_path_of_a_copy_whole(cli, in_place, upstream, tmp_path_factory, is_first_release):
    first = tmp_path_factory.mktemp("checkouts") / "app"
    second = first.with_name("app it's a $copy")
    (first / ".git").mkdir(parents=True)
    run = shlex.join(agent("ask(sys.argv[1])"))
    for name in ("agent.py", "client.py"):
        shutil.move(name, first)
    script = f"""rm -rf {first}/out; sh -c "rm -rf {first}/out"; ls '{first}/agent.py' "{first}/client.py" >&2"""
    command = ["sh", "-ec", f'{script}; echo "$(cat {first}/agent.py)"; {run} "Read {first}/notes"']
    cli("record", "--id", "run", "--", *command, cwd=first)
    if is_first_release:
        stored = first / ".rewind" / "run" / "meta.json"
        stored.write_text(json.dumps(json.loads(stored.read_text()) | {"command": command, "commandPaths": []}))
    shutil.copytree(first, second)
    (second / "out").touch()

    cli("verify", cwd=second)

    assert (first / "agent.py").exists() and not (second / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["{python} app/agent.py", "{python} {app}/agent.py", "sh -c 'cd app && {python} agent.py'"]
)
def test_a_command_that_ran_outside_the_repository_follows_it(cli, upstream, tmp_path_factory, command):
    app = tmp_path_factory.mktemp("checkouts") / "app"
    (app / ".git").mkdir(parents=True)
    agent("ask('Hi')")
    for name in ("agent.py", "client.py"):
        shutil.move(name, app)
    words = shlex.split(command.format(python=sys.executable, app=app))
    cli("record", "--id", "run", "--store", "app/.rewind", "--", *words, cwd=app.parent)
    clone = shutil.copytree(app, app.with_name("app clone"))

    cli("verify", cwd=clone)
    (clone / "agent.py").write_text("raise SystemExit(1)")
    assert "without asking" in cli("verify", cwd=clone, status=1).stdout
    cli("verify", cwd=app)


@pytest.mark.slow
def test_a_promoted_case_needs_the_winning_change_and_names_it(cli, upstream):
    upstream.answer = lambda request: "won" if "Escalate." in prompt_of(request).messages[0].content else "lost"
    source = """
        system = os.environ.get("SYSTEM", "Be brief.")
        for text in ("One", "Two"):
            print(system, ask([{"role": "system", "content": system}, {"role": "user", "content": text}]))
    """
    record(cli, source)
    cli("search", "run", "--step", 1, "--goal-contains", "won", "--candidate", "fix::Escalate.")

    advice = "this system prompt at step 1: Escalate."
    assert advice in cli("search", "promote", "--id", "case", "--tag", "kept").stderr
    assert advice in cli("verify", "case", status=1).stdout
    cli("verify", "case", env={"SYSTEM": "Escalate."})
    cli("search", "promote", "--id", "case", "--force")
    assert meta(cli, "case")["tags"] == ["kept"]
