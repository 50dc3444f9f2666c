"""Reading a database that belongs to another program."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from agentrewind.plugin import RewindError
from support.log_formats import SESSION, cursor_chat, cursor_database
from support.logs import Log, sessions, snapshot

WRITER = f"""
import itertools, json, sqlite3, sys
path, mode = sys.argv[1:]
connection = sqlite3.connect(path, isolation_level=None)
for number in itertools.count():
    if mode == "restarts":
        connection.close()
        connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("PRAGMA synchronous = OFF")
    bubble = json.dumps(dict(type=1, text="newest", padding="x" * 9000))
    connection.execute("INSERT INTO cursorDiskKV VALUES (?, ?)", (f"bubbleId:{SESSION}:{{number % 20}}", bubble))
    if mode == "waits":
        connection.execute("BEGIN IMMEDIATE")
        connection.execute("DELETE FROM cursorDiskKV")
    if number == 0:
        print(flush=True)
    if mode == "waits":
        sys.stdin.read()
"""
PROMPTS = [f"prompt {number}" for number in range(50)]


@pytest.fixture
def path(tmp_path):
    rows = cursor_chat(SESSION, [{"type": 1, "text": prompt} for prompt in PROMPTS])
    return cursor_database(tmp_path / "cursor" / "state.vscdb", rows)


@contextmanager
def writer(path, mode):
    command = [sys.executable, "-c", WRITER, path, mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
            assert process.poll() is None, "the reader made the writer fail"
        finally:
            process.kill()


def test_rows_that_are_only_in_the_wal_are_read_during_a_transaction(path):
    with writer(path, "waits"):
        before = snapshot(path.parent)
        assert Log(path).prompts == [*PROMPTS, "newest"]
        assert snapshot(path.parent) == before


@pytest.mark.parametrize("mode", ["writes", "restarts"])
def test_a_busy_writer_disturbs_nothing_and_is_not_disturbed(path, mode):
    with writer(path, mode):
        for _ in range(30):
            prompts = Log(path).prompts
            assert prompts[:50] == PROMPTS
            assert set(prompts[50:]) == {"newest"}


@pytest.mark.parametrize("left_out", ["", "*-shm"])
def test_what_a_crash_or_a_copy_left_is_read_and_not_repaired(path, tmp_path, left_out):
    with writer(path, "waits"):
        folder = shutil.copytree(path.parent, tmp_path / "copy", ignore=shutil.ignore_patterns(left_out))
    before = snapshot(folder)
    assert Log(folder / path.name).prompts == [*PROMPTS, "newest"]
    assert snapshot(folder) == before


def test_the_writer_may_start_in_the_middle_of_a_read(path):
    events = sessions(path)[0].events()
    first = next(events)
    with writer(path, "restarts"):
        assert [event.text for event in (first, *events)] == PROMPTS


def test_a_damaged_database_says_so(path):
    path.write_bytes(path.read_bytes()[:4200])
    with pytest.raises(RewindError, match="cannot be read: database disk image is malformed"):
        Log(path)
