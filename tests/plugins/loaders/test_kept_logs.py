"""Logs as people keep them: compressed by one tool or another, or without their start."""

import gzip
import json
import lzma
import sqlite3
import struct
from contextlib import closing

import pytest
import zstandard

from agentrewind.plugin import RewindError
from support.log_formats import GEMINI_HEADER, gemini, run_in, write_run
from support.logs import Log, discover, write

SKIPPABLE = struct.pack("<II", 0x184D2A50, 4) + b"size"


def in_pieces(compress, before=b""):
    return lambda data: b"".join(before + compress(piece) for piece in (data[:90], b"", data[90:], b""))


def with_long_window(data):
    """As `zstd --long=31` writes what comes through a pipe: the header has a window of 2 GiB, and no content size."""
    frame = bytearray(zstandard.ZstdCompressor(write_content_size=False).compress(data))
    frame[5] = (31 - 10) << 3
    return bytes(frame)


@pytest.mark.parametrize(
    "compress", [in_pieces(gzip.compress), in_pieces(zstandard.compress, SKIPPABLE), with_long_window]
)
@pytest.mark.parametrize("name", ["claude", "aider", "atif", "opencode-database"])
def test_each_way_of_compressing(name, compress, tmp_path):
    plain = write_run(name, tmp_path / "log")
    (tmp_path / "packed").write_bytes(compress(plain.read_bytes()))
    log = Log(tmp_path / "packed")
    assert (log.counts, log.prompts, log.skipped) == (Log(plain).counts, ["Tidy up"], {})


def test_a_zstd_file_that_is_cut_says_so(tmp_path):
    path = write_run("claude", tmp_path / "log")
    path.write_bytes(zstandard.compress(path.read_bytes()) + zstandard.compress(b"{}\n" * 99)[:-3])
    assert (Log(path).prompts, Log(path).skipped) == (["Tidy up"], {"damaged end of the compressed file": 1})


def test_a_compressed_database_that_is_cut_says_so(tmp_path):
    path = write_run("opencode-database", tmp_path / "log")
    path.write_bytes(gzip.compress(path.read_bytes())[:-12])
    with pytest.raises(RewindError, match="compressed and damaged, or cut short"):
        Log(path)


def test_a_database_is_read_with_its_compressed_wal_file(tmp_path):
    path = write_run("opencode-database", tmp_path / "live/a.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("UPDATE session SET title = 'Newest'")
        connection.commit()
        for name in ("a.db", "a.db-wal"):
            (tmp_path / f"{name}.gz").write_bytes(gzip.compress(path.with_name(name).read_bytes()))
    assert Log(tmp_path / "a.db.gz").meta.title == "Newest"


def test_a_compressed_log_keeps_the_title_at_its_end_and_a_damaged_one_hides_no_other(home):
    chats = home / ".gemini/tmp/app/chats"
    path = write(chats / "a.jsonl.zstd", [GEMINI_HEADER, gemini("u", "user", "Hi"), {"$set": {"summary": "Named"}}])
    path.write_bytes(zstandard.compress(path.read_bytes()))
    (chats / "b.jsonl.gz").write_bytes(gzip.compress(b"{}")[:11])
    assert sorted(entry.title for entry in discover("gemini", home)) == ["(unreadable)", "Named"]


@pytest.mark.parametrize("rest", ['text"}', '[1]}, "a": 2}', "x" * 600_000 + '"}'], ids=["text", "list", "long"])
@pytest.mark.parametrize("name", ["claude", "codex", "cursor-transcript", "gemini", "otlp"])
def test_a_log_that_begins_inside_a_line(name, rest, tmp_path):
    path = write_run(name, tmp_path / "log")
    whole = Log(path)
    log = Log(write(path, f"{rest}\n{path.read_text()}"))
    assert (log.counts, log.meta.title) == (whole.counts, "Tidy up")
    assert log.skipped == {"line that is not a JSON object": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(run_in("atif"), indent=1).encode()[30:], "start is cut off"),
        (b'{"a": 1}}, {"b": 2}]}', "start is cut off"),
        (lzma.compress(b"{}"), "compressed with xz"),
        (gzip.compress(zstandard.compress(b"{}")), "compressed twice"),
        (gzip.compress(b"a".ljust(257, b"\0") + b"ustar"), "a tar archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_is_told_why(content, cause, tmp_path):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(RewindError, match=cause):
        Log(tmp_path / "log")
