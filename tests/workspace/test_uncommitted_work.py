"""An older copy never goes over the user's work, and one that the log shows to be older is not taken."""

import os
import subprocess
import time

import pytest

from agentrewind_cli.analysis.effects.sed import Sed
from support.workshop import commit, git, rollback

COMMITTED = "one\ntwo\n"
MINE = "one\ntwo\nmy work\n"


@pytest.fixture
def dirty(work):
    commit(work.root, {"d/f": COMMITTED})
    work.put({"d/f": MINE})
    work.live = True
    return work


@pytest.mark.parametrize(
    "script",
    [
        "git status; sed -i s/two/2/ d/f",
        "sed -i s/absent/x/ d/f",
        "sed -i s/two/2/ d/* && sed -i s/one/1/ d/f",
        "perl -pi -e s/two/2/g d/f",
        "sed s/two/2/ d/f > t && mv t d/f",
        "echo more >> d/f",
    ],
)
def test_an_edit_is_undone_around_it(dirty, script):
    dirty.bash("head -2 d/f")
    dirty.bash(script)
    dirty.undo()
    assert dirty.files == {"d/f": MINE}


@pytest.mark.parametrize(
    "script",
    [
        "sed -i s/o/0/ d/f",
        "sed -i 1d d/f",
        "date >> d/f",
        "cat /dev/null /dev/null >> d/f",
        "grep -q work d/f || echo my work >> d/f",
        "sort -r d/f -o d/f",
        "tac d/f > t && mv t d/f",
        "truncate -s 15 d/f",
        "cat > d/f <<EOF\n1\ntwo\nmy work\nEOF",
    ],
)
@pytest.mark.parametrize("was_read", [False, True])
def test_a_file_that_may_still_hold_it_is_left_alone(dirty, script, was_read):
    if was_read and not script.startswith("cat > "):  # The log's copy is then as old as git's.
        dirty.put({"d/f": COMMITTED})
        dirty.read("d/f")
        dirty.put({"d/f": MINE})
    os.utime(dirty.root / "d/f", (time.time() - 0.1,) * 2)
    dirty.bash(script)
    end = dirty.files
    assert list(dirty.undo(status=1)["left"]) == ["d/f"]
    assert dirty.files == end


@pytest.mark.parametrize("program", ["mv", "cp"])
def test_a_rewrite_that_came_from_another_file_is_left_alone(dirty, program):
    dirty.write("draft", MINE.replace("one", "1"))
    dirty.bash(f"{program} draft d/f")
    dirty.undo(status=1)
    assert "my work" in dirty.files["d/f"]


def test_what_a_later_turn_read_may_be_the_users(work):
    commit(work.root, {"f": COMMITTED})
    work.bash("date > f")
    work.put({"f": "my work\n"})
    work.say("Go on.")
    work.read("f")
    work.undo(status=1)
    assert work.files == {"f": "my work\n"}


@pytest.mark.parametrize(
    "look",
    [
        *("status", "status --short", "status -sb", "status --porcelain=v2", "-c color.ui=always status"),
        *("diff", "diff --stat", "diff --numstat", "diff --name-only", "diff --name-status"),
    ],
)
@pytest.mark.parametrize(("name", "removal"), [("d/f", "rm d/f"), ("d/café", "rm -r d")])
def test_gits_copy_is_not_taken_where_git_showed_a_difference(work, look, name, removal):
    commit(work.root, {name: COMMITTED})
    work.put({name: MINE})
    work.tool("Bash", {"command": f"git {look}"}, git(work.root, *look.split()))  # Trimmed, as Claude Code does.
    work.bash(removal)
    assert "git's copy lacks" in work.undo(status=1)["left"][name]


RENAME = "sed -i s/foo/bar/ d/f"
UNRENAMED = "  foo 1\nfoo 2\nz\n"
HALF_RENAMED = "  bar 1\nfoo 2\nz\n"


@pytest.fixture
def begun(work):
    """The user has made a part of the edit that the agent is about to make."""
    commit(work.root, {"d/f": UNRENAMED, "g": UNRENAMED})
    work.put({"d/f": HALF_RENAMED})
    work.live = True
    return work


@pytest.mark.parametrize(
    "look",
    [
        *("git status", "git status -sb", "git diff", "grep -rn foo .", "grep foo d/f", "grep -rn '  foo' ."),
        *("tail -2 d/f; git status | head -1", "git status -s > /dev/null; grep foo d/f"),
    ],
)
def test_an_edit_that_the_user_may_have_begun_is_left_alone(begun, look):
    begun.bash(look)
    begun.bash(RENAME)
    end = begun.files
    assert "may be your own" in begun.undo(status=1)["left"]["d/f"]
    assert begun.files == end


@pytest.mark.parametrize(
    "edit",
    [
        lambda work: work.bash("sed -i s/foo/bar/ d/*"),
        lambda work: work.bash("perl -pi -e s/foo/bar/ d/f"),
        lambda work: work.bash("sed -i 's/.* 1/  bar 1/' d/f"),
        lambda work: work.edit("d/f", "foo", "bar", everywhere=True, keeps=()),
    ],
)
@pytest.mark.parametrize("look", [lambda work: work.read("d/f"), lambda work: work.bash("git status")])
def test_a_look_before_the_users_turn_does_not_count(begun, look, edit):
    begun.put({"d/f": UNRENAMED})
    look(begun)
    begun.put({"d/f": HALF_RENAMED})
    begun.say("Finish the renaming.")
    begun.bash("grep -n foo d/f")
    edit(begun)
    end = begun.files
    assert "d/f" in begun.undo(status=1)["left"]
    assert begun.files == end


def test_it_is_undone_up_to_the_users_part_if_the_file_was_read(begun):
    begun.read("d/f")
    begun.bash(RENAME)
    begun.undo()
    assert begun.files["d/f"] == HALF_RENAMED


@pytest.mark.parametrize(
    "look",
    [
        *("git status", "git status -s && git log | head -1", "grep -rn foo .", "cd d && grep -r foo", "grep foo d/f"),
        *("true", "grep -rl foo ."),
        *("sed -n 1,2p d/f", "nl -ba d/f | sed -n 1,9p", "cat d/f"),
        ("Grep", {"pattern": "foo"}, "d/f:1:  foo 1\nd/f:2:foo 2"),
        ("Read", {"file_path": "d/f", "limit": 2}, "     1→  foo 1\n     2→foo 2"),
    ],
)
@pytest.mark.parametrize("edit", [RENAME, "sed -i s/foo/bar/ d/* && sed -i s/bar/baz/ d/f"])
def test_it_is_undone_where_the_log_raises_no_doubt(begun, look, edit):
    begun.put({"d/f": UNRENAMED})
    begun.bash(look) if isinstance(look, str) else begun.tool(*look)
    begun.bash(edit)
    begun.undo()
    assert begun.files["d/f"] == UNRENAMED


def test_it_is_taken_once_the_difference_is_staged(dirty):
    dirty.bash("git status; git add -A")
    dirty.bash("rm d/f")
    dirty.undo()
    assert dirty.files == {"d/f": MINE}


@pytest.mark.parametrize("is_staged", [False, True])
def test_gits_copy_gets_the_edits_of_the_steps_that_stay(work, is_staged):
    commit(work.root, {"f": COMMITTED})
    work.edit("f", "two\n", "two\nthree\n", keeps=())
    git(work.root, "add", "f") if is_staged else None
    work.undo("--step", work.bash("rm f"))
    assert work.files == {"f": "one\ntwo\nthree\n"}


def test_a_commit_in_the_second_of_the_step(work):
    commit(work.root, {"f": COMMITTED})
    work.live = True
    work.bash("git status -s")
    work.bash("sed -i s/one/1/ f && chmod +x f && git -c user.name=a -c user.email=a@example.com commit -qam Save")
    work.bash("sed -i s/two/2/ f")
    work.undo()
    assert work.files == {"f": COMMITTED}
    assert not os.access(work.root / "f", os.X_OK)


def test_an_undo_that_rests_on_a_files_time_can_be_made_again(dirty):
    dirty.bash("grep two d/f && sed -i s/two/2/ d/f")
    dirty.undo()
    rollback("--revert")
    dirty.undo()
    assert dirty.files == {"d/f": MINE}


TEXT = "a = 1\n\tb+ = (22)\n\nx|y $5 ^\nlast aa"
MODELLED = [
    *(r"s/\(a\) = \([0-9]\+\)/\2 \& \1/", "s/b+ = (/&&/", "s,A,\\n,gI", "s/^/# /", "s/$/;/", r"s/\<a\>/z/g"),
    *("2,/x/d", "/^$/d;$d", "3,1s/^/-/", "/a/,/a/s/ /_/g", "s/[[:space:]]*=/:/", r"s/$5 ^/\t/", r"s/x|y/\//"),
    *("$a end", "1i\\\n  top", "/b/c\\fresh", "2a\\    deep\\nmore", r"s/2\{1,2\}/n/"),
]
DOUBTFUL = [
    r"s/a/\U&/",
    "s/a*/-/g",
    r"s/a\|aa/-/",
    "s/a/b/2",
    "1,2c x",
    r"1c\new",
    r"s/[\s]/_/",
    "/a/!d",
    r"s|x\|y|z|",
    "s/*/x/",
]


@pytest.mark.parametrize("extended", [False, True])
def test_the_model_of_sed_is_right_or_silent(extended):
    for script in MODELLED + DOUBTFUL:
        result = Sed(script, extended).result(TEXT)
        assert result is not None or extended or script in DOUBTFUL, script
        real = subprocess.run(["sed", *["-E"] * extended, script], input=TEXT, capture_output=True, text=True)
        assert real.returncode or result in (None, real.stdout), script
