import gzip
import json
import subprocess
import sys

import pytest

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Message
from agentrewind_cli.session.loader import LoadedSession, Loader, LogEntry
from agentrewind_cli.session.meta import Meta, Parent
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.selectors import SessionFinder
from support.sessions import write_session


class Chats(Loader):
    """A file of `chat ID` lines."""

    name = "chats"

    def recognises(self, path, head):
        return head.startswith(b"chat ")

    def load(self, path, *, subagents=True):
        data = path.read_bytes()
        for line in (gzip.decompress(data) if path.suffix == ".gz" else data).decode().splitlines():
            yield LoadedSession(line.split()[1], path, Meta(), lambda skipped: [Message(role="user")])

    def discover(self, home, environ, platform):
        for path in home.glob("*.chat"):
            for age, session in enumerate(self.load(path)):
                yield LogEntry(id=session.id, path=path, modified=1000 - age)


class Broken(Chats):
    name = "broken"

    def recognises(self, path, head):
        raise KeyError("oops")

    def discover(self, home, environ, platform):
        raise KeyError("oops")


@pytest.fixture
def finder(cli, home):
    write_session(cli.store / "refund-a", created_at="2026-01-01T00:00:00.000Z")
    write_session(cli.store / "refund-b", created_at="2026-01-02T00:00:00.000Z")
    write_session(cli.store / "forked", origin="fork", parent=Parent(id="refund-b", uid="u", step=0))
    write_session(cli.store / "searches/s1/rollout-1", origin="fork")
    write_session(cli.folder / "single/only")
    (cli.store / "damaged").mkdir()
    (cli.store / "damaged/meta.json").write_text("{")
    (cli.folder / "refund-a").mkdir()
    (home / "two.chat").write_text("chat abc1\nchat abd2\n")
    (cli.folder / "logs").mkdir()
    (cli.folder / "logs/one.gz").write_bytes(gzip.compress(b"chat zipped\n"))
    (cli.folder / "empty").touch()
    (cli.folder / "text").write_text("hello")
    warnings = []
    finder = SessionFinder(Store(cli.store), lambda: {"broken": Broken(), "chats": Chats()}, warnings.append)
    finder.warnings = warnings
    return finder


@pytest.mark.parametrize(
    ("selector", "options", "expected"),
    [
        ("latest", {}, "refund-b"),
        (None, {}, "refund-b"),
        ("refund-a", {}, "refund-a"),
        ("fo", {}, "forked"),
        (".rewind/refund-a/", {}, "refund-a"),
        (".rewind/refund-a/events.jsonl", {}, "refund-a"),
        (".rewind", {"session_id": "forked"}, "forked"),
        ("single", {}, "only"),
        ("rollout-1", {}, "rollout-1"),
        ("logs/one.gz", {}, "zipped"),
        ("logs", {}, "zipped"),
        ("~/two.chat", {"session_id": "abd"}, "abd2"),
        ("~/two.chat", {"pick": 1}, "abc1"),
        ("abd", {}, "abd2"),
        (None, {"pick": 2}, "abd2"),
    ],
)
def test_every_form_of_selector(finder, selector, options, expected):
    assert finder.one(selector, **options).id == expected


@pytest.mark.parametrize(
    ("selector", "options", "words"),
    [
        ("refund", {}, ["matches 2", "refund-a", "refund-b"]),
        ("ab", {}, ["matches 2", "abc1", "abd2"]),
        (".rewind", {}, ["holds 3 sessions", "forked"]),
        ("~/two.chat", {}, ["--session", "1. abc1", "2. abd2"]),
        ("~/two.chat", {"session_id": "x"}, ["no session 'x'", "abc1"]),
        (None, {"pick": 3}, ["from 1 to 2"]),
        ("nothing", {}, ["'nothing'", "refund-a"]),
        ("no/such", {}, ["does not exist"]),
        ("damaged", {}, ["meta.json", "not valid JSON"]),
        ("empty", {}, ["is empty"]),
        ("text", {}, ["known format", "chats"]),
        ("", {}, ["empty"]),
        ("x" * 5000, {}, ["No file"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_selector_says_what_there_is(finder, selector, options, words):
    with pytest.raises(RewindError) as caught:
        finder.one(selector, **options)
    assert all(word in str(caught.value) for word in words), caught.value


def test_a_damaged_session_is_named_and_the_others_are_read(finder):
    assert [session.id for session in finder.in_store()] == ["forked", "refund-b", "refund-a"]
    assert any(warning.startswith("Skipped damaged") for warning in finder.warnings)


def test_opening_a_stored_session_needs_no_loader(finder, arw):
    assert SessionFinder(finder.store, lambda: pytest.fail("asked for loaders")).one("refund-a").id == "refund-a"
    script = (
        "import json, sys; from agentrewind_cli.commands.flags.sessions import open_selected;"
        "open_selected('refund-a', None); print(json.dumps(list(sys.modules)))"
    )
    modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"pluggy", "rich", "zstandard", "agentrewind_plugins"} & set(modules)
