import hashlib
import io
import json
import os
import tarfile

import pytest
import zstandard

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import Note, ToolCall
from agentrewind_cli.store.bundle import pack, unpack
from agentrewind_cli.store.reader import StoredSession
from support.cli import validate
from support.sessions import write_session


def members(path):
    data = zstandard.ZstdDecompressor().stream_reader(path.read_bytes()).read()
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


@pytest.fixture
def session(cli):
    session = write_session(cli.store / "run", [ToolCall(name="t", result="word " * 60_000)], seal="abc", cwd="../app")
    (session.path / "vault.enc").write_text("sealed")
    return session


@pytest.fixture
def bundle(session, cli):
    with (path := cli.folder / "run.rewind").open("wb") as file:
        pack(session, file)
    return path


def test_round_trip(cli, session):
    assert cli("pack", "run", "a.rewind").stdout == "redaction.enabled=true\nredaction.total=0\na.rewind\n"
    os.utime(session.path / "events.jsonl", (1, 1))
    cli.json("pack", "latest", "b.rewind")
    assert (cli.folder / "a.rewind").read_bytes() == (cli.folder / "b.rewind").read_bytes()
    files = members(cli.folder / "a.rewind")
    assert [name[:6] for name in files] == ["manife", "meta.j", "events", "blobs/"]
    validate(json.loads(files["manifest.json"]), "bundle")
    meta = json.loads(files["meta.json"])
    assert (meta["foreign"], "seal" in meta) == (True, False)

    assert cli("unpack", "a.rewind", "copy").stdout == "copy\n"
    assert cli.json("inspect", "copy") == cli.json("inspect", "run") == cli.json("inspect", "a.rewind")
    assert cli.json("doctor", "a.rewind")["path"] == str(cli.folder / "a.rewind")
    assert cli.json("unpack", "a.rewind", "other/.rewind")["path"] == str(cli.folder / "other/.rewind/run")
    assert StoredSession(cli.folder / "other/.rewind/run").folder == cli.folder / "other/app"
    assert StoredSession(cli.folder / "copy").folder == cli.folder


def test_nothing_is_overwritten_without_force(arw, bundle):
    (arw.folder / "taken").write_text("mine")
    assert "--force" in arw("pack", "run", "taken", status=2).stderr
    assert (arw.folder / "taken").read_text() == "mine"
    with pytest.raises(RewindError, match="--force"):
        unpack(bundle, arw.store)
    assert (arw.store / "run/vault.enc").exists()
    assert StoredSession(unpack(bundle, arw.store, replace=True)).meta.foreign
    (arw.folder / "mine/run").mkdir(parents=True)
    (arw.folder / "mine/run/notes.txt").touch()
    with pytest.raises(RewindError, match="not a session"):
        unpack(bundle, arw.folder / "mine", replace=True)
    (arw.folder / "empty").mkdir()
    assert unpack(bundle, arw.folder / "empty") == arw.folder / "empty"


def test_a_secret_in_clear_is_not_packed(arw):
    write_session(arw.store / "leaky", [Note(text="sk-proj-" + "Zq81mXv0Lr47TbNw" * 3)])
    assert "events.jsonl:1" in arw("pack", "leaky", "out", status=1).stderr
    assert not (arw.folder / "out").exists()
    arw("pack", "leaky", "out", "--allow-secrets")


def rebuilt(bundle, change):
    """The bundle after `change(files, manifest)`. A file's value may be a tar member type."""
    files = members(bundle)
    manifest = json.loads(files.pop("manifest.json"))
    change(files, manifest)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in {"manifest.json": json.dumps(manifest).encode(), **files}.items():
            member = tarfile.TarInfo(name)
            if content in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE):
                member.type, member.linkname, content = content, "../outside", b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    bundle.write_bytes(zstandard.compress(buffer.getvalue()))
    return bundle


def with_file(name, content=b"xy"):
    def change(files, manifest):
        files[name] = content
        manifest["files"][name] = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}

    return change


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (with_file("../outside"), "not a path"),
        (with_file("blobs/../../outside"), "not a path"),
        (with_file("/no-such-folder/outside"), "not a path"),
        (with_file("vault.enc"), "not a path"),
        (with_file("events.jsonl", tarfile.SYMTYPE), "a link"),
        (with_file("events.jsonl", tarfile.LNKTYPE), "a link"),
        (with_file("meta.json", b"[]"), "not an object"),
        (lambda files, manifest: files.update({"../outside": b"xy"}), "not in its manifest"),
        (lambda files, manifest: files.update({"events.jsonl": files["events.jsonl"].upper()}), "hash"),
        (lambda files, manifest: files.pop("events.jsonl"), "missing"),
        (lambda files, manifest: manifest["files"]["events.jsonl"].update(size=1 << 40), "over the limit"),
        (lambda files, manifest: manifest["files"]["events.jsonl"].update(size=1), "size"),
        (lambda files, manifest: manifest.update(id="../outside"), "not a valid id"),
        (lambda files, manifest: manifest.update(formatVersion=2), "upgrade"),
    ],
)
def test_a_bad_bundle_leaves_nothing_behind(arw, bundle, change, words):
    (target := arw.folder / "into").mkdir()
    (target / "mine").touch()
    rebuilt(bundle, change)
    before = sorted(arw.folder.rglob("*"))
    with pytest.raises(RewindError, match=words):
        unpack(bundle, target)
    assert sorted(arw.folder.rglob("*")) == before


def test_a_cut_bundle_is_refused(arw, bundle):
    bundle.write_bytes(bundle.read_bytes()[:-40])
    assert "bundle" in arw("unpack", bundle, "copy", status=2).stderr
    assert not (arw.folder / "copy").exists()


def test_a_bundle_cannot_claim_to_be_trusted(arw, bundle, session):
    rebuilt(bundle, with_file("meta.json", (session.path / "meta.json").read_bytes()))
    meta = StoredSession(unpack(bundle, arw.folder / "copy")).meta
    assert (meta.foreign, meta.seal) == (True, "")
