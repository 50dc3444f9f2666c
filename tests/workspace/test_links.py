"""A step that went through a symbolic link is undone where it led, or is named."""

import time

import pytest

from support.workshop import commit, git


@pytest.fixture(params=["tracked", "untracked"])
def linked(work, request):
    commit(work.root, {"deep/real/k": "kept\n", "deep/x": "deep\n", "x": "top\n", "a": "a\n", "d/b": "b\n"})
    (work.root / "l").symlink_to("deep/real")
    (work.root / "alias").symlink_to("deep/real/k")
    if request.param == "tracked":
        commit(work.root)
    time.sleep(0.01)
    work.live = True
    return work


@pytest.mark.parametrize(
    "script",
    [
        *("mv a l", "mv a l/", "mv a x l", "mv -t l a", "mv d l", "mv d/* l", "mv a l/k", "mv l/k .", "mv l/* d"),
        *("git mv a deep/real && mv l/a l/c", "cp a l/k", "echo new > l/k", "echo more >> l/k"),
        *("rm l/k", "rm l/*", "rm -r l/", "find l/ -type f -delete"),
        *("rm l/../x", "cd l && rm ../x", "cd l && echo new > ../x", "cd l && cd .. && rm x", "mv a l/.."),
    ],
)
def test_a_linked_folder(linked, script):
    start = linked.files
    linked.bash(script)
    assert linked.files != start
    linked.undo()
    assert linked.files == start


def test_a_link_that_was_renamed_goes_back(linked):
    start = linked.files
    linked.bash("sleep 0.02; mv l m")
    linked.undo()
    assert linked.files == start


@pytest.mark.parametrize("name", ["l/k", "alias"])
def test_a_file_has_one_history_under_all_its_names(linked, name):
    linked.read("deep/real/k")
    linked.edit(name, "kept", "edited")
    linked.undo("--step", linked.bash("rm deep/real/k"))
    assert linked.files["deep/real/k"] == "edited\n"


@pytest.mark.parametrize("then", ["mv l m", "rm l", "rm l/a", "ln -sfn d l", "mv deep e", "rm -r deep"])
def test_a_link_is_never_taken_for_what_was_moved_into_it(linked, then):
    linked.bash("mv a l")
    linked.bash(then)
    report = linked.undo(status=None)
    assert linked.files.get("a") == "a\n" or ("a" in report["left"] and "a" not in linked.files)


def test_nor_is_one_that_the_step_made(linked):
    linked.bash("sleep 0.02; ln -s d new && mv a new")
    end = linked.files
    assert "a" in linked.undo(status=1)["left"]
    assert linked.files == end


def test_a_move_through_a_link_that_leads_outside(work):
    commit(work.root, {"a": "a\n"})
    (work.root.parent / "away").mkdir()
    (work.root / "door").symlink_to("../away")
    git(work.root, "add", "door")
    start = work.files
    time.sleep(0.01)
    work.live = True
    work.bash("mv a door")
    assert "outside the project" in " ".join(work.undo(status=1)["left"].values())
    assert work.files == start


@pytest.mark.parametrize("was_read", [False, True])
def test_nothing_is_written_through_a_link_that_came_later(linked, was_read):
    linked.read("d/b") if was_read else None
    linked.bash("rm -r d")
    linked.bash("sleep 0.02; ln -s deep d")
    end = linked.files
    assert "link d" in linked.undo(status=1)["left"]["d/b"]
    assert linked.files == end
