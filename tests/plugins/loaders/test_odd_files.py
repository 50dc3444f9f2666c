"""One small run in every format, in the states in which files are found."""

import copy
import gzip
import json

import pytest
import zstandard

from agentrewind.plugin import RewindError
from agentrewind_cli.installed import installed
from support.log_formats import SESSION, cursor_database, export, run_in, span, write_run
from support.logs import Log, snapshot, write

LINES = ["claude", "codex", "cursor-transcript", "gemini", "otlp"]
DOCUMENTS = ["opencode", "continue", "atif"]
TEXT = [*LINES, *DOCUMENTS, "aider"]
ALL = [*TEXT, "cursor", "opencode-database"]


def assert_is_the_run(log, name, prompt="Tidy up"):
    tokens = None if name == "cursor-transcript" else 7
    source = name.removesuffix("-database")
    assert log.counts == {"format": source, "tool_calls": 1, "shell_calls": 1, "output_tokens": tokens}
    assert log.prompts == [prompt]
    assert log.calls[0].command == "rm notes.txt"


@pytest.mark.parametrize("name", ALL)
def test_a_file_is_known_by_its_content_alone_and_left_as_it_was(name, tmp_path):
    path = write_run(name, tmp_path / "a b#c?%41" / "anything")
    before = snapshot(tmp_path)
    log = Log(path)
    assert_is_the_run(log, name)
    assert (log.meta.title, log.skipped) == ("Tidy up", {})
    assert [x.name for x in installed().loaders.values() if x.recognises(path, path.read_bytes())] == [log.meta.source]
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", TEXT)
def test_a_bom_and_crlf(name, tmp_path):
    path = write_run(name, tmp_path / "log")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert_is_the_run(Log(path), name)
    assert Log(path).skipped == {}


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
@pytest.mark.parametrize("name", ALL)
def test_a_compressed_file(name, compress, tmp_path):
    path = write_run(name, tmp_path / "log")
    path.write_bytes(compress(path.read_bytes()))
    assert_is_the_run(Log(path), name)
    assert list(tmp_path.iterdir()) == [path]


def test_a_compressed_file_that_is_cut_gives_what_it_has(tmp_path):
    path = write_run("claude", tmp_path / "log")
    path.write_bytes(gzip.compress(path.read_bytes())[:-4])
    assert_is_the_run(Log(path), "claude")
    assert Log(path).skipped == {"damaged end of the compressed file": 1}


@pytest.mark.parametrize("name", [name for name in ALL if name != "aider"])
def test_lone_surrogates_and_line_separators(name, tmp_path):
    prompt = "cut \ud83d here\u2028too"
    path = write_run(name, tmp_path / "log", run_in(name, prompt))
    if name in TEXT and name != "otlp":
        path.write_bytes(path.read_bytes().replace(b"\\u2028", "\u2028".encode()))
    assert_is_the_run(Log(path), name, prompt)


@pytest.mark.parametrize("name", TEXT)
def test_bytes_that_are_not_utf8_cost_only_themselves(name, tmp_path):
    path = write_run(name, tmp_path / "log")
    path.write_bytes(path.read_bytes().replace(b"Tidy up", b"Tidy \xff"))
    assert_is_the_run(Log(path), name, "Tidy \ufffd")


@pytest.mark.parametrize("name", ALL)
def test_a_first_message_of_10_mb(name, tmp_path):
    prompt = "x" * 10_000_000
    assert_is_the_run(Log(write_run(name, tmp_path / "log", run_in(name, prompt))), name, prompt)


@pytest.mark.parametrize("name", LINES)
def test_unknown_damaged_and_cut_lines_are_counted(name, tmp_path):
    path = write_run(name, tmp_path / "log")
    first, rest = path.read_text().split("\n", 1)
    path.write_text(f'{first}\n{{"type": "from-the-future", "payload": {{}}}}\n\n[1]\nnoise\n{rest}{first[:40]}')
    log = Log(path)
    assert_is_the_run(log, name)
    assert log.skipped == {"record of unknown type 'from-the-future'": 1, "line that is not a JSON object": 3}


@pytest.mark.parametrize("name", LINES)
def test_a_damaged_first_line(name, tmp_path):
    path = write_run(name, tmp_path / "log")
    path.write_text('{"half": "a li\n' + path.read_text())
    assert_is_the_run(Log(path), name)
    assert Log(path).skipped == {"line that is not a JSON object": 1}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_met_while_it_is_saved(name, tmp_path):
    path = write(tmp_path / "log", json.dumps(run_in(name) | {"more": "text"})[:-4])
    assert_is_the_run(Log(path), name)
    assert Log(path).skipped == {"cut end of the document": 1}


def damaged(value, wrong):
    """Copies of a value, in each of which one part has been replaced."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for part in (wrong, *damaged(value[key], wrong)):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


@pytest.mark.parametrize("name", [*LINES, *DOCUMENTS, "cursor"])
def test_a_value_of_the_wrong_type_never_crashes_a_loader(name, tmp_path):
    loader, read = installed().loaders[name], 0
    for number, records in enumerate(x for wrong in (None, [{}], -1.5) for x in damaged(run_in(name), wrong)):
        try:
            found = loader.load(write_run(name, tmp_path / str(number), records))
        except RewindError:
            continue
        read += any(list(session.events()) for session in found)
    assert read > 30


def test_what_was_skipped_is_said_and_odd_text_is_printed(cli, tmp_path):
    path = write(tmp_path / "log.jsonl", [*run_in("claude", "cut \ud83d"), {"type": "new"}, {"type": "new"}])
    result = cli("inspect", path)
    assert "rm notes.txt" in result.stdout
    assert "Skipped 2 records of log: record of unknown type 'new' (2)" in result.stderr
    assert cli.json("inspect", path)[0]["text"].startswith("cut ")


@pytest.mark.parametrize(
    ("make", "status", "reason"),
    [
        (lambda path: write(path.with_name(f"{SESSION}.jsonl"), ""), 0, "holds no message and no call"),
        (lambda path: write(path, [{"type": "turn_ended"}]), 0, "only in Cursor's state.vscdb"),
        (lambda path: cursor_database(path, {"composerData:draft": {}}), 2, "globalStorage/state.vscdb"),
        (lambda path: write(path, export(span("get", {"http.method": "GET"}))), 2, "none of its 1 spans"),
        (lambda path: write(path, {"hello": 1}), 2, "not a session, a bundle or a log in a known format"),
    ],
)
def test_a_file_that_yields_nothing_says_why(cli, tmp_path, make, status, reason):
    assert reason in cli("inspect", make(tmp_path / "log"), status=status).stderr
