"""A secret that the program made must not be left in the session as the random draws behind it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.installed import installed
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Entropy, HttpCall, Note, Request, Response, ToolCall
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.recorder import Recorder
from support.agents import events, meta, node_agent, record, replay_report, stored_bytes

SECRET = "q7Zk2xVw9Jm4Rt8p"
NAMED = f"password: {SECRET}"
UUID = "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"
SEED = 193847561029384

MAKER = """
    import random, string
    password = "q7Z" + "".join(random.choice("xqzjkvXQZJKV23456789") for _ in range(16))
    open("made", "w").write(password)
    if ask("Hello") != "stop":
        ask(f"The new password: {password}")
    random.random()
"""


@pytest.fixture(autouse=True)
def in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw():
    return Entropy(source="random", key="choice", value=[SEED, 0.25], automatic=True)


def call(sent="Hello", answer="Hi", **headers):
    request = Request(method="POST", path="/", headers=headers, body=Body(json.dumps({"text": sent}).encode()))
    return HttpCall(request=request, response=Response(status=200, body=Body(json.dumps({"text": answer}).encode())))


def hides_draws(*steps, rules=None, command=("agent",), before=lambda recorder: None):
    path = Path.cwd() / ".rewind" / "run"
    recorder = Recorder(path, Meta(command=list(command)), rules or Rules(), installed(), print, folder=os.getcwd())
    before(recorder)
    for number, event in enumerate(steps):
        event.step, event.began, event.ended = number, 2 * number, 2 * number + 1
        recorder.append(event)
    recorder.finish(0)
    assert not recorder.failure and len(list(StoredSession(path).events())) == len(steps)
    return str(SEED).encode() not in stored_bytes(path)


def random_values(cli, id="run"):
    draws = (event for event in events(cli, id) if isinstance(event, Entropy) and event.source == "random")
    return [value for each in draws for value in each.value]


def are_hidden(values):
    return bool(values) and all(str(value).startswith("[redacted:") for value in values)


CASES = {
    "sent": (True, [draw(), call(NAMED)]),
    "sent, and named only in the answer": (True, [draw(), call(SECRET, NAMED)]),
    "sent, and named only later": (True, [draw(), call(SECRET), call(authorization=f"Bearer {SECRET}")]),
    "in a header and then sent": (True, [draw(), call(authorization=f"Bearer {SECRET}"), call(SECRET)]),
    "a short one": (True, [draw(), call('password="4821"')]),
    "a tool's argument": (True, [draw(), ToolCall(name="add", args={"password": SECRET}, result=SECRET)]),
    "in a note": (True, [draw(), Note(text=NAMED)]),
    "sent before any draw": (False, [call(NAMED), draw(), call(NAMED)]),
    "only in a header": (False, [draw(), call(authorization=f"Bearer {SECRET}")]),
    "from an answer": (False, [draw(), call(answer=NAMED), call(NAMED)]),
    "from an answer that does not name it": (False, [draw(), call(answer=SECRET), call(NAMED)]),
    "from a tool": (False, [draw(), ToolCall(name="get", result=SECRET), call(NAMED)]),
    "a vendor's key": (False, [draw(), call(f"token=ghp_{SECRET}{SECRET}")]),
    "a drawn UUID": (False, [draw(), Entropy(source="uuid", value=UUID), call(f"token={UUID.replace('-', '')}")]),
}


@pytest.mark.parametrize(("is_hidden", "steps"), CASES.values(), ids=CASES)
def test_draws_are_hidden_only_for_a_secret_that_the_program_may_have_made(is_hidden, steps):
    assert hides_draws(*steps) == is_hidden


def test_a_variables_secret_was_not_made():
    rules = Rules()
    rules.learn_variable("DB_PASSWORD", SECRET)
    assert not hides_draws(draw(), call(NAMED), rules=rules)


def test_a_variable_that_the_program_set_may_have_been_made():
    assert hides_draws(draw(), call(SECRET), before=lambda recorder: recorder.learn_variables({"DB_PASSWORD": SECRET}))


def test_a_secret_in_the_command_was_not_made():
    assert not hides_draws(draw(), call(NAMED), command=["agent", f"--with={SECRET}"])


@pytest.mark.parametrize("is_old", [True, False])
def test_a_secret_in_a_file_was_not_made_unless_the_run_wrote_it(is_old):
    def write(recorder):
        Path("settings.py").write_text(f"LOGIN = '{SECRET}'")
        if is_old:
            os.utime("settings.py", (1e9, 1e9))

    assert hides_draws(draw(), call(NAMED), before=write) != is_old


def test_a_made_password_replays_exactly_with_the_vault_and_anew_without(cli, upstream, in_place):
    assert "1 secret" in record(cli, MAKER).stderr
    password = Path("made").read_text()
    assert are_hidden(values := random_values(cli)) and len(values) == 17

    cli("replay", "run")
    assert Path("made").read_text() == password

    (cli.store / "run" / "vault.enc").unlink()
    assert replay_report(cli).report["served"] == 2
    assert Path("made").read_text() != password


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--reply", "stop"], ["--reply", "stop", "--no-run"], ["--reply", "go on"]])
def test_a_fork_hides_the_draws_even_if_it_never_sends_the_password(cli, upstream, in_place, flags):
    record(cli, MAKER)
    password = Path("made").read_text()

    cli("fork", "run", "--id", "child", "--step", 0, *flags)
    assert are_hidden(random_values(cli, "child")) and Path("made").read_text() == password
    if "--no-run" not in flags:
        cli("replay", "child")
        assert Path("made").read_text() == password
    assert cli.json("doctor", "child")["ok"]


@pytest.mark.slow
def test_a_printed_password_from_a_library_and_from_the_sdk(cli, upstream, tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "maker.py").write_text("import random\ndef make(): return '%x' % random.getrandbits(96)")
    source = f"""
        sys.path.append({str(library)!r})
        import agentrewind, maker
        print(f"password: q7Z{{maker.make()}}{{int(agentrewind.random() * 1e9)}}", ask("Hi"))
    """
    printed = record(cli, source).stdout
    draws = [event for event in events(cli) if isinstance(event, Entropy) and event.source == "random"]
    assert "libraries" in {each.key for each in draws}
    assert are_hidden([each.value[0] if each.automatic else each.value for each in draws]) and len(draws) == 2
    assert cli("replay", "run").stdout == printed

    (cli.store / "run" / "vault.enc").unlink()
    assert cli("replay", "run").stdout != printed


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_bundle_of_a_node_program_has_no_draws_and_replays(cli, upstream):
    source = """
        const password = "q7Zx9" + Math.random().toString(36).slice(2);
        ask(`Temporary password: ${password}`).then(() => Math.random());
    """
    cli("record", "--id", "run", "--", *node_agent(source))
    cli("pack", "run", "run.bundle")
    cli("unpack", "run.bundle", cli.store / "copy")
    assert are_hidden(values := random_values(cli, "copy")) and len(values) == 2
    cli("replay", "copy", "--trust")


@pytest.mark.slow
def test_random_prompts_replay_without_the_vault_beside_secrets_that_were_given(cli, upstream):
    Path(".env").write_text("DB_PASSWORD=w3Xj8Kq2Lz7Vn5\n")
    source = f"""
        import random
        stored = open(".env").read()
        ask(f"{{random.random()}} {{random.choice(range(10**9))}} {{stored}} {{os.environ['OPENAI_API_KEY']}} {NAMED}")
    """
    record(cli, source)
    assert "random" not in meta(cli)["redaction"]["byPattern"]
    (cli.store / "run" / "vault.enc").unlink()
    assert replay_report(cli).report["served"] == 1
