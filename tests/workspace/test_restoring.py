"""What is restored, from where, and what is left alone."""

import os
import time

import pytest

from support.workshop import LONG_AGO, commit, git, rollback

CODE = "".join(f"\tline {number}\n" for number in range(20))
TRACKED = {"a.txt": "one\ntwo\n", "b.txt": "bee\n", "src/x.py": "x = 1\n", "src/deep/y.py": "y = 1\n"}


def origins(report):
    return {file["path"]: (file["from"], file["possiblyOlder"]) for file in report["files"]}


@pytest.mark.parametrize(
    "script",
    [
        "rm a.txt b.txt",
        "rm -rf src",
        "rm *.txt",
        "cd src && rm deep/y.py",
        "find . -name '*.py' -delete",
        "echo a.txt | xargs rm",
        "find . -name '*.py' | xargs -I{} rm {}",
        "dd if=/dev/null of=a.txt",
        "dd if=b.txt of=a.txt bs=1M",
        "bash -c 'mv a.txt c.txt'",
        "mv a.txt b.txt",
        "mv a.txt src",
        "mv a.txt b.txt src/",
        "mv *.txt src/",
        "mv src lib",
        "mv src/deep/* src",
        "mkdir lib && mv src lib",
        "mv a.txt t && mv b.txt a.txt && mv t b.txt",
        "mv src lib && rm -r lib",
        "mv src lib && rm -r lib/deep",
        "mv src lib && rm lib/*.py",
        "mv src lib && mv lib/x.py . && rm -r lib",
        "mv src lib && mv lib pkg && rm -r pkg",
        "mv a.txt ../away.txt",
        "git mv a.txt c.txt",
        "git rm -rq src",
        "cp b.txt a.txt",
        "echo new > a.txt",
        "echo more >> a.txt",
        "printf '%s\\n' x y | tee a.txt",
        ": > a.txt",
        "truncate -s 0 a.txt",
        "sed -i s/one/1/ a.txt",
        "sed -i s/1/2/ src/*.py",
        "sed -E 's/(o)n+/\\1/' a.txt > t && mv t a.txt",
        "perl -pi -e 's/(o)ne/$1/' a.txt",
        "sed -i.bak s/one/1/ a.txt",
        "sed -i.bak s/one/1/ a.txt && rm a.txt.bak",
        "rm a.txt && echo new > a.txt",
        "rm a.txt missing.txt",
        "rm -f a.txt; rm a.txt",
        "mv missing.txt a.txt; rm b.txt",
    ],
)
def test_shell_commands_in_a_repository(work, script):
    commit(work.root, TRACKED)
    work.bash(script)
    assert work.files != TRACKED
    work.undo(status=int("../" in script))
    assert work.files == TRACKED


@pytest.mark.parametrize("script", ["sort -r a.txt > t && mv t a.txt", "dd if=b.txt of=a.txt count=1", "date >> a.txt"])
def test_an_unknown_result_is_replaced_only_if_it_dates_from_the_step(work, script):
    commit(work.root, TRACKED)
    work.live = True
    work.bash(script)
    assert origins(work.preview()) == {"a.txt": ("git's index", True)}
    os.utime(work.root / "a.txt", (time.time() + 1,) * 2)
    assert "may have changed since" in work.undo(status=1)["left"]["a.txt"]


@pytest.mark.parametrize("keeps", [("originalFile",), ("structuredPatch",), ()])
@pytest.mark.parametrize("text", [CODE, CODE.replace("\n", "\r\n"), CODE.rstrip(), "\ufeff" + CODE])
def test_edits_are_undone_to_the_byte(work, text, keeps):
    work.put({"a.go": text})
    (work.root / "a.go").chmod(0o750)
    work.edit("a.go", "\tline 3\n", "\tthree\n\tand a half\n", keeps=keeps)
    work.edit("a.go", "line 19", "last", keeps=keeps)
    assert origins(work.undo()) == {"a.go": ("the log", False)}
    assert work.files == {"a.go": text}
    assert (work.root / "a.go").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("is_new", [True, False])
def test_a_listing_that_added_a_last_line_end(work, is_new):
    work.write("a", "one\ntwo") if is_new else work.put({"a": "one\ntwo"})
    file = {"content": "one\ntwo\n", "startLine": 1, "numLines": 2, "totalLines": 2}
    work.tool("Read", {"file_path": "a"}, details={"file": file})
    work.edit("a", "one", "1", keeps=())
    work.undo()
    assert work.files == ({} if is_new else {"a": "one\ntwo"})


def test_a_replacement_that_could_be_taken_back_in_two_ways_is_not(work):
    work.put({"a": "x y\n"})
    work.edit("a", "x", "y", keeps=())
    assert list(work.undo(status=1)["left"]) == ["a"]
    assert work.files == {"a": "y y\n"}


def test_an_earlier_read_beats_git(work):
    commit(work.root, {"a": "committed\n"})
    work.put({"a": "uncommitted\n"})
    read, removal = work.read("a"), work.bash("rm a")
    report = work.undo("--step", removal)
    assert origins(report) == {"a": (f"the log, as seen at step {read}", False)}
    assert "An earlier step shows the old content" in report["steps"][0]["rollback"]
    assert work.files == {"a": "uncommitted\n"}


def test_a_read_is_possibly_older_after_an_unknown_script(work):
    work.put({"a": "text\n"})
    work.read("a")
    work.bash("touch a")
    work.bash("rm a")
    assert origins(work.undo())["a"][1]


def test_the_agents_own_backups(work):
    start = {"removed.bin": b"\xff\x00", "written": "old\n", "copied": "mine\n"}
    work.put(start)
    before = work.files
    work.keep_backup("removed.bin")
    work.keep_backup("written")
    work.bash("rm removed.bin")
    work.write("written", "new\n", keeps_original=False)
    work.bash("cp copied copied.bak && echo theirs > copied")
    assert origins(work.undo())["removed.bin"] == ("the agent's backup", True)
    assert work.files == before


def test_a_backup_stays_with_a_file_that_is_left_alone(work):
    work.put({"a": "mine\n"})
    work.bash("cp a a.bak && echo theirs > a")
    work.put({"a": "later\n"})
    work.undo(status=1)
    assert work.files == {"a": "later\n", "a.bak": "mine\n"}


def test_git_gives_the_index_then_head_then_the_commit_before_the_step(work):
    first = commit(work.root, {"staged": "1\n", "unstaged": "1\n", "gone/file": "1\n"})
    work.bash("rm -r gone")
    commit(work.root, at=LONG_AGO + 9000)
    work.put({"staged": "2\n"})
    git(work.root, "add", "staged")
    work.bash("rm staged; git rm -q unstaged")
    expected = {"staged": "git's index", "unstaged": "git's HEAD", "gone/file": f"git's commit {first[:10]}"}
    assert origins(work.undo()) == {path: (origin, True) for path, origin in expected.items()}
    assert work.files == {"staged": "2\n", "unstaged": "1\n", "gone/file": "1\n"}


def test_git_gives_files_as_a_checkout_would(work):
    work.put(
        {"d/run": "#!/bin/sh\n", "d/dos.bat": "a\r\n", "d/raw": b"\x00\xff\n", ".gitattributes": "*.bat eol=crlf\n"}
    )
    (work.root / "d/run").chmod(0o755)
    (work.root / "d/link").symlink_to("run")
    commit(work.root)
    before = work.files
    work.bash("rm -r d")
    assert work.undo()["partlyKnown"] == ["d"]
    assert work.files == before
    assert os.access(work.root / "d/run", os.X_OK)


def test_a_project_below_the_top_of_its_repository(work):
    commit(work.root.parent, {"project/a": "1\n"})
    work.bash("rm a")
    work.undo()
    assert work.files == {"a": "1\n"}


@pytest.mark.parametrize("script", ["git checkout -- a.txt", "git restore .", "git reset -q --hard"])
def test_work_that_git_discarded_comes_back_if_the_log_saw_it(work, script):
    commit(work.root, TRACKED)
    work.put({"a.txt": "my work\n"})
    work.read("a.txt")
    work.bash(script)
    work.undo(status=int("a.txt" not in script))
    assert work.files["a.txt"] == "my work\n"


@pytest.mark.parametrize(
    ("act", "name", "reason"),
    [
        (lambda work: work.edit("a.txt", "one", "1"), "a.txt", "changed since"),
        (lambda work: work.write("a.txt", "1\n"), "a.txt", "changed since"),
        (lambda work: work.write("new.txt", "1\n"), "new.txt", "changed since"),
        (lambda work: work.bash("echo 1 > a.txt"), "a.txt", "changed since"),
        (lambda work: work.bash("sed -i s/one/1/ a.txt"), "a.txt", "changed since"),
        (lambda work: work.bash("rm a.txt"), "a.txt", "created again"),
        (lambda work: work.bash("mv a.txt c.txt"), "a.txt", "where a file is again"),
        (lambda work: work.read("a.txt") + work.bash("mv a.txt c.txt"), "c.txt", "changed since"),
    ],
)
def test_a_file_that_has_changed_since_is_left_alone(work, act, name, reason):
    commit(work.root, TRACKED)
    act(work)
    work.write("b.txt", "buzz\n")
    work.put({name: work.files.get(name, "") + "the user's line\n"})
    expected = work.files | {"b.txt": TRACKED["b.txt"]}
    assert reason in " ".join(work.undo(status=1)["left"].values())
    assert work.files == expected


def test_both_ends_of_a_move_that_is_left_alone_are_named(work):
    work.put({"a": "1\n"})
    work.bash("mv a b")
    work.edit("b", "1", "2")
    work.put({"b": "later\n"})
    assert set(work.undo(status=1)["left"]) == {"a", "b"}


def test_an_older_backup_is_not_taken_for_new(work):
    work.put({"a": "1\n"})
    first = work.bash("cp a a.bak")
    work.undo("--step", work.bash("cp a a.bak"), status=None)
    assert work.files == {"a": "1\n", "a.bak": "1\n"}
    work.undo("--step", first)
    assert work.files == {"a": "1\n"}


def test_a_change_between_two_steps_is_kept(work):
    work.put({"a": CODE})
    work.edit("a", "line 3\n", "three\n")
    work.put({"a": "the user's line\n" + work.files["a"]})
    work.edit("a", "line 19", "last")
    work.undo()
    assert work.files == {"a": "the user's line\n" + CODE}


def test_a_new_file_that_another_changed_between_two_steps_stays(work):
    work.write("a", "one\n")
    work.put({"a": "one\nthe user's line\n"})
    work.edit("a", "one", "1")
    assert "during the session" in work.undo(status=1)["left"]["a"]


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("rm notes", "notes"),
        ("echo x > notes", "notes"),
        ("git clean -fq", "."),
        ('rm "$(echo notes)"', "$(echo notes)"),
        ("git branch t && git branch -D t", "git branch -D (step 2)"),
    ],
)
def test_what_cannot_be_restored_is_named(work, script, named):
    commit(work.root, TRACKED)
    work.put({"notes": "untracked\n"})
    work.bash(script)
    end = work.files
    assert list(work.undo(status=1)["left"]) == [named]
    assert work.files == end


def test_text_that_the_log_could_not_hold_is_not_written(work):
    work.put({"a": b"caf\xe9\n"})
    work.read("a")
    work.bash("rm a")
    assert "not UTF-8" in work.undo(status=1)["left"]["a"]


def test_refused_and_failed_calls_are_not_undone(work):
    commit(work.root, TRACKED)
    (work.root / "a.txt").unlink()
    work.tool("Bash", {"command": "rm a.txt"}, "The user doesn't want to proceed with this tool use.", is_error=True)
    work.tool("Write", {"file_path": "b.txt", "content": "bee\n"}, "File has not been read yet.", is_error=True)
    work.bash("rm a.txt")
    report = work.undo()
    assert (report["steps"], report["files"]) == ([], [])


def test_applying_twice_changes_nothing_more(work):
    work.put({"a": "1\n", "b": "2\n"})
    work.bash("mv a t && mv b a && mv t b")
    work.bash("echo 2 >> a")
    work.undo()
    assert work.undo()["files"] == []
    assert work.files == {"a": "1\n", "b": "2\n"}
    rollback("--revert")
    assert work.files == {"a": "2\n2\n", "b": "1\n"}


def test_a_file_and_a_folder_trade_places(work):
    commit(work.root, {"a": "file\n", "d/b": "below\n"})
    before = work.files
    work.bash("rm -r a d")
    work.write("a/b", "new\n")
    work.write("d", "new\n")
    end = work.files
    work.undo()
    assert work.files == before
    rollback("--revert")
    assert work.files == end
