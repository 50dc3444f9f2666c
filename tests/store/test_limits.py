"""What is over a limit of the manual is refused in plain words, by a process that may use 1 GiB."""

import base64
import gzip
import hashlib
import io
import json
import os
import resource
import subprocess
import tarfile
from collections import Counter
from pathlib import Path

import pytest
import zstandard

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import limits
from agentrewind_cli.session.events import Note
from agentrewind_cli.store import files
from support.agents import events, record
from support.sessions import chat, user, write_session
from support.upstream import Answer

MIB = 1 << 20
LINE = b'{"type":"user","sessionId":"s","uuid":"%d","message":{"role":"user","content":"%b"}}\n'


@pytest.fixture
def capped(cli):
    def run(*args, status=2, cap=1 << 30):
        process = cli.start(*args, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)))
        stdout, stderr = process.communicate(timeout=150)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr and "internal error" not in stderr and "MemoryError" not in stderr, stderr
        return subprocess.CompletedProcess(args, status, stdout, stderr)

    return run


def swollen(name, start, filling, mebibytes):
    """A small zstd file that unpacks to `start` and that much of `filling`."""
    block = zstandard.compress(filling * (16 * MIB // len(filling)))
    Path(name).write_bytes(zstandard.compress(start) + block * (mebibytes // 16))
    return name


def sparse(path, start, size):
    Path(path).write_bytes(start)
    os.truncate(path, size)
    return path


def test_a_log_line_of_10_mb_loads(capped):
    Path("log.jsonl").write_bytes(LINE % (1, b"word " * 2_000_000) + LINE % (2, b"next"))
    assert len(json.loads(capped("inspect", "log.jsonl", "--json", status=0).stdout)) == 2


@pytest.mark.parametrize("size", [-1, 0, 1])
def test_lines_that_end_around_the_reading_buffer_stay_apart(tmp_path, size):
    lines = [b"a" * (blocks * files.BUFFER_SIZE + size - 1) + b"\n" for blocks in (1, 2)] + [b"b" * files.BUFFER_SIZE]
    (tmp_path / "log").write_bytes(b"".join(lines))
    assert list(files.read_lines(tmp_path / "log", Counter())) == lines


@pytest.mark.slow
def test_a_line_without_end_is_refused_by_its_number(capped, cli):
    assert (
        "line 2: the line is over the limit of 256 MiB"
        in capped("stats", sparse("a", LINE % (1, b"a"), 2 << 30)).stderr
    )

    events_file = write_session(cli.store / "run", [Note(text="a")]).path / "events.jsonl"
    os.truncate(events_file, 2 << 30)
    assert "line 2: the line is over the limit of 256 MiB" in capped("replay", "run", "--", "true").stderr


def test_a_step_that_no_reader_would_take_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("agentrewind_cli.store.writer.MAX_LINE_SIZE", 1000)
    with pytest.raises(RewindError, match="The line of step 0 is over the limit"):
        write_session(tmp_path / "run", [chat([user("a" * 2000)])])


def test_a_compressed_log_that_swells_is_refused_before_its_lines_are_read(capped):
    log = swollen("log.jsonl.zst", LINE % (1, b"a"), b"\n", 5000)
    assert "unpacks to over the limit of 4 GiB" in capped("inspect", log).stderr


@pytest.mark.parametrize(
    "start",
    [b'{\n"schema_version": "ATIF-v1.2",\n"agent": {},\n"steps": [\n', b"interactions:\n- request:\n    uri: a\n"],
)
@pytest.mark.slow
def test_a_document_is_not_read_past_its_limit(capped, start):
    filling = b"{}," + b" " * 1020 + b"\n"
    assert "one document over the limit of 256 MiB" in capped("inspect", swollen("a.zst", start, filling, 2000)).stderr
    assert "over the limit of 2 GiB" in capped("inspect", sparse("b", start + filling * 300, 3 << 30)).stderr


def test_running_out_of_memory_is_said_plainly(capped):
    document = sparse("a", b"interactions:\n- request:\n    uri: a\n" + b"#\n" * 200_000, 1 << 30)
    assert "out of memory" in capped("inspect", document, cap=400 * MIB).stderr


def test_yaml_aliases_that_multiply_are_refused(capped):
    levels = "".join(f"    a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    Path("a.yaml").write_text(f"interactions:\n- request:\n    a0: &a0 x\n{levels}")
    assert "expand to too much" in capped("inspect", "a.yaml").stderr


@pytest.mark.slow
def test_a_trace_in_base64_that_swells_is_refused(capped):
    start = b'{"version":"1.0","metadata":{},"spans":[],"a":"'
    Path("a.artrace.json").write_bytes(base64.b64encode(gzip.compress(start + b"a" * (257 * MIB), 1)))
    assert "unpacks to over the limit of 256 MiB" in capped("inspect", "a.artrace.json").stderr


@pytest.mark.slow
def test_an_archive_whose_extended_header_swells_is_refused(capped):
    first, extended = tarfile.TarInfo("meta.json"), tarfile.TarInfo("x")
    extended.type, extended.size = tarfile.XHDTYPE, 3 << 30
    archive = swollen("a.tar.zst", first.tobuf() + extended.tobuf(tarfile.USTAR_FORMAT), b"a", 3200)
    assert "unpacks to over the limit of 256 MiB" in capped("inspect", archive).stderr


def test_another_recorders_blobs_that_multiply_are_refused(tmp_path):
    from agentrewind_plugins.loaders.recorders.typescript.files import Files

    value = "a" * 100_000
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for _ in range(30):
            data = json.dumps([value] * 9).encode()
            value = {"__agentrewind_blob": hashlib.sha256(data).hexdigest()}
            entry = tarfile.TarInfo(f"blobs/{value['__agentrewind_blob']}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    with pytest.raises(RewindError, match="expand to too much"):
        Files(tmp_path / "a.tar").resolved(value, Counter())


@pytest.mark.parametrize(
    ("pieces", "body"),
    [
        ({"1": [0] * 400, "2": {"items": [1] * 400, "separator": ","}}, ['{"a":[', 2, "]}"]),
        ({"1": {"items": ["1"] * 9000, "separator": " " * MIB}}, ['{"a":[', 1, "]}"]),
        ({"1": [0] * 400}, ['{"a":', *[1, ',"a":'] * 400, 1, "}"]),
    ],
    ids=["items", "separators", "members"],
)
def test_pieces_that_multiply_are_refused(capped, cli, pieces, body):
    request = {"method": "POST", "path": "/chat/completions", "body": {"json": body}}
    line = {"kind": "model_call", "step": 0, "began": 0, "ended": 1, "request": request}
    line["pieces"] = {"0": "1" * MIB, **pieces}
    (write_session(cli.store / "run").path / "events.jsonl").write_text(json.dumps(line) + "\n")
    assert "line 1: a body's pieces add up to over the limit of 512 MiB" in capped("context", "run").stderr


def test_small_files_have_a_limit(capped, cli):
    path = write_session(cli.store / "run", [chat([user("a")])]).path
    assert "over the limit of 32 MiB" in capped("fork", "run", "--step", 0, "--system-file", "/dev/zero").stderr
    os.truncate(path / "meta.json", 2 << 30)
    assert "meta.json is over the limit of 32 MiB" in capped("inspect", "run").stderr


def test_a_request_that_swells_is_refused_and_goes_nowhere(cli, upstream):
    swollen("body", b"", b"a", 2000)
    source = """
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        print(send(url, open("body", "rb").read(), {"content-encoding": "zstd"}).status)
    """
    assert record(cli, source, status=2).stdout == "413\n"
    assert not upstream.requests


def test_response_headers_without_end_fail_the_call(cli, upstream):
    upstream.answer = lambda request: Answer(headers={"x-long": "a" * 2 * MIB})
    record(cli, "ask('Hi')", status=2)
    assert events(cli)[0].error.message == "the headers are over the limit of 1 MiB"


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "configuration.md").read_text("utf-8")
    for name, limit in vars(limits).items():
        if name.startswith("MAX_"):
            stated = limits.over(limit).removeprefix("over the limit of ") if "SIZE" in name else f"{limit} levels"
            assert f"| {stated} |" in manual, name
