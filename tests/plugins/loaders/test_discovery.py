import gzip
import json

import pytest

from support.log_formats import GEMINI_HEADER, PROJECT, SESSION, START, claude, gemini, run_in, write_run
from support.logs import discover, write

CURSOR = "Cursor/User/globalStorage/state.vscdb"
ROLLOUT = "2026/01/01/rollout-2026-01-01T00-00-00-a.jsonl"
TRANSCRIPTS = ".cursor/projects/proj-app/agent-transcripts"


@pytest.mark.parametrize(
    ("name", "platform", "variable", "place"),
    [
        ("claude", "linux", "", f".claude/projects/-proj-app/{SESSION}.jsonl"),
        ("claude", "win32", "", f".claude/projects/-proj-app/{SESSION}.jsonl"),
        ("claude", "darwin", "", f".config/claude/projects/-proj-app/{SESSION}.jsonl"),
        ("claude", "linux", "CLAUDE_CONFIG_DIR", f"moved/projects/-proj-app/{SESSION}.jsonl"),
        ("codex", "darwin", "", f".codex/sessions/{ROLLOUT}"),
        ("codex", "win32", "CODEX_HOME", "moved/archived_sessions/rollout-a.jsonl"),
        ("cursor", "linux", "", f".config/{CURSOR}"),
        ("cursor", "linux", "XDG_CONFIG_HOME", f"moved/{CURSOR}"),
        ("cursor", "darwin", "", f"Library/Application Support/{CURSOR}"),
        ("cursor", "win32", "", f"AppData/Roaming/{CURSOR}"),
        ("cursor", "win32", "APPDATA", f"moved/{CURSOR}"),
        ("cursor-transcript", "linux", "", f"{TRANSCRIPTS}/{SESSION}/{SESSION}.jsonl"),
        ("cursor-transcript", "win32", "", f"{TRANSCRIPTS}/{SESSION}.jsonl"),
        ("gemini", "darwin", "", ".gemini/tmp/app/chats/session-1.jsonl"),
        ("gemini", "win32", "GEMINI_CLI_HOME", "moved/.gemini/tmp/app/chats/session-1.jsonl"),
        ("opencode-database", "win32", "", ".local/share/opencode/opencode.db"),
        ("opencode-database", "linux", "XDG_DATA_HOME", "moved/opencode/opencode-beta.db"),
        ("opencode-database", "darwin", "OPENCODE_DB", "moved"),
        ("continue", "darwin", "", f".continue/sessions/{SESSION}.json"),
        ("continue", "win32", "CONTINUE_GLOBAL_DIR", f"moved/sessions/{SESSION}.json"),
    ],
)
def test_each_tool_s_logs_are_found(home, name, platform, variable, place):
    loader, environ = name.removesuffix("-database"), {variable: home / "moved"} if variable else {}
    assert discover(loader, home, platform, **environ) == []
    path = write_run(name, home / place)
    if name == "gemini":
        write(path.parents[1] / ".project_root", PROJECT)
    [entry] = discover(loader, home, platform, **environ)
    assert (entry.path, entry.title, entry.project) == (path, "Tidy up", PROJECT)
    assert entry.id == ("ses_1" if loader == "opencode" else SESSION)
    assert entry.modified == (START if loader in ("cursor", "opencode") else path.stat().st_mtime * 1000)


def test_aider_is_looked_for_in_the_current_repository(home, tmp_path, monkeypatch):
    path = write_run("aider", tmp_path / ".aider.chat.history.md")
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(write(tmp_path / "src" / ".aider.conf.yml", "chat-history-file: 'nº #1.md'  # here").parent)
    other = write_run("aider", tmp_path / "src" / "nº #1.md")
    assert [(entry.path, entry.title) for entry in discover("aider", home)] == [(path, "Tidy up"), (other, "Tidy up")]


def test_a_compressed_log_is_listed_unless_its_plain_twin_is_there(home):
    plain = write_run("codex", home / ".codex/sessions" / ROLLOUT)
    packed = plain.with_name(f"{plain.name}.gz")
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    assert [entry.path for entry in discover("codex", home)] == [plain]
    plain.unlink()
    assert [(entry.path, entry.title) for entry in discover("codex", home)] == [(packed, "Tidy up")]


def test_claude_lists_the_newest_title_and_no_empty_logs_or_subagents(home):
    folder = home / ".claude/projects/-proj-app"
    titles = [{"type": "ai-title", "aiTitle": "Guessed"}, {"type": "custom-title", "customTitle": "Chosen"}]
    write(folder / f"{SESSION}.jsonl", run_in("claude") + titles)
    write(folder / "agent-a.jsonl", [claude("user", "Look", "a", isSidechain=True)])
    write(folder / "empty.jsonl", "")
    assert [entry.title for entry in discover("claude", home)] == ["Chosen"]


def test_gemini_prefers_the_resumed_twin_and_lists_no_unused_session(home):
    chats = home / ".gemini/tmp/app/chats"
    write(home / ".gemini/projects.json", {"projects": {PROJECT: "app"}})
    resumed = write(chats / "session-2.jsonl", [*run_in("gemini"), {"$set": {"summary": "Summed up"}}])
    write(chats / "session-1.json", GEMINI_HEADER | {"messages": run_in("gemini")[1:]})
    write(chats / "session-3.jsonl", [GEMINI_HEADER | {"sessionId": "b"}, gemini("u", "user", "<session_context>")])
    assert [(x.path, x.title, x.project) for x in discover("gemini", home)] == [(resumed, "Summed up", PROJECT)]


def test_a_cursor_chat_in_both_stores_is_listed_from_the_database(home):
    write_run("cursor", home / ".config" / CURSOR)
    for id in (SESSION, "other"):
        write_run("cursor-transcript", home / TRANSCRIPTS / id / f"{id}.jsonl")
    assert [entry.id for entry in discover("cursor-transcript", home)] == ["other"]


def test_a_broken_file_hides_no_other(home):
    folder = home / ".continue/sessions"
    write(folder / "sessions.json", json.dumps([{"sessionId": SESSION}]))
    write(folder / "broken.json", "not JSON")
    write_run("continue", folder / "whole.json")
    assert [entry.title for entry in discover("continue", home)] == ["(unreadable)", "Tidy up"]


def test_a_log_is_selected_by_its_id(cli, home):
    write_run("gemini", home / ".gemini/tmp/app/chats/session-1.jsonl")
    assert "rm notes.txt" in cli("inspect", SESSION[:8]).stdout
