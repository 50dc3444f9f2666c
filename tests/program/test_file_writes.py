import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from agentrewind_cli.program.file_writes import OutsideWrites, moved_variables

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
PYTHON = [sys.executable, "-c"]
NODE = ["node", "--input-type=module", "-e"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def run(command, environ, cwd):
    done = subprocess.run(command, env=environ, cwd=cwd, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.fixture
def top(tmp_path):
    for name in ("project", "tmp/home"):
        (tmp_path / "top" / name).mkdir(parents=True)
    return (tmp_path / "top").resolve()


@pytest.fixture
def environ(top):
    return {"PATH": os.environ["PATH"], "HOME": str(top / "tmp/home"), "TMPDIR": str(top / "tmp"), "TOP": str(top)}


@pytest.fixture
def writes(top, environ):
    with closing(OutsideWrites([top / "project"], environ)) as writes:
        for _ in range(2):
            environ.update(writes.variables(environ))
        yield writes


def first_states(writes, top):
    states = writes.take()
    texts = {str(s.path.relative_to(top)): "lost" if s.is_lost else s.copy and s.copy.read_text() for s in states}
    assert len(texts) == len(states) and writes.take() == []
    return texts


CHANGES = {
    "python": """
import os, pathlib, shutil, tempfile
open("own", "w").close(); open("link", "a").write("more"); open(os.devnull, "w").close()
os.chdir(os.environ["TOP"])
open("read").read(); os.makedirs("tmp", exist_ok=True)
for _ in "12": pathlib.Path("twice").write_text("new")
os.truncate(b"cut", 0); os.remove("removed"); os.rename("from", "to"); os.rename("folder", "renamed")
os.close(os.open("beside", os.O_WRONLY | os.O_TRUNC, dir_fd=os.open("deep", os.O_RDONLY)))
shutil.rmtree("tree"); os.mkdir("tree"); open("tree/new", "w").close()
pathlib.Path("tmp/home/.tool/a").mkdir(parents=True); open("tmp/home/.tool/a/b", "w").close()
made = tempfile.mkdtemp(); open(made + "/x", "w").close(); os.replace(made + "/x", "tmp/state.json")
tempfile.NamedTemporaryFile().close(); tempfile.TemporaryFile().close(); os.mkdir("tmp/agentrewind-x")
open("large", "a").close()
""",
    "node": """
import fs, { renameSync, writeFileSync, promises } from "node:fs";
import { mkdtemp, rename } from "node:fs/promises";
import { promisify } from "node:util";
import { pathToFileURL } from "node:url";
writeFileSync("own", ""); fs.appendFileSync("link", "more"); writeFileSync("/dev/null", "");
process.chdir(process.env.TOP);
fs.readFileSync("read"); fs.mkdirSync("tmp", { recursive: true });
for (const _ of "12") writeFileSync(pathToFileURL("twice"), "new");
await promises.truncate(Buffer.from("cut")); await promisify(fs.unlink)("removed");
await rename("from", "to"); renameSync("folder", "renamed");
await new Promise((done) => fs.createWriteStream("deep/beside").end("new", done));
await promises.rm("tree", { recursive: true }); fs.mkdirSync("tree"); fs.copyFileSync("read", "tree/new");
fs.mkdirSync("tmp/home/.tool/a", { recursive: true }); writeFileSync("tmp/home/.tool/a/b", "");
for (const make of [mkdtemp, fs.mkdtempSync, promisify(fs.mkdtemp)]) {
  const made = await make("tmp/a-"); writeFileSync(made + "/x", ""); fs.renameSync(made + "/x", "tmp/state.json");
}
fs.mkdirSync("tmp/agentrewind-x"); await (await promises.open("large", "r+")).close();
""",
}
LANGUAGES = [pytest.param("python", PYTHON, id="python"), pytest.param("node", NODE, id="node", marks=needs_node)]


@pytest.mark.parametrize(("language", "command"), LANGUAGES)
def test_first_states_are_kept(top, environ, writes, language, command):
    names = ["linked", "twice", "cut", "removed", "from", "to", "folder/a/b", "deep/beside", "tree/a/b", "tree/é"]
    write(top, {name: name for name in [*names, "read", "large"]})
    os.truncate(top / "large", 101 << 20)
    (top / "project/link").symlink_to(top / "linked")
    run([*command, CHANGES[language]], environ, top / "project")
    absent = dict.fromkeys(["renamed", "tree/new", "tmp/home/.tool", "tmp/state.json"])
    assert first_states(writes, top) == {name: name for name in names} | absent | {"large": "lost"}


def test_the_first_of_many_processes_wins_with_its_mode_and_time(top, environ, writes):
    write(top, {"memory": "first"})
    (top / "memory").chmod(0o640)
    os.utime(top / "memory", ns=(1, 1_234_567_891_234))
    source = "import os; os.fork(); os.fork(); open('memory', 'a').close(); os.truncate('memory', 0)"
    run([*PYTHON, source], environ, top)
    [state] = writes.take()
    status = state.copy.stat()
    assert (state.copy.read_text(), status.st_mode & 0o777, status.st_mtime_ns) == ("first", 0o640, 1_234_567_891_234)


def test_a_database_counts_with_its_siblings_unless_it_is_only_read(top, environ, writes):
    write(top, {"read.db": "", "a b.db": ""})
    source = """
import sqlite3
for name in (":memory:", "", "file:read.db?mode=ro", "file:x?mode=memory", "file:a%20b.db?mode=rw"):
    sqlite3.connect(name, uri=True).close()
"""
    run([*PYTHON, source], environ, top)
    assert first_states(writes, top) == {"a b.db": ""} | {f"a b.db-{end}": None for end in ("wal", "shm", "journal")}


@pytest.mark.slow
@pytest.mark.parametrize(("language", "command"), LANGUAGES)
def test_a_folder_with_too_many_files_is_lost(top, environ, writes, language, command):
    write(top, {f"many/{number}": "" for number in range(5001)})
    source = {"python": "import os; os.rename('many', 'gone')", "node": "fs.renameSync('many', 'gone')"}[language]
    run([*command, source if language == "python" else f"import fs from 'fs'; {source}"], environ, top)
    assert first_states(writes, top) == {"many": "lost", "gone": None}


@pytest.mark.parametrize(("language", "command"), LANGUAGES)
def test_a_program_outlives_its_recording(top, environ, writes, language, command):
    source = {
        "python": "import os, shutil; shutil.rmtree(os.environ['AGENTREWIND_WRITES']); open('late', 'w').close()",
        "node": "import fs from 'fs'; fs.rmSync(process.env.AGENTREWIND_WRITES, { recursive: true });"
        "fs.writeFileSync('late', '')",
    }
    run([*command, source[language]], environ, top)
    assert (top / "late").exists()


@pytest.fixture
def twin(top, environ):
    """The twin of `top`. The mirror lies inside the real project."""
    mirror = top / "project/.state/mirror"
    twin = mirror / top.relative_to(top.anchor)
    write(top, {"project/notes": "late", "project/heavy/a": "", "out/new": "", "out/other": "", "out/db": "late"})
    write(twin, {"project/notes": "early", "project/sub/a": "", "out/db": "", "gone/a": ""})
    (twin / "project/heavy").symlink_to(top / "project/heavy")
    (top / "alias").symlink_to(top / "project")
    real = [top / name for name in ("project", "out/new", "out/db", "gone/a")]
    environ.update(moved_variables(real, mirror, environ))
    return twin


def real_contents(top):
    return {name: content for name, content in contents(top).items() if not name.startswith("project/.state")}


MOVES = {
    "python": """
import os, pathlib, pickle, shutil, sqlite3, subprocess
top = pathlib.Path(os.environ["TOP"])
assert shutil.rmtree.avoids_symlink_attacks and os.stat in os.supports_dir_fd
assert pickle.loads(pickle.dumps(os.stat)) is os.stat
assert list((top / "project/sub").rglob("*")) == [top / "project/sub/a"]
with open(top / "alias/notes") as file:
    assert file.name == str(top / "alias/notes")
    print(file.read(), (top / "out/new").exists(), *sorted(os.listdir(top / "out")))
shutil.copytree(top / "project/sub", top / "project/made"); shutil.rmtree(top / "gone")
os.rename(top / "project/notes", dst=os.fsencode(top / "out/new"))
sqlite3.connect(top / "out/db").execute("create table a (b)")
sqlite3.connect(f"file:{top}/out/db?mode=rw", uri=True).execute("select * from a")
subprocess.run(["touch", "child"], cwd=top / "project")
os.chdir(top / "project/sub"); open("here", "w").close()
for refused in (lambda: open(top / "project/heavy/a", "w"), lambda: os.rename(top / "out", top / "away")):
    try: refused()
    except PermissionError as error: print("--isolation none" in str(error))
""",
    "node": """
import fs, { readFileSync, promises } from "node:fs";
import { promisify } from "node:util";
import assert from "node:assert";
const top = process.env.TOP, shown = (value) => (value ? "True" : "False");
assert(fs.open.name === "open" && fs.open.length === 4 && (await promisify(fs.exists)(`${top}/project/sub`)));
const names = await promises.readdir(`${top}/out`);
console.log(readFileSync(`${top}/alias/notes`, "utf8"), shown(fs.existsSync(`${top}/out/new`)), ...names);
fs.cpSync(`${top}/project/sub`, `${top}/project/made`, { recursive: true });
fs.rmSync(`${top}/gone`, { recursive: true });
await promisify(fs.rename)(`${top}/project/notes`, `${top}/out/new`);
await new Promise((done) => fs.createWriteStream(`${top}/project/child`).end(done));
process.chdir(`${top}/project/sub`); fs.writeFileSync("here", "");
const show = (error) => console.log(shown(error.message.includes("--isolation none")));
await promises.writeFile(`${top}/project/heavy/a`, "x").catch(show);
await promisify(fs.rename)(`${top}/out`, `${top}/away`).catch(show);
""",
}


@pytest.mark.parametrize(("language", "command"), LANGUAGES)
def test_absolute_paths_reach_their_twins(top, environ, twin, language, command):
    before = real_contents(top)
    assert run([*command, MOVES[language]], environ, twin / "project") == ["early False db other", "True", "True"]
    assert real_contents(top) == before
    assert (twin / "out/new").read_text() == "early" and not (twin / "gone").exists()
    assert all((twin / "project" / name).exists() for name in ("made/a", "child", "sub/here"))


def test_a_write_that_is_not_moved_is_refused(top, environ, twin):
    source = """
import io, os, posix, sqlite3
project = os.environ["TOP"] + "/project"
folder = posix.open(project, os.O_RDONLY)
for refused in (
    lambda: io.FileIO(project + "/notes", "w"),
    lambda: os.open("notes", os.O_WRONLY, dir_fd=folder),
    lambda: os.remove("notes", dir_fd=folder),
    lambda: os.mkdir("heavy/new"),
    lambda: sqlite3.connect("heavy/new.db"),
):
    try: refused()
    except PermissionError: print("refused")
os.makedirs("heavy", exist_ok=True)
"""
    assert run([*PYTHON, source], environ, twin / "project") == ["refused"] * 5


def test_editable_installs_import_the_copy(top, environ, twin):
    modules = ["listed/by_line.py", "mapped/__init__.py", "later/by_code.py"]
    write(top / "project", dict.fromkeys(modules, "WHICH = 'real'"))
    write(twin / "project", dict.fromkeys(modules, "WHICH = 'copy'"))
    finder = f"""
import importlib.util, pathlib, sys
MAPPING = {{"mapped": "{top}/project/mapped"}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""
    run([sys.executable, "-m", "venv", "--without-pip", top / "venv"], environ, top)
    [packages] = top.glob("venv/lib/*/site-packages")
    write(
        packages, {"a.pth": f"{top}/project/listed\nimport __editable___a_finder", "__editable___a_finder.py": finder}
    )
    source = f"""
import pathlib, sys; sys.path.append("{top}/project/later")
import by_line, mapped, by_code
for module in (by_line, mapped, by_code): print(module.WHICH, module.__file__.startswith("{twin}"))
print(pathlib.Path("{top}/project/sub").exists())
"""
    assert run([top / "venv/bin/python", "-c", source], environ, twin) == ["copy True"] * 3 + ["True"]
    assert not [name for name in real_contents(top) if name.startswith("project") and "__pycache__" in name]


@needs_node
def test_nodes_own_sqlite_is_seen_and_moved(top, environ, twin, writes):
    source = """
const sqlite = process.getBuiltinModule?.("node:sqlite") && (await import("node:sqlite"));
for (const name of sqlite ? ["out/db", "new.db"] : []) {
  new sqlite.DatabaseSync(`${process.env.TOP}/${name}`).exec("create table a (b)");
}
console.log(Boolean(sqlite));
"""
    has_sqlite = run([*NODE, source], environ, twin) == ["true"]
    assert (top / "out/db").read_text() == "late"
    assert ("new.db" in first_states(writes, top)) == bool((twin / "out/db").read_bytes()) == has_sqlite


@needs_node
def test_node_warns_about_sqlite_as_it_does_without_the_shim(top, environ, writes):
    def warnings(source, variables):
        return subprocess.run(["node", "-e", source], env=variables, capture_output=True, text=True).stderr.count(
            "SQLite"
        )

    source = "new (require('node:sqlite').DatabaseSync)(':memory:')"
    plain = {name: value for name, value in environ.items() if name != "NODE_OPTIONS"}
    assert (warnings(source, environ), warnings("", environ)) == (warnings(source, plain), 0)
