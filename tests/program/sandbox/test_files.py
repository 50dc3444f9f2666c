"""Which files a sandbox shows, and where its writes go."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.cli import EXECUTABLE
from support.fixtures.isolation import with_bwrap
from support.logs import write
from support.sandboxes import sandboxed


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.fixture
def copy(tmp_path_factory):
    return tmp_path_factory.mktemp("copy")


@pytest.fixture
def elsewhere():
    """A folder that the sandbox has no reason to make writable."""
    with tempfile.TemporaryDirectory(dir=sys.prefix) as folder:
        yield Path(folder).resolve()


def test_writes_reach_only_the_copy_and_the_shared_folders(cli, in_sandbox, copy, home, tmp_path_factory):
    shared, other = tmp_path_factory.mktemp("shared"), tmp_path_factory.mktemp("other")
    for path in (cli.folder / "a", home / ".app/notes", home / ".history", other / "b"):
        write(path, "real\n")
    write(copy / "a", "copied\n")
    before = [contents(folder) for folder in (cli.folder, home, other)]
    script = f"""
        cat a {other}/b; echo new > a; echo logged > {shared}/log
        for file in ~/.app/notes ~/.history; do echo more >> $file; cat $file; done
        for folder in ~ /tmp /var/tmp /dev/shm; do touch $folder/{copy.name}.new; done
        rm -f {other}/b || true
    """

    words = sandboxed(cli, script, copies={cli.folder: copy}, shared=[shared])

    assert words == ["copied", "real", "real", "more", "real", "more"]
    assert (contents(copy), contents(shared)) == ({"a": "new\n"}, {"log": "logged\n"})
    assert [contents(folder) for folder in (cli.folder, home, other)] == before
    assert not any(Path(folder, f"{copy.name}.new").exists() for folder in ("/tmp", "/var/tmp", "/dev/shm"))


def test_earlier_paths_are_shown_as_they_were(cli, in_sandbox, copy, home, elsewhere):
    for path in (home / ".app/db", home / ".app/made", home / "cache/deep/shard", elsewhere / "db"):
        write(path, "today\n")
    old = write(copy / "old", "then\n")
    os.utime(old, (1000, 1000))
    before = contents(home), contents(elsewhere)
    shown = [home / ".app/db", home / "gone/away/db", elsewhere / "db", Path(f"/{copy.name}/db")]
    earlier = dict.fromkeys(shown, old) | dict.fromkeys([home / ".app/made", home / "cache", elsewhere / "new/x"])
    script = f"""
        for file in {" ".join(map(str, shown))}; do
            cat $file; stat -c %Y $file; echo more >> $file; touch $file-journal; mv $file-journal $file
        done
        test ! -e ~/.app/made; test ! -e ~/cache; mkdir -p ~/cache/deep {elsewhere}/new; touch ~/.app/made
    """

    assert sandboxed(cli, script, earlier=earlier) == ["then", "1000"] * 4
    assert (contents(home), contents(elsewhere)) == before and old.read_text() == "then\n"


def test_borrowed_paths_are_readable_and_never_change(cli, in_sandbox, copy):
    for name in ("modules/a/index", "weights", *(f"many/{number}/index" for number in range(80))):
        write(cli.folder / name, "real\n")
    for name in ("modules", "many"):
        (copy / name).mkdir()
    (copy / "weights").touch()
    before = contents(cli.folder), contents(copy)
    script = """
        cat modules/a/index weights many/7/index; mkdir modules/.cache; realpath --relative-to=. many/*/index | wc -c
        for file in modules/a/index weights many/7/index; do (echo new > $file) || true; done
    """
    borrowed = [cli.folder / name for name in ("modules", "weights", "many")]

    words = sandboxed(cli, script, copies={cli.folder: copy}, borrowed=borrowed)

    assert words == ["real"] * 3 + [str(sum(len(f"many/{number}/index\n") for number in range(80)))]
    assert (contents(cli.folder), contents(copy)) == before


def test_other_programs_sockets_are_hidden(cli, in_sandbox, home, elsewhere):
    source = "import socket, sys; print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[1]) != 0)"
    (home / "deep").mkdir()
    paths = [home / "s", home / "deep/s", elsewhere / "s"]
    servers = [socket.create_server(str(path), family=socket.AF_UNIX) for path in paths]

    words = sandboxed(cli, "\n".join(f"python -ISc '{source}' {path}" for path in paths))

    assert words == ["True"] * 3
    for server in servers:
        server.close()


@pytest.mark.slow
def test_the_system_is_read_only_even_for_root(cli, in_sandbox):
    is_mapped = cli.executable != EXECUTABLE  # To the kernel's settings, that user is still root.
    paths = ["/etc/passwd", "/usr", "/"] if is_mapped else ["/etc/passwd", "/usr", "/", "/proc/sys/vm/swappiness"]
    script = "".join(f"test ! -w {path}\n" for path in paths)

    assert sandboxed(cli, f"{script}id -u") == [str(1000 if is_mapped else os.getuid())]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["/", "/no/such/home", "/dev/null", "{project}", "{project}/home", "{project}/.."])
def test_home_may_be_anywhere(cli, in_sandbox, copy, place):
    place = place.format(project=cli.folder)
    write(cli.folder / "home/a", "real\n")
    script = "touch made $TMPDIR/t; test -c ~ || touch ~/made-at-home; ls made"
    temporary = cli.folder / "home/tmp"
    shared = write(temporary / "draws/log", "").parent
    env = {"HOME": place, "TMPDIR": temporary}

    assert sandboxed(cli, script, copies={cli.folder: copy}, shared=[shared], env=env) == ["made"]
    assert not Path(place, "made-at-home").exists() and not (copy / "home/tmp/draws").exists()


@pytest.mark.slow
def test_a_folder_with_no_copy_is_protected(cli, in_sandbox, home):
    write(cli.folder / "a", "real\n")

    words = sandboxed(cli, "echo more >> a; cat a; rm a; touch b ~/c", borrowed=[cli.folder, home])

    assert words == ["real", "more"] and (contents(cli.folder), contents(home)) == ({"a": "real\n"}, {})


@pytest.mark.slow
def test_a_crowded_home_stays_readable(cli, in_sandbox, home):
    for number in range(700):
        write(home / f"{number}/a", "x")

    assert sandboxed(cli, "touch ~/new; cat ~/*/a") == ["x" * 700]


@pytest.mark.slow
def test_a_mount_inside_home_stays_readable(cli, in_sandbox, home):
    (home / "disk").mkdir()
    mounting = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs none ~/disk && echo real > ~/disk/a && exec "$@"', "-"]
    if subprocess.run([*mounting, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system")

    assert sandboxed(cli, "touch ~/new /tmp/new; cat ~/disk/a", before=mounting) == ["real"]


@pytest.mark.slow
def test_a_folder_whose_overlay_is_refused_is_still_writable(cli, in_sandbox, elsewhere, copy):
    write(elsewhere / "a", "real\n")
    with_bwrap(cli, copy, f'case "$*" in *"--tmp-overlay {elsewhere} "*) exit 1 ;; esac\nexec {{bwrap}} "$@"')

    assert sandboxed(cli, "echo more >> ~/a; cat ~/a", env={"HOME": elsewhere}) == ["real", "more"]
    assert contents(elsewhere) == {"a": "real\n"}
