"""Generated trees and changes: a rollback to each step restores exactly, and --revert returns exactly."""

import os
import random
import shutil

import pytest

from support.tracked_runs import TrackedRun, exact, shell
from support.workshop import rollback

NAMES = ["a", "b", "a b", "-x", "ü\n", "*", "a\\b", ".hidden", "__pycache__", os.fsdecode(b"\xff")]


def paths_in(root):
    return [root / name for name in sorted(exact(root)) if not {".git"} & set(name.split("/"))]


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def change(root, dice, *, moves_repository=True):
    paths = paths_in(root)
    folder = dice.choice([path for path in paths if path.is_dir() and not path.is_symlink()])
    new, old = folder / dice.choice(NAMES), dice.choice(paths)
    is_plain = old.is_file() and not old.is_symlink()
    kind = dice.choice(["file", "file", "folder", "link", "remove", "rename", "mode", "touch", "append"])
    if kind in ("file", "folder", "link"):
        remove(new)
    if kind == "file":
        new.write_bytes(dice.randbytes(dice.choice([0, 1, 40])))
    elif kind == "folder":
        new.mkdir()
    elif kind == "link":
        new.symlink_to(dice.choice(["nowhere", "..", "a", os.path.relpath(old, folder)]))
    elif kind == "remove" and old != root:
        remove(old)
    elif kind == "rename" and not (new.is_relative_to(old) or old.is_relative_to(new)):
        if not any(old.rglob(".git")) or (moves_repository and "__pycache__" not in new.parts):
            remove(new)
            old.rename(new)
    elif kind == "mode" and not old.is_symlink():
        old.chmod(dice.choice([0o600, 0o755, 0o640] if is_plain else [0o700, 0o775]))
    elif kind == "touch":
        os.utime(old, ns=(0, dice.choice([0, 10**18 + dice.randrange(10**9)])), follow_symlinks=False)
    elif kind == "append" and is_plain:
        with old.open("ab") as file:
            file.write(b"more\r\n")


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 24))])
def test_each_step_is_restored_exactly(cli, seed):
    root, dice = cli.folder, random.Random(seed)
    for _ in range(25):
        change(root, dice)
    shell(root, "git init --template= nested; cd nested; echo 1 > f; git add f; git commit -m one")
    run, moments = TrackedRun(root), []
    for step in range(4):
        moments.append(exact(root))
        for _ in range(dice.randrange(1, 8)):
            # A repository that was moved and has new commits too stays, because its objects are never deleted.
            change(root, dice, moves_repository=seed % 2 == 0)
        for repository in root.rglob(".git") if seed % 2 and dice.random() < 0.5 else ():
            shell(repository.parent, f"git checkout -b b{step}; git commit --allow-empty -m more")
        # A step that changed nothing but bytecode would have no entry of its own.
        (root / "step").write_text(str(step))
        run.snapshot()
    run.end()
    end = exact(root)
    for step, moment in enumerate(moments):
        report = run.undo("--step", step)
        assert exact(root) == moment
        assert run.undo("--step", step)["backup"] is None
        if report["backup"]:
            rollback("--revert", checked=False)
        assert exact(root) == end
    for step in (3, 1, 0):
        run.undo("--step", step)
        assert exact(root) == moments[step]
