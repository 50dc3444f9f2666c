import io
import json
import os
import shutil
import stat
import subprocess
import sys

import msgspec
import pytest
import zstandard

from agentrewind_cli.session.events import Note
from agentrewind_cli.session.journal import Workspace
from agentrewind_cli.store.bundle import BundleContent, pack, write_content
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.ids import blob_id
from support.agents import agent, stored_bytes
from support.cli import validate
from support.sessions import write_session
from support.snapshots import is_stored, record_script

PROGRAM = """
    import agentrewind

    @agentrewind.tool
    def download():
        open("fetched.txt", "w").write("what the " + "tool wrote")

    download()
    print(ask(open("notes.txt").read() + open("../shared/linked").read() + open("fetched.txt").read()))
    open("notes.txt", "a").write(" and more")
    os.remove("../shared/facts.txt")
"""
KEY = "sk-ant-api03-" + "Zq7x" * 6 + "8Hn2Kd9Lw4Rt6Yb1Vc3Mj5Pf0Gs" * 2
FILE, FOLDER, LINK = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def git(folder, *args):
    subprocess.run(["git", "-C", folder, *args], check=True, capture_output=True)


def unzipped(bundle):
    return zstandard.ZstdDecompressor().stream_reader(bundle.read_bytes()).read()


@pytest.fixture
def sent(cli, upstream, monkeypatch):
    """A bundle, what its program printed, and the options that run a command as a stranger in an empty folder."""
    project, empty, bundle = cli.folder / "project", cli.folder / "empty", cli.folder / "x.rewind"
    write(project, {"app/notes.txt": "first notes", "shared/facts.txt": "facts"})
    (project / "shared/linked").symlink_to("facts.txt")
    git(project, "init")
    monkeypatch.chdir(project / "app")
    agent(PROGRAM)
    recorded = cli("record", "--id", "run", "--", sys.executable, project / "app/agent.py", cwd=project / "app")
    cli("pack", "run", bundle, "--workspace", cwd=project / "app")
    shutil.rmtree(project)
    empty.mkdir()
    (home := cli.folder / "stranger").mkdir()
    return bundle, recorded.stdout, {"cwd": empty, "env": {"HOME": home}}


@pytest.mark.slow
def test_a_stranger_replays_it_in_an_empty_folder(cli, upstream, level, sent):
    bundle, printed, there = sent
    assert cli("replay", bundle, "--trust", **there).stdout == printed
    assert (len(upstream.requests), os.listdir(there["cwd"])) == (1, [])


@pytest.mark.slow
@pytest.mark.parametrize("way", ["in place", ".rewind"])
@pytest.mark.parametrize("isolation", ["sandbox", "copy"])
def test_a_stranger_verifies_and_forks_it(cli, upstream, sent, way, isolation):
    if isolation == "sandbox" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    bundle, printed, there = sent
    session = bundle if way == "in place" else cli("unpack", bundle, way, **there).stdout.strip()
    flags = ["--trust", "--isolation", isolation]
    cli("verify", session, *flags, **there)
    cli("gc", **there)
    assert cli("replay", session, *flags, **there).stdout == printed
    fork = cli.json("fork", session, *flags, "--step", 1, "--system", "Be brief.", **there)
    assert (fork["childExit"], len(upstream.requests)) == (0, 2)
    cli("gc", **there)
    cli("replay", fork["child"], *flags, **there)


def test_what_a_bundle_holds(cli, arw, home):
    left_out = ["then/a", "later.txt", "old.log", "node_modules/a", "__pycache__/a.pyc", "b.pyc", ".git/note", "mine"]
    git(cli.folder, "init")
    write(cli.folder, {name: f"content of {name}" for name in [*left_out, "kept", "forced.log", "gone/a"]})
    write(cli.folder, {".gitignore": "then/\n*.log\n", ".git/info/exclude": "mine"})
    git(cli.folder, "add", "--force", "forced.log")
    (cli.folder / "outside").symlink_to("/etc/some-target")
    record_script(cli, "run", "rm -r gone old.log then")
    write(cli.folder, {".gitignore": "later.txt\n", ".git/info/exclude": "", "kept": "today"})

    assert "leaves out node_modules, outside" in arw("pack", "run", home / "a", "--workspace").stderr
    arw.json("pack", "run", home / "b", "--workspace")
    assert (home / "a").read_bytes() == (home / "b").read_bytes()
    data = unzipped(home / "a")
    assert [name for name in left_out if f"content of {name}".encode() in data] == []
    assert all(f"content of {name}".encode() in data for name in ("kept", "forced.log", "gone/a"))
    assert b"some-target" not in data
    validate(json.loads(data[512:].partition(b"\0")[0]), "bundle")
    arw("pack", "run", home / "plain")
    assert b"content of" not in unzipped(home / "plain")

    shutil.rmtree(SnapshotStore().path.parent)
    arw("doctor", home / "a")
    assert not SnapshotStore().path.exists()
    assert "missing or damaged" in arw("pack", "run", home / "c", "--workspace", status=2).stderr
    arw("unpack", home / "a", home / "copy")
    assert is_stored(b"content of gone/a")
    assert b"content of" not in stored_bytes(home / "copy")


@pytest.mark.slow
def test_secrets_are_refused_by_the_name_of_their_file(cli, arw, upstream):
    recorded, todays, in_env_file = "Xk29fLq81ZpW4mTr", "Bv83hNs72QyE5dUc", "Jm47cGt65RaH9wYe"
    secret_files = {
        "source.py": f"key = '{KEY}'",
        "binary": b"\0\xff" * 200_000 + KEY.encode() + b"\0",
        "little": KEY.encode("utf-16-le"),
        "big": KEY.encode("utf-16-be"),
        "recorded": recorded,
        "todays": todays,
        "copied": in_env_file,
        "pattern": "ticket-123",
        "sub/.env": "DEBUG=1",
        "client.p12": b"\x30\x82",
        "deleted": KEY + "\n",
    }
    others = {".env.example": "A=", "deep/.env.local": f"API_TOKEN={in_env_file}", ".gitignore": ".env.local"}
    write(cli.folder, secret_files | others | {KEY: "named"})
    command = agent("ask(os.environ['OLD_TOKEN']); os.remove('deleted')")
    cli("record", "--id", "run", "--redact", r"ticket-\d+", "--", *command, env={"OLD_TOKEN": recorded})

    stderr = arw("pack", "run", "x.rewind", "--workspace", env={"NEW_TOKEN": todays}, status=1).stderr
    named = {line.partition(" in the workspace")[0].split()[-1] for line in stderr.splitlines() if "holds a" in line}
    assert len(named - secret_files.keys()) == 1
    assert named >= secret_files.keys()
    assert not any(value in stderr for value in (KEY, recorded, todays, in_env_file))
    assert not (cli.folder / "x.rewind").exists()
    arw("pack", "run", "x.rewind", "--workspace", "--allow-secrets")


def test_a_session_without_snapshots_is_refused(arw):
    write_session(arw.store / "run", [])
    assert "has no snapshots" in arw("pack", "run", "x.rewind", "--workspace", status=2).stderr


class Forged:
    """Builds a bundle's content by hand."""

    def __init__(self):
        self.contents = {}

    def file(self, name, content=b"planted", mode=FILE):
        self.contents[blob_id(content)] = content
        return [name.encode(), mode, 0, len(content), blob_id(content)]

    def folder(self, name, *rows):
        return self.file(name, msgspec.msgpack.encode(rows), FOLDER)

    def nested(self, depth, names):
        row = self.file("a")
        for _ in range(depth):
            row = self.folder("a", *([name.encode(), *row[1:]] for name in names))
        return row

    def save(self, cli, row, folder="."):
        start = self.folder("", self.folder(".", row, self.file("z")))[4]
        with (path := cli.folder / "content").open("wb") as out:
            for content in self.contents.values():
                write_content(out, content)
        workspace = Workspace(root=".", folder=folder, start=start, packed=True)
        session = write_session(cli.store / "run", [Note(text="a")], command=["true"])
        pack(session, out := io.BytesIO(), workspace=BundleContent(workspace, path))
        (cli.folder / "x.rewind").write_bytes(out.getvalue())


HOSTILE = {
    "name": (lambda forged: forged.file("../a"), "name that no file can have"),
    "git": (lambda forged: forged.folder(".GIT", forged.file("config")), "git's own state"),
    "absolute link": (lambda forged: forged.file("a", b"/etc", LINK), "leads outside"),
    "link upwards": (lambda forged: forged.file("a", b"../b", LINK), "leads outside"),
    "link through a link": (lambda forged: forged.folder("a", forged.file("b", b"c/..", LINK)), "leads outside"),
    "device": (lambda forged: forged.file("a", mode=stat.S_IFCHR), "not a plain file"),
    "missing": (lambda forged: [b"a", FOLDER, 0, 0, "0" * 40], "does not match its hash"),
    "deep": (lambda forged: forged.nested(2000, "a"), "too deep"),
    "wide": (lambda forged: forged.nested(30, "abcdefgh"), "too large"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_bundle_is_refused_and_leaves_nothing(arw, case):
    make, reason = HOSTILE[case]
    forged = Forged()
    forged.save(arw, make(forged))
    assert reason in arw("unpack", "x.rewind", "copy", status=2).stderr
    assert not (arw.folder / "copy").exists()
    assert not is_stored(b"planted")


def test_changed_content_and_a_large_workspace_are_refused(arw):
    forged = Forged()
    row = forged.file("a", b"x" * 600_000)
    forged.save(arw, forged.folder("twice", row, [b"b", *row[1:]]))
    assert "too large" in arw("unpack", "x.rewind", "copy", "--max-size", 1, status=2).stderr
    bundle = arw.folder / "x.rewind"
    bundle.write_bytes(zstandard.compress(unzipped(bundle).replace(b"planted", b"changed")))
    assert "does not match its hash" in arw("replay", bundle, "--trust", status=2).stderr


def test_doctor_checks_the_journal(arw):
    journal = write_session(arw.store / "run", []).path / "workspace.jsonl"
    good = json.dumps({"changes": [{"path": "a", "after": {"mode": FILE, "id": blob_id(b"")}}]}) + "\n"
    for text, expected in {
        '{"changes": 1}\n': ["format"],
        "not JSON\n": ["format"],
        good.replace('"a"', f'"../{KEY}"'): ["secret", "format"],
        good[:20]: ["unfinished"],
    }.items():
        journal.write_text(good + text)
        problems = arw.json("doctor", "run", status=1)["problems"]
        assert [(each["file"], each["line"], each["check"]) for each in problems] == [
            (str(journal), 2, check) for check in expected
        ]
        assert KEY not in str(problems)
