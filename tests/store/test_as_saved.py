"""Files as people save them, and terminals as people have them."""

import codecs
import json
import os
import subprocess
from pathlib import Path

import pytest

from agentrewind_cli.config.file import load_config
from support.agents import agent, meta, record
from support.cli import EXECUTABLE
from support.sessions import chat, user, write_session

ASCII = {"LC_ALL": "C"}
SAVINGS = {
    "notepad": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


@pytest.fixture(params=SAVINGS)
def saved(request):
    return SAVINGS[request.param]


def test_a_session_and_its_annotations(arw, saved):
    write_session(arw.store / "run", [chat([user("é" * 70_000)], "Café 日本")])
    arw("annotate", "run", "--step", 0, "Déjà vu")
    commands = [("inspect", "run"), ("context", "run"), ("annotate", "run"), ("doctor", "run")]
    expected = [arw(*words).stdout for words in commands]

    for path in arw.store.rglob("*.json*"):
        path.write_bytes(saved(path.read_text("utf-8") + "\n\n"))

    assert [arw(*words).stdout for words in commands] == expected
    arw("annotate", "run", "--step", 0, "Encore")
    arw("pack", "run", "my café.rewind")
    assert [each["text"] for each in arw.json("annotate", "my café.rewind")] == ["Déjà vu", "Encore"]


def test_a_log(arw, saved):
    line = '{"type":"user","sessionId":"s","uuid":"1","message":{"role":"user","content":"Café 日本"}}\n'
    Path("log.jsonl").write_bytes(saved(line))
    assert "Café 日本" in arw("inspect", "log.jsonl").stdout


def test_settings_keep_their_comments_and_line_ends(arw, saved):
    path = Path("agentrewind.toml")
    path.write_bytes(saved('# Réglages\n[ignore]\nmasks = ["é+"]\n'))
    was_crlf = b"\r" in path.read_bytes()
    arw("ignore", "--mask", "uuid")
    assert load_config().ignore.masks == ["é+", "uuid"]
    assert path.read_bytes().startswith("# Réglages".encode() + (b"\r\n" if was_crlf else b"\n"))


def test_a_system_prompt_and_actions(arw, upstream, saved):
    write_session(arw.store / "run", [chat([user("Hi")], "Hello")])
    Path("prompt.txt").write_bytes(saved("Sois poli.\nTrès poli."))
    Path("actions.json").write_bytes(saved('[\n{"label": "a", "system": "Sois bref, café."}\n]\n'))
    arw("fork", "run", "--step", 0, "--system-file", "prompt.txt", env=upstream.env)
    arw("search", "run", "--step", 0, "--actions", "actions.json", "--goal-contains", "answer", env=upstream.env)
    assert [body["messages"][0]["content"] for body in upstream.bodies] == [
        "Sois poli.\nTrès poli.",
        "Sois bref, café.",
    ]


def test_latin_1_is_named_with_its_line(arw):
    events = write_session(arw.store / "run", [chat([user("Hi")], "Café")]).path / "events.jsonl"
    Path("prompt.txt").write_bytes(b"Be\npoli\xe9")
    result = arw("fork", "run", "--step", 0, "--system-file", "prompt.txt", status=2)
    assert "prompt.txt is not UTF-8, at line 2" in result.stderr
    events.write_bytes(events.read_text("utf-8").encode("latin-1"))
    assert "events.jsonl, line 1: not UTF-8" in arw("inspect", "run", status=2).stderr


def test_an_ascii_locale_changes_nothing(cli, upstream):
    program = agent("ask('Hi'); print(os.environ['LC_ALL'])", "mon café.py")
    assert cli("record", "--id", "run", "--tag", "été", "--", *program, env=ASCII).stdout == "C\n"
    assert (meta(cli)["tags"], meta(cli)["command"]) == (["été"], program)
    cli("fork", "run", "--step", 0, "--system", "日本", env=ASCII)
    assert upstream.bodies[-1]["messages"][0]["content"] == "日本"


def test_with_utf_8_mode_turned_off_an_argument_keeps_its_bytes(cli, upstream):
    env = ASCII | {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    cli("record", "--id", "run", "--", *agent("ask('Grüße')", "mon café.py"), env=env)

    for each in (env, {}):
        assert cli.json("replay", "run", env=each)["ok"]
        assert "Grüße" in cli("context", "run", "--step", 0, "--json", env=each).stdout


def test_an_argument_that_is_not_utf_8(cli, upstream):
    record(cli, "ask('Hi')")
    assert json.loads(cli("fork", "run", "--step", 0, "--reply", "caf\udce9", "--json").stdout)["ok"]
    assert "is not UTF-8" in cli("ignore", "--mask", "caf\udce9", status=2).stderr


def output_to(target, *args):
    return subprocess.run([EXECUTABLE, *args], stdout=target, stderr=subprocess.PIPE, text=True, check=False)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("words", [("draw", "uuid"), ("record", "--", "echo", "Hi")])
def test_output_to_a_full_disk_is_said(cli, words):
    with open("/dev/full", "w") as full:
        result = output_to(full, *words)
    assert result.returncode == 2
    assert "No space left on device" in result.stderr and "Exception" not in result.stderr


@pytest.mark.parametrize("words", [("--help",), ("schema", "meta")])
def test_a_closed_pipe_is_not_a_failed_check(cli, words):
    reader, writer = os.pipe()
    os.close(reader)
    result = output_to(writer, *words)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_closed_streams(cli):
    assert subprocess.run(["sh", "-c", '"$0" schema meta <&- >&- 2>&-', EXECUTABLE], check=False).returncode == 0
