"""Random folders and random changes to them, and an exact picture of a folder."""

import os
import shutil
import stat
from pathlib import Path

NAMES = ["a", "b.txt", "src", ".hidden", "with space", "né", "-rf", "new\nline", "*", os.fsdecode(b"latin\xe9"), "~"]


def picture(root, *, left_out=(".rewind",), with_change_times=False):
    """Each path's mode, modification time and content. A change time shows even a write that was undone."""
    found = {}

    def look(path, name):
        status = os.lstat(path)
        content = None
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            content = Path(path).read_bytes()
        found[name] = (
            status.st_mode,
            status.st_mtime_ns,
            content,
            *([status.st_ctime_ns] if with_change_times else []),
        )
        for child in os.listdir(path) if stat.S_ISDIR(status.st_mode) else ():
            if child not in left_out:
                look(os.path.join(path, child), child if name == "." else f"{name}/{child}")

    look(root, ".")
    return found


def change_at_random(root, random):
    """Makes one change of any kind that a program could make."""
    paths = [Path(root, name) for name in sorted(picture(root)) if name != "."]
    folders = [Path(root), *(path for path in paths if path.is_dir() and not path.is_symlink())]
    files = [path for path in paths if path.is_file() and not path.is_symlink()]
    new = random.choice(folders) / random.choice(NAMES)
    kind = random.choice(
        ["write", "write", "folder", "folder", "link", "repository", *(_OF_OLD_PATHS if files else ())]
    )
    if kind in ("write", "folder", "link", "repository"):
        _remove(new)
    if kind == "write":
        new.write_bytes(random.randbytes(random.choice([0, 5, 5, 3000, 3000, (1 << 20) + 7])))
    elif kind == "folder":
        new.mkdir()
    elif kind == "link":
        new.symlink_to(random.choice(["a", "../src", "nowhere", "/etc/hostname", "."]))
    elif kind == "repository":
        (new / ".git" / "refs").mkdir(parents=True)
        (new / ".git" / "HEAD").write_text(f"ref: refs/heads/{random.random()}\n")
    elif kind == "remove":
        _remove(random.choice(paths))
    elif kind == "mode":
        (path := random.choice([*files, *folders[1:]])).chmod(random.choice([0o700, 0o755] if path.is_dir() else MODES))
    elif kind == "rename":
        old = random.choice(paths)
        if not (new.is_relative_to(old) or old.is_relative_to(new)):
            _remove(new)
            old.rename(new)
    else:
        path = random.choice(files)
        status = path.stat()
        path.chmod(0o600)
        path.write_bytes(random.randbytes(status.st_size))
        path.chmod(stat.S_IMODE(status.st_mode))
        if kind == "disguised edit":
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


MODES = [0o600, 0o644, 0o755, 0o444]
_OF_OLD_PATHS = ("remove", "mode", "rename", "rename", "edit", "disguised edit")


def _remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
