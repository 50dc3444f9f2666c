"""A good recording gives way only to a usable one, which inherits what the user added."""

import os
import signal

import pytest

import agentrewind
from support.agents import agent, events, meta, record, stored_bytes
from support.client import ask
from support.upstream import Answer, prompt_of

slow = pytest.mark.slow
FALSE_SUCCESSES = ['{"error": {"code": 502, "message": "upstream"}}', "<html>Sign in</html>", " "]


@pytest.fixture
def good(cli, upstream):
    def answer(request):
        text = prompt_of(request).messages[0].content
        if text in FALSE_SUCCESSES:
            return Answer(text.strip().encode())
        return Answer(b"{}", int(text)) if text.isdecimal() else "fine"

    upstream.answer = answer
    record(cli, "ask('One'); ask('Two')")
    return stored_bytes(cli.store / "run")


@pytest.mark.parametrize(
    ("source", "reason", "is_set_aside"),
    [
        ("ask('New'); sys.exit(1)", "exited with 1", True),
        pytest.param("pass", "made no call", False, marks=slow),
        pytest.param("ask('401')", "last model call failed", True, marks=slow),
        pytest.param("ask('503'); ask('New')", "step 0 failed", True, marks=slow),
        pytest.param("ask('402'); ask('New')", "step 0 failed", True, marks=slow),
        *(
            pytest.param(f"chat({text!r}).read(); ask('New')", "step 0 failed", True, marks=slow)
            for text in FALSE_SUCCESSES
        ),
    ],
)
def test_a_failed_run_replaces_nothing(cli, good, source, reason, is_set_aside):
    assert reason in record(cli, source, "--force", status=1).stderr

    assert stored_bytes(cli.store / "run") == good
    assert [path.name for path in cli.store.glob(".*-run*")] == [".failed-run"] * is_set_aside


@slow
def test_a_crash_does_not_pass_for_the_status_that_the_old_run_chose(cli, upstream):
    record(cli, "ask('One'); ask('Two'); sys.exit(1)", status=1)
    before = stored_bytes(cli.store / "run")

    assert "after fewer steps" in record(cli, "ask('New'); {}['bug']", "--force", status=1).stderr
    agent("ask('New'); ask('Two'); {}['bug']")
    assert "crashed" in cli("verify", "--update", status=1).stdout
    assert stored_bytes(cli.store / "run") == before
    agent("ask('New'); ask('Two'); sys.exit(1)")
    assert "UPDATED" in cli("verify", "--update").stdout


@slow
@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "lambda *_: sys.exit(0)"])
def test_a_run_that_is_cut_short_replaces_nothing(cli, good, handler):
    source = f"import signal; signal.signal(15, {handler}); print(ask('New'), flush=True); time.sleep(120)"
    process = cli.start("record", "--id", "run", "--force", "--", *agent(source))
    process.stdout.readline()
    assert "being recorded now" in cli("record", "--id", "run", "--force", "--", "true", status=2).stderr

    process.terminate()

    assert "not replaced" in process.communicate()[1] and process.returncode
    assert stored_bytes(cli.store / "run") == good and not list(cli.store.glob(".new-*"))


@slow
def test_a_block_that_raises_or_makes_no_call_replaces_nothing(cli, upstream, good, monkeypatch):
    for name, value in upstream.env.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(ZeroDivisionError), agentrewind.record("run", force=True):
        ask("New") and 1 / 0
    with pytest.raises(agentrewind.RewindError, match="made no call"), agentrewind.record("run", force=True):
        pass

    assert stored_bytes(cli.store / "run") == good


@slow
def test_a_failed_first_attempt_does_not_hold_its_id(cli, upstream):
    record(cli, "sys.exit(2)", status=2)
    upstream.answer = lambda request: Answer(b"{}", 401)
    record(cli, "ask('Hi'); sys.exit(1)", status=1)
    upstream.answer = lambda request: "fine"
    record(cli, "ask('Hi'); sys.exit(1)", status=1)

    assert "--force" in record(cli, "ask('Hi')", status=2).stderr


@slow
@pytest.mark.parametrize("updates", [True, False])
def test_tags_annotations_and_options_carry_over(cli, upstream, updates):
    source = "print('Private', ask(os.environ['TEXT'])); send(os.environ['AGENTREWIND_URL'] + '/shop/items').read()"
    flags = ["--tag", "smoke", "--env", "MODE", "--redact", r"ACME-\d+", "--no-stdout", "--no-entropy"]
    record(cli, source, *flags, "--upstream", f"shop={upstream.url}", env={"TEXT": "ACME-1001", "MODE": "a"})
    cli("annotate", "run", "--step", 0, "Checked")
    env = {"TEXT": "Now ACME-2002", "MODE": "a"}

    cli("verify", "--update", env=env) if updates else record(cli, source, "--force", env=env)

    assert "Now [redacted:" in events(cli)[0].request.body.text and events(cli)[1].response.status == 200
    assert (meta(cli)["tags"], meta(cli)["env"]) == (["smoke"], {"MODE": "a"})
    assert not meta(cli).keys() & {"stdout", "entropy"}
    assert "Checked" in cli("annotate", "run").stdout and len(list(cli.store.glob(".annotations/*"))) == 1


@slow
def test_an_update_takes_new_output_and_makes_no_case_a_copy_of_another(cli, upstream):
    for name in ("cancel", "refund"):
        cli("record", "--id", name, "--", *agent("print(ask(sys.argv[1]))"), name)
    renamed = agent("print('Answer:', ask(sys.argv[1]))", "renamed.py")
    before = stored_bytes(cli.store)

    assert "another case" in cli("verify", "--update", "--", *renamed, "refund", status=1).stdout
    assert stored_bytes(cli.store) == before
    assert "UPDATED" in cli("verify", "refund", "--update", "--", *renamed, "refund").stdout
    cli("verify")


@slow
def test_sigterm_removes_the_copy_of_a_bundle(cli, upstream, tmp_path_factory):
    record(cli, "ask('Hi')")
    cli("pack", "run", "run.tar.zst")
    scratch = tmp_path_factory.mktemp("scratch")
    os.mkfifo("unread")
    process = cli.start(
        "replay", "run.tar.zst", "--report", "unread", "--", *agent("print(ask('Hi'))"), env={"TMPDIR": scratch}
    )
    assert any("Replayed" in line for line in process.stderr) and list(scratch.glob("agentrewind-*/session"))

    process.terminate()

    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM and not list(scratch.glob("agentrewind-*/session"))
