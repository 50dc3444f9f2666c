"""A file comes back as it was: bytes, type, mode, owner, other names and folder."""

import os
import stat
from pathlib import Path

import pytest

from support.workshop import LONG_AGO, commit, git, rollback

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def forms(root):
    """The type, mode and owner of every file and folder."""
    paths = (path for path in root.rglob("*") if ".git" not in path.parts)
    return {path: (stat.filemode(each.st_mode), each.st_uid, each.st_gid) for path in paths for each in [path.lstat()]}


def check_round_trip(work, act):
    start = work.files, forms(work.root)
    act()
    end = work.files, forms(work.root)
    work.undo()
    assert (work.files, forms(work.root)) == start
    rollback("--revert")
    assert (work.files, forms(work.root)) == end


@pytest.mark.parametrize("data", [b"a\r\nb\r\n", b"a\r\nb\nc\r\n", b"caf\xe9\nb\n", b"\xef\xbb\xbfb\r\n"])
@pytest.mark.parametrize("action", ["rm", "write", "edit"])
def test_bytes_that_the_log_lost_come_from_git(work, data, action):
    commit(work.root, {"f": data})
    work.read("f")
    acts = {
        "rm": lambda: work.bash("mv f g && rm g"),
        "write": lambda: work.write("f", "new\n"),
        "edit": lambda: work.edit("f", "b", "bee"),
    }
    check_round_trip(work, acts[action])


def test_uncommitted_lines_get_the_line_ends_of_gits_copy(work):
    commit(work.root, {"f": "a\r\n"})
    work.put({"f": "a\r\nmine\r\n"})
    work.bash("ls -l")
    work.read("f")
    check_round_trip(work, lambda: work.bash("rm f"))


def test_line_ends_that_git_hides(work):
    commit(work.root, {"f": "a\r\n", ".gitattributes": "* text=auto\n"})
    check_round_trip(work, lambda: work.bash("rm f"))


def test_what_the_agent_wrote_keeps_its_own_line_ends(work):
    commit(work.root, {"f": "a\r\n"})
    work.write("f", "new\n")
    work.undo("--step", work.bash("rm f"))
    assert work.files == {"f": "new\n"}


@pytest.mark.parametrize(
    "script",
    [
        "rm link",
        "sed -i s/old/new/ link",
        "echo more >> link && rm link",
        "cp run link",
        "rm link && echo new > link",
        "rm run && echo new > run",
        "sed s/sh/bash/ run > t && mv t run",
        "mv text run",
        "git status && chmod -x run && chmod +x text && echo more >> text",
        "ls -l && chmod 755 text",
    ],
)
def test_types_and_modes_in_a_repository(work, script):
    work.put({"text": "old\n", "run": "#!/bin/sh\n"})
    (work.root / "run").chmod(0o755)
    (work.root / "link").symlink_to("text")
    commit(work.root)
    work.read("link"), work.read("run")
    check_round_trip(work, lambda: work.bash(script))


def test_a_mode_that_nothing_shows_is_named(work):
    work.put({"f": "text\n"})
    work.bash("chmod 600 f")
    assert "mode" in work.undo(status=1)["left"]["f"]


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("look", ["true", "git status"])
@pytest.mark.parametrize("watches_modes", ["true", "false"])
@pytest.mark.parametrize(("mine", "script"), [(0o755, "chmod +x f"), (0o755, "chmod 755 f"), (0o600, "chmod 700 f")])
def test_gits_mode_does_not_go_over_the_users(work, look, watches_modes, mine, script):
    commit(work.root, {"f": "text\n"})
    git(work.root, "config", "core.fileMode", watches_modes)
    (work.root / "f").chmod(mine)
    work.bash(look)
    work.bash(script)
    end = forms(work.root)
    assert "mode" in work.undo(status=1)["left"]["f"]
    assert forms(work.root) == end


def test_a_chmod_to_gits_mode_is_named_and_the_edit_undone(work):
    work.put({"f": "one\n"})
    (work.root / "f").chmod(0o755)
    commit(work.root)
    work.edit("f", "one", "1")
    work.bash("chmod +x f")
    assert list(work.undo(status=1)["left"]) == ["the mode of f"]
    assert (work.files, mode_of(work.root / "f")) == ({"f": "one\n"}, 0o755)


@pytest.mark.parametrize("look", ["ls -la d", "ls -l d/f", "cd d && ls -l", "chmod 640 d/f"])
@pytest.mark.parametrize("script", ["chmod +x d/f", "rm d/f", "chmod 777 d/f && mv d/f g && rm g"])
def test_a_mode_that_the_log_shows(work, look, script):
    work.put({"d/f": "text\n", "d/not f": "other\n"})
    (work.root / "d/f").chmod(0o640)
    work.read("d/f")
    work.bash(look)
    work.undo("--step", work.bash(script))
    assert mode_of(work.root / "d/f") == 0o640


@pytest.mark.parametrize("committed", [{}, {".env": "KEY=\n"}])
@pytest.mark.parametrize("script", ["rm .env", "mv .env old && rm old", "sed s/1/2/ .env > t && mv t .env"])
def test_an_env_file_that_git_does_not_hold_comes_back_private(work, committed, script):
    commit(work.root, committed)
    work.put({".env": "KEY=1\n"})
    work.bash("ls -la; chmod -R go-r .env")
    work.read(".env")
    (file,) = work.undo("--step", work.bash(script))["files"]
    assert "mode is not known" in file["from"]
    assert (work.files, mode_of(work.root / ".env")) == ({".env": "KEY=1\n"}, 0o600)


@pytest.mark.parametrize(("text", "is_private"), [("Buy milk.\n", False), ("password = 'Xy7Kq2Lm9Pw4'\n", True)])
def test_only_a_file_with_a_secret_loses_the_usual_mode(work, text, is_private):
    work.put({"notes": text})
    usual = mode_of(work.root / "notes")
    work.read("notes")
    work.undo("--step", work.bash("rm notes"))
    assert mode_of(work.root / "notes") == (0o600 if is_private else usual)


def test_a_backup_has_the_whole_mode(work):
    work.put({"private": "a\r\n"})
    (work.root / "private").chmod(0o600)
    work.read("private")
    work.keep_backup("private")
    check_round_trip(work, lambda: work.bash("rm private"))


def test_a_tracked_file_with_the_name_of_a_backup_is_not_new(work):
    commit(work.root, {"a": "new\n", "a.bak": "old\n"})
    check_round_trip(work, lambda: work.bash("cp a a.bak"))


@as_root
@pytest.mark.parametrize("script", ["echo more >> d/f", "mv d e", "rm -r d"])
def test_owners(work, script):
    commit(work.root, {"d/f": "text\n"})
    for path in (work.root / "d", work.root / "d/f"):
        os.chown(path, 1000, 1001)
    git(work.root, "add", "-A")
    check_round_trip(work, lambda: work.bash(script))


def test_a_file_whose_owner_cannot_be_kept_is_left_alone(work, monkeypatch):
    work.put({"f": "text\n"})
    work.bash("echo more >> f")
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert "another user" in work.undo(status=1)["left"]["f"]


@pytest.mark.parametrize("script", ["echo more >> f", "mv f h", "mv f h && echo more >> h"])
def test_hard_links_stay_one_file(work, script):
    work.put({"f": "text\n"})
    os.link(work.root / "f", work.root / "g")
    check_round_trip(work, lambda: work.bash(script))
    work.undo()
    assert (work.root / "f").samefile(work.root / "g")


@pytest.mark.parametrize("script", ["mv f empty", "mv d e", "mkdir -p x/y && mv f x/y", "mkdir x x/y && mv f d"])
def test_folders(work, script):
    commit(work.root, {"f": "text\n", "d/g": "below\n"})
    for name in ("empty", "d/private"):
        (work.root / name).mkdir(mode=0o700)
    check_round_trip(work, lambda: work.bash(script))


@pytest.mark.parametrize("source", ["Makefile", "tools"])
@pytest.mark.parametrize("by_agent", [False, True])
def test_a_folder_that_something_was_moved_into_stays(work, source, by_agent):
    work.put({"Makefile": "all:\n", "tools/x": "x\n", "build/mine": "mine\n"})
    work.bash(f"mv {source} build")
    work.bash(f"rm -r build/{source}") if by_agent else os.rename(f"build/{source}", "../away")
    end = work.files
    work.undo(status=1)
    assert work.files == end


@pytest.mark.parametrize("files", [{"old/a": "1\n"}, {"old/a": "1\n", "old/old/b": "2\n"}])
def test_an_untracked_folder_that_was_renamed_goes_back(work, files):
    work.put(files)
    os.utime(Path("old"), (LONG_AGO, LONG_AGO))
    check_round_trip(work, lambda: work.bash("mv old new"))
