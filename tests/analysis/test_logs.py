import json
import shlex
import subprocess
import sys
from datetime import datetime

import pytest

from agentrewind.plugin import LoadedSession, Loader, Meta, Note
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.store.session_filter import parse_since
from agentrewind_cli.views.quantities import short_ids
from support.logs import write


@pytest.fixture
def logs(claude, home):
    """Newest first: a Cursor transcript, then `newer` and `older` of Claude Code."""
    claude("older", "Fix the cart", ("ls", "a"), day="2020-01-01")
    claude("newer", "Drop the blog", ("rm post.md", ""), day="2020-02-01", project="/proj/blog/site")
    said = [{"role": "user", "message": {"content": [{"type": "text", "text": "Hello Cursor"}]}}]
    write(home / ".cursor/projects/p/agent-transcripts/chat-1/chat-1.jsonl", said)


def test_newest_first_with_title_and_project(arw, logs):
    found = arw.json("logs")
    assert [(log["pick"], log["id"], log["title"]) for log in found] == [
        (1, "chat-1", "Hello Cursor"),
        (2, "newer", "Drop the blog"),
        (3, "older", "Fix the cart"),
    ]
    assert arw("logs").stdout.splitlines()[3].startswith("3\tolder\tclaude\t2020-01-01T13:00:00.000Z\t/proj/shop\t")


@pytest.mark.parametrize(
    ("flags", "picks"),
    [
        ("--source claude", [2, 3]),
        ("--source cursor", [1]),
        ("--project BLOG", [2]),
        ("--project /proj/blog", [2]),
        ("--project /proj/sh", []),
        ("--since 2020-01-15", [1, 2]),
        ("--since 1h", [1]),
        ("--source claude --limit 1", [2]),
    ],
)
def test_filters_keep_the_numbers_that_pick_takes(arw, logs, flags, picks):
    assert [log["pick"] for log in arw.json("logs", *flags.split())] == picks


def test_the_current_project_and_the_default_limit(arw, claude):
    for number in range(22):
        claude(f"s{number}", "Hi", project=str(arw.folder) if number == 7 else "/elsewhere")
    assert [log["id"] for log in arw.json("logs", "--project", ".")] == ["s7"]
    assert "newest 20 of 22" in arw("logs").stderr
    assert (len(arw.json("logs")), len(arw.json("logs", "--all"))) == (20, 22)


@pytest.mark.parametrize("flags", ["--since soon", "--source vim", "--limit 0", "--limit 1 --all", "no/such"])
def test_bad_flags(arw, flags):
    assert arw("logs", *flags.split(), status=2).stdout == ""


def test_no_logs_is_an_empty_list_and_says_so(arw):
    result = arw("logs", "--json")
    assert (json.loads(result.stdout), "No agent's log" in result.stderr) == ([], True)


@pytest.mark.parametrize("command", ["inspect", "tool", "context", "doctor", "stats", "grep post"])
@pytest.mark.parametrize("selection", ["newer", "new", "--pick 2", "--session newer"])
def test_every_reading_command_takes_an_id_or_a_number(arw, logs, command, selection):
    shown = arw(*command.split(), *selection.split(), "--json").stdout
    assert ("post.md" in shown or "Drop the blog" in shown) and "Fix the cart" not in shown


def test_the_sessions_of_a_path_are_numbered_as_pick_counts_them(arw, logs, home):
    folder = home / ".claude"
    assert [(log["pick"], log["id"]) for log in arw.json("logs", folder)] == [(1, "newer"), (2, "older")]
    assert arw.json("doctor", folder, "--pick", 2)["id"] == "older"


def test_a_terminal_shows_ids_that_still_select(claude, terminal):
    ids = ["019e5615-1ef8-7270-b988-4f52f86449a4", "019e5615-9632-7740-b2cf-3061e4ff06e2"]
    for id in ids:
        claude(id, "\x1b[2J[red]" + "word " * 40)
    lines = terminal("logs", columns=80).splitlines()
    assert [line.split()[1] for line in lines[1:3]] == ["019e5615-1", "019e5615-9"]
    assert max(map(len, lines)) <= 80 and "\\x1b[2J[red]" in lines[1]
    assert short_ids(["a" * 30, "a" * 31]) == {"a" * 30: "a" * 30, "a" * 31: "a" * 31}


def test_times():
    now = datetime(2026, 3, 10, 15, 30)
    moments = {"90m": (10, 14), "2 days ago": (8, 15, 30), "1w": (3, 15, 30), "today": (10,), "Yesterday": (9,)}
    for text, moment in (moments | {"2026-03-02": (2,), "20260302": (2,), "2026-03-02 08:15": (2, 8, 15)}).items():
        assert parse_since(text, now) == datetime(2026, 3, *moment).timestamp() * 1000, text


def test_a_file_or_flags_alone_are_shorthand(arw, logs, home):
    file = home / ".claude/projects/p/newer.jsonl"
    expected = arw("inspect", file, "--filter", "bash", "--filter", "message").stdout
    for words in ([file], ["newer"], ["--pick", 2]):
        assert arw(*words, "--filter", "bash", "--filter", "message").stdout == expected
    assert arw("--filter", "bash,message", file).stdout == expected
    assert "ponder" in arw(file, "--include-thinking").stdout
    assert "Hello Cursor" in arw("--filter", "message").stdout
    assert arw("--list-sessions", "--limit", 2).stdout == arw("logs", "--limit", 2).stdout
    assert arw("--list-sessions", "--all", "--json").stdout == arw("logs", "--json").stdout
    result = arw(home / ".claude")
    assert "post.md" in result.stdout and "newest of 2" in result.stderr


def test_the_cursor_flag_counts_only_its_chats(arw, logs, claude):
    claude("newest", "Later", day="2099-01-01")
    assert [(log["pick"], log["id"]) for log in json.loads(arw("--cursor", "--list-sessions", "--json").stdout)] == [
        (1, "chat-1")
    ]
    assert "Hello Cursor" in arw("--cursor").stdout
    assert "Pick from 1 to 1" in arw("--cursor", "--pick", 2, status=2).stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("inspcet", "Did you mean `agentrewind inspect`?"),
        ("zzz", "--help"),
        ("--json list", "Options go after"),
        ("./gone.jsonl", "does not exist"),
        ("--cursor", "No Cursor log"),
        ("--bogus", "Try 'agentrewind --help'"),
    ],
)
def test_slips_are_explained(arw, words, advice):
    assert advice in arw(*words.split(), status=2).stderr


def test_a_command_wins_over_a_file_of_its_name(arw):
    (arw.folder / "schema").write_text("")
    assert "stats" in arw("schema").stdout.split()


def test_help_imports_only_click():
    script = (
        "import sys, click; before = set(sys.modules); from agentrewind_cli.main import cli\n"
        "cli.main(['--help'], standalone_mode=False)\n"
        "print({name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {'click'})"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--list-sessions" in output and output.endswith("{'agentrewind_cli'}\n")


def test_show_rollback_with_no_command_also_saves_the_undo(arw, claude):
    result = arw(claude("s1", "Go", ("rm notes.txt", "")), "--show-rollback", "--json")
    assert "notes.txt" in json.loads(result.stdout)[-1]["rollback"]
    assert "rm notes.txt" in (arw.folder / "rollback_s1.md").read_text()
    assert "rollback_s1.md" in result.stderr


def test_a_subagent_in_a_database_can_be_chosen_alone(arw, monkeypatch):
    class Family(Loader):
        name = "family"

        def recognises(self, path, head):
            return True

        def load(self, path, *, subagents=True):
            ids = ["parent"] if subagents else ["parent", "child"]
            return [LoadedSession(id, path, Meta(), lambda skipped, id=id: [Note(text=id)]) for id in ids]

    monkeypatch.setattr(Registry, "loaders", {"family": Family()})
    file = write(arw.folder / "family.db", "x")
    assert arw.json("inspect", file, "--session", "child")[0]["text"] == "child"
    assert [use["id"] for use in arw.json("stats", file, "--session", "child")["bySession"]] == ["child"]


def test_doctor_suggests_commands_that_work(arw, logs, home):
    suggested = arw.json("doctor", home / ".claude", "--session", "newer")["nextCommands"]
    assert len(suggested) == 4
    for line in suggested:
        assert "Fix the cart" not in arw(*shlex.split(line)[1:]).stdout
