"""A re-run gets the files as the recording found them, and changes nothing of the user's."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from agentrewind_cli.session.events import Reply, ToolRequest
from agentrewind_cli.store.journal import read_journal
from support.agents import agent, meta, node_agent, record, stored_bytes
from support.cli import EXECUTABLE
from support.trees import picture
from support.upstream import Upstream, prompt_of
from support.workshop import commit, git, put

slow = pytest.mark.slow

EDITOR = """
    from pathlib import Path
    seen = [Path("notes.txt").read_text(), Path("old/gone.bin").read_text(), os.path.exists("made")]
    print(ask(json.dumps(seen)))
    Path("notes.txt").write_text(seen[0] + " and more")
    os.remove("old/gone.bin")
    os.makedirs("made/empty")
    Path("made/new.txt").write_text("new")
    print(ask("done"))
"""
FILES = {"notes.txt": "private words", "old/gone.bin": "only copy"}
SHELL = """
    import subprocess
    messages = [{"role": "user", "content": "work in " + os.getcwd() if sys.argv[1:] else "work"}]
    while calls := (answer := message(messages)).get("tool_calls"):
        script = json.loads(calls[0]["function"]["arguments"])["command"]
        output = subprocess.run(script, shell=True, capture_output=True, text=True).stdout
        messages += [answer, {"role": "tool", "tool_call_id": calls[0]["id"], "content": output}]
"""


@pytest.fixture(autouse=True)
def copies(cli, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    cli.env |= {"XDG_CACHE_HOME": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    return cache / "agentrewind" / "copies"


def asks_to_run(upstream, *scripts):
    def answer(request):
        done = sum(message.role == "tool" for message in prompt_of(request).messages)
        calls = [ToolRequest(name="bash", args={"command": script}, id=f"c{done}") for script in scripts[done:][:1]]
        return Reply(text="" if calls else "done", tool_calls=calls)

    upstream.answer = answer


def untouched(folder):
    return picture(folder, with_change_times=True)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
def test_every_kind_of_rerun_leaves_the_folder_and_the_service_untouched(cli, upstream, level):
    put(cli.folder, FILES)
    service = Upstream()
    service.answer = lambda request: {"charged": True}
    record(cli, f"    print(send('{service.url}/charges', dict(order=7)).read())" + EDITOR)
    before = untouched(cli.folder)

    replayed = cli("replay", "run")
    forked = cli.json("fork", "run", "--step", 2, "--reply", "another", "--id", "child")
    searched = cli.json("search", "run", "--step", 2, "--goal-contains", "answer", "--candidate", "a::A")
    verified = cli.json("verify")
    service.stop()

    assert "answer 1\nanswer 2\n" in replayed.stdout
    assert f"Ran in a {level}" in replayed.stderr and "made, notes.txt, old/gone.bin only in" in replayed.stderr
    assert Path(forked["workspace"]["path"]) != cli.folder
    for document in (forked, searched, *verified["sessions"]):
        assert (document["workspace"]["isolation"], document["workspace"]["toolOutputsDiffered"]) == (level, 0)
    assert (untouched(cli.folder), len(service.requests)) == (before, 1)
    assert b"only copy" not in (cli.store / "run" / "workspace.jsonl").read_bytes()


@slow
def test_a_fork_and_a_promoted_case_replay_although_the_folder_has_their_parents_leftovers(cli, upstream, level):
    put(cli.folder, FILES)
    record(cli, EDITOR)
    cli("fork", "run", "--step", 1, "--id", "child")
    cli("fork", "child", "--step", 1, "--id", "grandchild")

    assert cli.json("replay", "grandchild")["ok"]
    cli("search", "run", "--step", 1, "--goal-contains", "answer", "--candidate", "a::A")
    cli("search", "promote", "--id", "case")
    agent(EDITOR.replace('ask("done")', 'ask([dict(role="system", content="A"), dict(role="user", content="done")])'))
    assert cli.json("verify", "case")["ok"]


@slow
def test_a_clone_gets_the_start_from_git_and_names_what_git_lacks(cli, upstream, level, tmp_path_factory):
    put(cli.folder, FILES | {"notes.txt": "one\r\ntwo\r\n", ".gitattributes": "notes.txt text\n"})
    commit(cli.folder, {"agent.py": ""})
    record(cli, EDITOR.replace('"notes.txt").read_text()', '"notes.txt").read_bytes().decode()'))
    commit(cli.folder)
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    git(elsewhere, "clone", cli.folder, "whole")
    git(elsewhere, "clone", "--depth=1", f"file://{cli.folder}", "shallow")

    cli("verify", cwd=elsewhere / "whole", env={"HOME": elsewhere / "home"})
    failed = cli("verify", cwd=elsewhere / "shallow", env={"HOME": elsewhere / "home"}, status=1)

    assert "Not as in the recording: notes.txt, old/gone.bin" in failed.stdout


@slow
def test_only_a_tracked_file_that_the_user_edited_stays_as_it_is_today(cli, upstream, level):
    commit(cli.folder, {"count.txt": "0"})
    counter = "n = open('count.txt').read(); print(ask(n)); open('count.txt', 'w').write(n + '1')"
    record(cli, counter, id="first")
    record(cli, counter, id="second")

    cli("verify")
    put(cli.folder, {"count.txt": "mine"})
    drifted = cli("replay", "first", status=3)

    assert "{+mine+}" in drifted.stderr and "you have edited it since the recording: count.txt" in drifted.stderr


@slow
def test_todays_code_runs_and_a_users_file_in_a_folder_that_the_run_made_stays(cli, upstream, level):
    source = "os.makedirs('out', exist_ok=True); print(ask('hi'), sorted(os.listdir('out'))); open('out/log', 'w')"
    record(cli, source)
    commit(cli.folder, {"out/mine.txt": ""})
    put(cli.folder, {"out/leftover": ""})
    agent(source + "; print('today')")

    assert cli("replay", "run").stdout == "answer 1 ['mine.txt']\ntoday\n"


@pytest.mark.slow
def test_what_a_wrapped_tool_wrote_is_there_when_its_result_is_served(cli, upstream, level):
    put(cli.folder, {"old.txt": ""})
    source = """
        import agentrewind, sqlite3
        database = sqlite3.connect("state.db")
        database.execute("pragma journal_mode = wal")
        database.execute("create table rows (text)")

        @agentrewind.tool
        def save(text):
            print("really ran", file=sys.stderr)
            os.makedirs("out", exist_ok=True)
            os.path.exists("old.txt") and os.remove("old.txt")
            open("out/report.txt", "a").write(text)
            with sqlite3.connect("state.db") as own:
                own.execute("insert into rows values (?)", [text])

        for text in "ab":
            save(text)
            rows = database.execute("select * from rows").fetchall()
            print(ask(f"{open('out/report.txt').read()} {os.path.exists('old.txt')} {rows}"))
    """
    record(cli, source)
    cli("fork", "run", "--step", 3, "--id", "child")

    replayed = cli("replay", "child")

    assert "really ran" not in replayed.stderr
    assert upstream.bodies[-1]["messages"][0]["content"] == "ab False [('a',), ('b',)]"


@slow
def test_each_change_belongs_to_the_step_that_asked_for_the_tool(cli, upstream):
    asks_to_run(upstream, "echo > first", "true", "rm first; echo > third")
    record(cli, SHELL)

    steps = {entry.step: [change.path for change in entry.changes] for entry in read_journal(cli.store / "run")}

    assert "`agentrewind rollback --step 2` shows" in cli("inspect", "run", "--show-rollback").stdout
    assert steps == {0: [".", "first"], 2: [".", "first", "third"]}


@slow
@pytest.mark.parametrize("names_its_folder", [True, False])
def test_an_absolute_path_in_an_answer_leads_to_the_copy_even_after_drift(cli, upstream, level, names_its_folder):
    put(cli.folder, {"sub/data.txt": "one\n", ".git/HEAD": ""})
    asks_to_run(
        upstream, "cat data.txt; pwd" if names_its_folder else "cat other", f"echo x >> {cli.folder}/sub/data.txt"
    )
    command = [word.replace("agent.py", "../agent.py") for word in agent(SHELL)] + ["x"] * names_its_folder
    cli("record", "--id", "run", "--store", cli.store, "--", *command, cwd=cli.folder / "sub")
    cli("replay", "run")
    put(cli.folder, {"sub/other": "new"})
    agent(SHELL.replace("work", "rest"))
    before = untouched(cli.folder)

    drifted = cli.json("replay", "run", "--drift", "warn", status=3)

    assert (drifted["workspace"]["wrote"], untouched(cli.folder)) == (["sub/data.txt"], before)


@slow
def test_git_state_is_put_back_so_that_a_commit_happens_again(cli, upstream, level):
    commit(cli.folder, {"a.txt": "one", ".gitignore": ".rewind\n"})
    identity = "-c user.name=test -c user.email=test@example.com"
    asks_to_run(upstream, f"git checkout -b fix; echo two > a.txt; git {identity} commit -qam Fix; git log --format=%s")
    record(cli, SHELL)
    before = untouched(cli.folder)

    cli("replay", "run")
    cli("replay", "run")

    assert untouched(cli.folder) == before


@slow
def test_the_programs_git_sees_the_older_sessions_and_not_its_own(cli, upstream, level):
    record(cli, "ask('hi')", id="committed")
    commit(cli.folder)
    record(cli, "ask('hi')", id="uncommitted")
    asks_to_run(upstream, "git add -A; git status --short")
    record(cli, SHELL)

    cli("replay", "run")

    status = upstream.bodies[-1]["messages"][-1]["content"]
    assert ".rewind/uncommitted" in status and ".rewind/run" not in status
    assert "?? .rewind/run/" in git(cli.folder, "status", "--short")


@slow
def test_a_recording_survives_a_program_that_cleans_the_store_away(cli, upstream):
    agent(SHELL)
    commit(cli.folder)
    put(cli.folder, {"draft.txt": "only copy"})
    asks_to_run(upstream, "seq 9000", "git clean -fdx", "true")
    record(cli, SHELL)

    cli("doctor", "run")
    cli("rollback", "run", "--apply", "--yes")

    assert Path("draft.txt").read_text() == "only copy"
    assert "vault.enc" in (cli.store / ".gitignore").read_text()


@slow
@pytest.mark.parametrize("language", ["python", "node"])
def test_a_command_that_the_program_gives_the_real_path_works_in_the_copy(cli, upstream, level, language):
    script, folder = json.dumps(f"echo x >> one; echo x >> {cli.folder}/two"), json.dumps(str(cli.folder))
    if language == "python":
        command = agent(f"import subprocess; subprocess.run({script}, shell=True, cwd={folder}); ask('hi')")
    else:
        run = f"children.exec({script}, {{ cwd: {folder} }}, () => ask('hi'))"
        command = node_agent(f"const children = require('child_process'); {run}; {run.replace('exec', 'execSync')}")
    cli("record", "--id", "run", "--", *command)
    before = untouched(cli.folder)

    assert (cli.json("replay", "run")["workspace"]["wrote"], untouched(cli.folder)) == (["one", "two"], before)


@slow
@pytest.mark.parametrize("script", ["echo x >> ~/notes", "cd . && git push origin main"])
def test_an_append_or_a_push_outside_the_copy_needs_consent(cli, upstream, in_copy, script):
    asks_to_run(upstream, script)
    record(cli, SHELL)

    assert "--yes" in cli("replay", "run", status=2).stderr


@slow
@pytest.mark.parametrize("script", ["rm data/a", "rm f; git -c user.name=a -c user.email=a@example.com commit -qam Go"])
def test_a_rollback_names_what_it_cannot_reach_outside_a_worktree(cli, upstream, tmp_path_factory, script):
    main = tmp_path_factory.mktemp("main")
    commit(main, {"f": "", "a": ""})
    git(main, "worktree", "add", cli.folder)
    (cli.folder / "data").symlink_to(main)
    asks_to_run(upstream, script)
    record(cli, SHELL)

    assert "left 1 alone" in cli("rollback", "run", "--apply", "--yes", status=1).stderr


@slow
def test_git_in_a_copy_finds_no_repository_above_it(cli, upstream, in_copy, copies):
    asks_to_run(upstream, "git add -A; git rev-parse --is-inside-work-tree")
    record(cli, SHELL)
    git(copies.parents[1], "init")

    cli("replay", "run")

    assert git(copies.parents[1], "ls-files") == ""


@slow
def test_a_cache_in_the_home_folder_is_as_the_recording_found_it(cli, upstream, level, home):
    put(home, {".tool/cache/old.txt": "known", "settings.txt": "kept"})
    source = """
        from pathlib import Path
        cache = Path.home() / ".tool" / "cache"
        known = sorted(path.read_text() for path in cache.iterdir())
        answer = ask(f"{known} {(Path.home() / 'settings.txt').read_text()}")
        (cache / answer).write_text(answer)
        (cache / "old.txt").write_text("changed")
    """
    record(cli, source)
    before = untouched(home / ".tool")

    cli("replay", "run")
    cli("fork", "run", "--step", 0, "--reply", "made up", "--id", "child")
    cli("replay", "child")

    assert untouched(home / ".tool") == before
    assert os.fsencode(home) not in stored_bytes(cli.store)


@slow
def test_what_a_wrapped_tool_wrote_outside_the_project_can_still_be_read(cli, upstream, level, home):
    source = """
        import agentrewind, pathlib
        folder = pathlib.Path.home() / "downloads"
        agentrewind.tool(lambda: folder.mkdir() or (folder / "page").write_text("fetched"), name="fetch")()
        ask((folder / "page").read_text())
    """
    record(cli, source)

    assert cli.json("replay", "run")["ok"]


@slow
def test_a_database_that_is_too_large_for_a_snapshot_is_copied_and_named(cli, upstream, level):
    with open("large.db", "wb") as file:
        file.truncate(101 << 20)
    source = "file = open('large.db', 'r+b'); ask(repr(file.read(1))); file.seek(0); file.write(b'1')"

    assert "Snapshots leave out large.db" in record(cli, source).stderr
    assert "Not as in the recording: large.db" in cli("replay", "run", status=3).stderr
    with open("large.db", "rb") as file:
        assert file.read(1) == b"1"
    assert "leave out" not in record(cli, source, id="again").stderr


@slow
def test_a_write_into_a_borrowed_folder_does_not_reach_the_real_one(cli, upstream, level):
    put(cli.folder, {"node_modules/tool/index.js": "code"})
    asks_to_run(
        upstream, "echo more >> node_modules/tool/index.js; touch node_modules/new; head -c4 node_modules/*/*.js"
    )
    record(cli, SHELL)
    before = untouched(cli.folder)

    cli("replay", "run")

    assert untouched(cli.folder) == before


@slow
def test_a_session_without_a_workspace_gets_a_copy_of_todays_folder(cli, upstream, level):
    record(cli, "ask('hi'); open('log', 'a').write('x'); print(open('log').read())", "--no-workspace")

    assert "workspace" not in meta(cli)
    assert (cli("replay", "run").stdout, Path("log").read_text()) == ("xx\n", "x")
    assert "Ran in the real folder" in cli("replay", "run", "--isolation", "none").stderr
    assert Path("log").read_text() == "xx"


@slow
def test_the_home_folder_is_never_copied(cli, upstream, level, home, monkeypatch):
    monkeypatch.chdir(home)
    cli.folder = home
    assert "runs in the home folder" in record(cli, "ask('hi')", id="plain").stderr
    cli("record", "--id", "talk", "--", *agent("ask('hi')", "talk.py"))
    asks_to_run(upstream, "echo x >> log")
    record(cli, SHELL)

    talked = cli.json("replay", "talk")
    worked = cli("replay", "run", status=0 if level == "sandbox" else 2)

    assert talked["workspace"]["isolation"] == ("sandbox" if level == "sandbox" else "none")
    assert level == "sandbox" or ("--workspace" in worked.stderr and "--isolation none" in worked.stderr)
    assert (home / "log").read_text() == "x\n"
    cli("replay", "talk", "--isolation", "copy", status=2)


@slow
def test_a_level_that_was_asked_for_never_weakens(cli, upstream, in_copy):
    record(cli, "ask('hi'); print('ran')")
    put(cli.folder, {"agentrewind.toml": '[replay]\nisolation = "sandbox"\n'})

    refused = cli("replay", "run", status=2)

    assert "No sandbox can run here" in refused.stderr and not refused.stdout
    assert cli.json("replay", "run", "--isolation", "copy")["workspace"]["isolation"] == "copy"


@slow
def test_only_what_was_destroyed_outside_the_copy_needs_consent(cli, upstream, level, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "file"
    for name, path in (("inside", "notes.txt"), ("absolute", cli.folder / "notes.txt"), ("outside", outside)):
        put(cli.folder, FILES)
        asks_to_run(upstream, f"rm -f {path}")
        record(cli, SHELL, id=name)
    outside.touch()

    cli("verify", "inside", "absolute")
    cli("replay", "outside", status=0 if level == "sandbox" else 2)
    cli("replay", "inside", "--isolation", "none", status=2)

    assert outside.exists()


@slow
def test_a_strangers_session_neither_drives_tools_nor_replaces_code_without_trust(cli, upstream, level):
    asks_to_run(upstream, "echo x > made")
    record(cli, SHELL)
    cli("pack", "run", "run.rewind")

    result = cli("replay", "run.rewind", "--", *agent(SHELL), status=0 if level == "sandbox" else 2)

    assert "--trust" in result.stderr
    assert cli("replay", "run.rewind", "--trust", "--", *agent(SHELL)).returncode == 0


@slow
@pytest.mark.parametrize("harm", ["removed", "overwritten"])
def test_a_lost_snapshot_is_named_and_the_run_stays_in_a_copy(cli, upstream, level, home, harm):
    put(cli.folder, FILES)
    record(cli, EDITOR)
    for path in (home / ".local/state/agentrewind/snapshots").glob("store.db*"):
        path.unlink() if harm == "removed" else path.write_bytes(b"junk" * 5000)
    before = untouched(cli.folder)

    result = cli("replay", "run", status=3)

    assert "notes.txt, old/gone.bin. The snapshot is missing, damaged" in result.stderr
    assert untouched(cli.folder) == before
    shutil.rmtree("made")
    put(cli.folder, FILES)
    record(cli, EDITOR, id="new")
    cli("replay", "new")


@slow
def test_a_killed_recording_keeps_what_it_destroyed(cli, upstream, level):
    put(cli.folder, FILES)
    record(
        cli,
        EDITOR + "    sys.stdout.flush(); os.environ.get('DIE') and os.kill(os.getppid(), 9)",
        env={"DIE": 1},
        status=-9,
    )

    assert cli("replay", "run").stdout == "answer 1\nanswer 2\n"


@slow
def test_two_recordings_at_once_in_one_project(cli, upstream, level):
    put(cli.folder, {"a": "old a", "b": "old b"} | {f"many/{number}": str(number) for number in range(300)})
    command = agent("print(ask(open(sys.argv[1]).read())); os.remove(sys.argv[1])")
    recordings = [cli.start("record", "--id", name, "--", *command, name) for name in "ab"]

    assert [(each.communicate()[1].count("\n"), each.returncode) for each in recordings] == [(1, 0), (1, 0)]
    cli("verify")


@slow
def test_rollouts_have_their_own_copies_and_one_is_kept_even_after_a_crash(cli, upstream, level, copies):
    source = "ask('a'); open('mine', 'x').close(); ask('b'); os.environ.get('WAIT') and time.sleep(30)"
    record(cli, source)
    candidates = [word for name in "abc" for word in ("--candidate", f"{name}::{name}")]
    search = ["search", "run", "--step", 1, "--goal-contains", "answer", "--concurrency", 3, *candidates]

    def kept():
        return [path for path in copies.iterdir() if path.is_dir()]

    assert [node["childExit"] for node in cli.json(*search)["nodes"]] == [0, 0, 0]
    wait_for(lambda: len(kept()) == 1)
    calls = len(upstream.requests)
    process = cli.start(*search, env={"WAIT": 1}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: len(upstream.requests) == calls + 3)
    assert len(kept()) == 3
    process.send_signal(signal.SIGKILL)
    process.wait()
    wait_for(lambda: len(kept()) == 1)


@slow
@pytest.mark.parametrize("full", ["XDG_STATE_HOME", "XDG_CACHE_HOME"])
def test_a_full_disk_loses_nothing(cli, upstream, level, tmp_path_factory, full):
    small = tmp_path_factory.mktemp("small")
    mount = f"mount -t tmpfs -o size=256k tmpfs {small}"
    if subprocess.run(["unshare", "-rm", "sh", "-c", mount]).returncode:
        pytest.skip("this user cannot mount a file system")
    put(cli.folder, {"random.bin": os.urandom(1 << 20)})
    script = f'{mount} && "$0" record --id run -- "$@" && {{ "$0" replay run; echo "replay: $?"; }}'
    command = ["unshare", "-rm", "sh", "-c", script, EXECUTABLE, *agent("ask('hi'); open('log', 'a').write('x')")]

    done = subprocess.run(command, env=os.environ | cli.env | {full: str(small)}, capture_output=True, text=True)

    assert meta(cli)["finished"] and Path("log").read_text() == "x"
    if full == "XDG_STATE_HOME":
        assert "has no snapshots" in done.stderr and "replay: 0" in done.stdout
    else:
        assert "No space left" in done.stderr and "Nothing was run" in done.stderr and "replay: 2" in done.stdout


@slow
def test_an_update_has_the_network_of_a_recording_and_works_in_a_copy(cli, upstream, level):
    put(cli.folder, FILES)
    service = Upstream()
    service.answer = lambda request: {"charged": True}
    source = EDITOR + f"    os.system('curl -s -d order=7 {service.url}/charges')"
    record(cli, source)
    agent(source.replace('"done"', '"finished"'))
    before = untouched(cli.folder)

    updated = cli.json("verify", "--update")["sessions"][0]

    assert updated["updated"] and updated["workspace"]["isolation"] == level
    assert json.loads(upstream.bodies[-2]["messages"][0]["content"]) == ["private words", "only copy", False]
    service.stop()
    assert cli.json("verify")["ok"] and (untouched(cli.folder), len(service.requests)) == (before, 2)


@slow
def test_a_chosen_workspace(cli, upstream, level, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    put(other, {"count": "0"})
    asks_to_run(upstream, f"cat {other}/count; echo 1 >> {other}/count")
    record(cli, SHELL, "--workspace", other)
    before = untouched(other)

    assert cli.json("replay", "run")["workspace"]["wrote"] == ["count"]
    assert untouched(other) == before
    assert "not a folder" in record(cli, SHELL, "--workspace", "missing", id="b", status=2).stderr
    assert not (cli.store / "b").exists()
