"""Real package managers and real git, in a scratch copy. No re-run may change the project, its environment or HOME."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import support
from support.agents import NODE_PRELUDE
from support.installs import node_packages, python_with

pytestmark = pytest.mark.slow
both_levels = pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)
each_way_to_borrow = pytest.mark.parametrize("level", ["sandbox", "sandbox-old-user", "copy-user"], indirect=True)
# Where the environment lies matters most below the sandbox, where paths are moved.
each_environment = pytest.mark.parametrize(
    ("level", "venv"), [("sandbox", "outside"), ("copy", "my project/.venv"), ("copy", "outside")], indirect=True
)

CLIENT = Path(support.__file__).with_name("client.py").read_text()
NUMBERS = itertools.count()
PACKAGE = """
import os, pathlib
from . import client, word

def main():
    pathlib.Path(__file__).with_name("beside.txt").write_text(str(os.getpid()))
    print(client.ask("Hi"), word.WORD)
"""
SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
UV_BUILD = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'


class Place:
    """A home folder, and a project in it. Both have a space in their path."""

    def __init__(self, factory, *programs):
        self.top = factory.mktemp("place")
        self.home = self.top / "my home"
        self.project = self.home / "my project"
        write(self.home, {".gitconfig": "[user]\nname = A\nemail = a@example.com\n[protocol]\nallow = always\n"})
        for folder in (self.project, self.home / ".cache/agentrewind", self.home / ".local/state/agentrewind"):
            folder.mkdir(parents=True)
        self.programs = list(map(str, programs))
        self.env = {"HOME": str(self.home), "npm_config_update_notifier": "false", "UV_PYTHON_DOWNLOADS": "never"}

    def run(self, script, folder=None, **variables):
        path = os.pathsep.join([*self.programs, os.environ["PATH"]])
        environ = self.env | {"PATH": path, "PYTHON": os.path.realpath(sys.executable)} | variables
        subprocess.run(["sh", "-ec", script], cwd=folder or self.project, env=environ, check=True)

    def state(self):
        found = {}
        for folder, folders, files in os.walk(self.top):
            folders[:] = [name for name in folders if name not in (".rewind", "agentrewind")]
            for path in (Path(folder, name) for name in folders + files):
                status = path.lstat()
                content = hash(path.read_bytes()) if path.is_file() and not path.is_symlink() else None
                found[str(path.relative_to(self.top))] = status.st_mode, status.st_mtime_ns, content
        return found


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def python_project(name, rest, source=None):
    source = source or f"src/{name}"
    return {
        "pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\nscripts.{name} = "{name}:main"\n{rest}',
        f"{source}/__init__.py": PACKAGE,
        f"{source}/client.py": CLIENT,
        f"{source}/word.py": "WORD = 'first'",
    }


def wheel(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}/__init__.py", "")
        archive.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{name}-1.dist-info/RECORD", f"{name}/__init__.py,,\n")


@pytest.fixture
def reruns(cli, upstream, level, tmp_path_factory):
    """Records a command and replays it. With `edit`, it replays again, and then once more after editing that file."""

    def check(place, command, folder=None, *, edit=None, env=None, replay_in=None, when_replayed=None, may_grow=None):
        folder, id = folder or place.project, f"run{next(NUMBERS)}"
        path = os.pathsep.join([*place.programs, cli.env.get("PATH", os.environ["PATH"])])
        env = place.env | {"PATH": path, "XDG_CACHE_HOME": None, "TMPDIR": tmp_path_factory.mktemp("tmp")} | (env or {})
        cli("record", "--id", id, "--", *shlex.split(command), cwd=folder, env=env)
        assert upstream.requests
        if replay_in:
            shutil.copytree(next(place.top.rglob(f".rewind/{id}")), replay_in / ".rewind" / id)

        def replay():
            before, report = place.state(), cli.folder / "report.json"
            result = cli("replay", id, "--report", report, cwd=replay_in or folder, env=env | (when_replayed or {}))
            changed = {name for name, _ in place.state().items() ^ before.items()}
            added = {name for name in changed - before.keys() if may_grow and name.startswith(may_grow)}
            assert sorted(changed - added - {may_grow}) == [], result.stderr
            assert json.loads(report.read_text())["workspace"]["isolation"] == level
            return result.stdout

        upstream.requests.clear()
        output = replay()
        if edit:
            assert replay() == output
            edit.write_text(edit.read_text().partition("=")[0] + f"= 'edited-{id}'")
            assert f"edited-{id}" in replay()
        assert not upstream.requests
        return output

    return check


@pytest.fixture(scope="module")
def tools():
    return python_with("uv", "setuptools>=71").parent


@pytest.fixture(scope="module")
def pip_place(tmp_path_factory, tools):
    """Two environments, one in the project and one outside. Each has both kinds of editable install."""
    place = Place(tmp_path_factory)
    write(place.project, python_project("listed", SETUPTOOLS))
    mapped = f'{SETUPTOOLS}[tool.setuptools]\npackages = ["mapped"]\npackage-dir.mapped = "src/other"\n'
    write(place.project / "lib", python_project("mapped", mapped, "src/other"))
    write(place.project, {"sub/agent.py": "import mapped; mapped.main()", ".gitignore": ".venv\n"})
    wheel(place.project / "wheels", "extra")
    place.run(
        """git init -q
        for env in .venv ../outside; do
            "$PYTHON" -m venv --without-pip $env
            PYTHONPATH=$SITE "$UV" pip install -q --python $env/bin/python --offline --no-build-isolation -e . -e lib
            cp -Rp "$SITE/pip" $env/lib/python*/site-packages
        done""",
        SITE=str(next(tools.parent.glob("lib/python*/site-packages"))),
        UV=str(tools / "uv"),
    )
    assert list(place.project.glob(".venv/lib/*/site-packages/__editable___mapped*finder.py"))
    return place


@pytest.fixture
def venv(request, pip_place):
    return pip_place.home / request.param


@each_way_to_borrow
def test_a_python_of_the_project_imports_the_copy_from_a_subfolder(reruns, pip_place):
    project = pip_place.project
    reruns(pip_place, "../.venv/bin/python agent.py", project / "sub", edit=project / "lib/src/other/word.py")


@each_environment
def test_a_console_script_imports_the_copy(reruns, pip_place, venv):
    reruns(pip_place, shlex.quote(f"{venv}/bin/listed"), edit=pip_place.project / "src/listed/word.py")


@each_environment
def test_an_environment_is_active_or_is_activated(reruns, pip_place, venv, cli):
    active = {"VIRTUAL_ENV": venv, "PATH": f"{venv}/bin{os.pathsep}{cli.env.get('PATH', os.environ['PATH'])}"}
    assert "answer" in reruns(pip_place, "mapped", env=active)
    write(pip_place.project, {"start.sh": f'. "{venv}/bin/activate"\npython sub/agent.py\n'})
    assert "answer" in reruns(pip_place, "bash start.sh")


@pytest.mark.parametrize(
    ("level", "venv"),
    [
        ("sandbox", "my project/.venv"),
        ("sandbox-old-user", "outside"),
        ("copy-user", "my project/.venv"),
        ("copy", "outside"),
    ],
    indirect=True,
)
def test_pip_installs_into_a_private_environment(reruns, pip_place, venv):
    source = """
import listed, os, pathlib, subprocess, sys
pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", "-q", "--no-index", "--force-reinstall"]
subprocess.run([*pip, "wheels/extra-1-py3-none-any.whl"], check=True)
import extra
pathlib.Path(extra.__file__).parent.with_name("stamp.txt").write_text(str(os.getpid()))
listed.main()
"""
    write(pip_place.project, {"installs.py": source})
    reruns(pip_place, shlex.join([f"{venv}/bin/python", "installs.py"]))


@each_environment
def test_a_write_that_was_not_recorded_misses_the_environment_too(reruns, pip_place, venv):
    large = venv / "large.index"
    large.write_bytes(bytes(9 << 20))
    source = """
import contextlib, listed, os, sys
with contextlib.suppress(OSError):
    if "GO" in os.environ:
        open(os.path.join(sys.prefix, "large.index"), "a").write("more")
listed.main()
"""
    write(pip_place.project, {"late.py": source})
    reruns(pip_place, shlex.join([f"{venv}/bin/python", "late.py"]), when_replayed={"GO": "1"})
    large.unlink()


@pytest.fixture(scope="module")
def uv_place(tmp_path_factory, tools):
    """A workspace, a script and a clone. The index that they were installed from is gone."""
    place, index = Place(tmp_path_factory, tools), tmp_path_factory.mktemp("index")
    wheel(index / "extra", "extra")
    workspace = '[tool.uv]\nworkspace.members = ["member"]\nsources.member.workspace = true\n'
    write(place.project, python_project("app", f'dependencies = ["member", "extra"]\n{UV_BUILD}{workspace}'))
    write(place.project / "member", python_project("member", UV_BUILD))
    script = """# /// script
# dependencies = ["extra"]
# ///
import client, extra, os, pathlib, word
pathlib.Path(extra.__file__).write_text(f"# {os.getpid()}")
print(client.ask("Hi"), word.WORD)
"""
    write(place.project / "sub", {"script.py": script, "client.py": CLIENT, "word.py": "WORD = 'first'"})
    write(
        place.project / "sub",
        {
            "agent.py": "import extra, member; member.main()",
            "plain.py": "import client, extra; print(client.ask('Hi'))",
        },
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=index)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        place.env["UV_DEFAULT_INDEX"] = f"http://127.0.0.1:{server.server_port}"
        place.env["UV_PYTHON"] = f"{sys.version_info.major}.{sys.version_info.minor}"
        place.programs.append(os.path.dirname(os.path.realpath(sys.executable)))
        place.run("""uv sync -q; uv sync -q --script sub/script.py; uv run -q --no-project --with extra python -c ""
            git init -q; git add .; git commit -qm first
            for name in clone named linked; do git clone -q . ../$name; done
            (cd ../clone; uv sync -q)
            (cd ../named; UV_PROJECT_ENVIRONMENT=$HOME/envs/named uv sync -q)
            (cd ../linked; uv venv -q "$HOME/envs/linked"; ln -s "$HOME/envs/linked" .venv; uv sync -q)""")
        server.shutdown()
    return place


def test_uv_runs_a_workspace_member_from_a_subfolder(reruns, uv_place):
    reruns(uv_place, "uv run agent.py", uv_place.project / "sub", edit=uv_place.project / "member/src/member/word.py")


@each_way_to_borrow
def test_uv_runs_a_script_with_its_own_dependencies(reruns, uv_place):
    reruns(uv_place, "uv run script.py", uv_place.project / "sub", edit=uv_place.project / "sub/word.py")


@both_levels
def test_uv_runs_in_a_clone(reruns, uv_place):
    clone = uv_place.home / "clone"
    reruns(uv_place, "uv run app", replay_in=clone, edit=clone / "src/app/word.py")


@each_way_to_borrow
def test_uv_adds_a_dependency_for_one_run(reruns, uv_place):
    assert "answer" in reruns(uv_place, "uv run --no-project --with extra python sub/plain.py")


@pytest.mark.parametrize(
    ("level", "name"), [("sandbox", "named"), ("copy", "named"), ("copy", "linked")], indirect=["level"]
)
def test_uv_does_not_point_an_outside_environment_at_the_copy(reruns, uv_place, name, level):
    env = {"UV_PROJECT_ENVIRONMENT": uv_place.home / "envs/named"} if name == "named" else {}
    command = "sh -c 'uv sync && uv run app'" if level == "copy" else "uv run app"
    assert "answer" in reruns(uv_place, command, uv_place.home / name, env=env, may_grow="my home/.cache/uv/archive-v0")


@pytest.fixture(scope="module", params=["npm", "pnpm"])
def node_place(request, tmp_path_factory):
    place = Place(tmp_path_factory, node_packages("pnpm@9") / ".bin")
    place.manager = request.param
    tool = """
const fs = require("fs"), cache = `${__dirname}/../../node_modules/.cache/tool`;
fs.mkdirSync(cache, { recursive: true });
fs.writeFileSync(`${cache}/last`, String(process.pid));
ask("Hi").then((answer) => console.log(answer, require("words").WORD));
"""
    version = "workspace:*" if place.manager == "pnpm" else "*"
    manifests = {
        ".": {"workspaces": ["packages/*"], "scripts": {"agent": "tool"}, "dependencies": {"tool": version}},
        "packages/tool": {"name": "tool", "bin": "main.js", "dependencies": {"words": version}},
        "packages/words": {"name": "words"},
    }
    for folder, manifest in manifests.items():
        write(place.project / folder, {"package.json": json.dumps(manifest | {"version": "1.0.0"})})
    files = {
        "packages/tool/main.js": f"#!/usr/bin/env node\n{NODE_PRELUDE}{tool}",
        "packages/words/index.js": "exports.WORD = 'first'",
        "pnpm-workspace.yaml": "packages: ['packages/*']",
        ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
        "sub/notes.txt": "",
    }
    write(place.project, files)
    place.run(f"git init -q; {place.manager} install --silent")
    return place


@each_way_to_borrow
def test_a_script_of_a_node_workspace_runs_from_a_subfolder(reruns, node_place):
    project = node_place.project
    reruns(node_place, f"{node_place.manager} run agent", project / "sub", edit=project / "packages/words/index.js")


@both_levels
def test_a_local_node_package_is_executed(reruns, node_place):
    assert "answer" in reruns(node_place, "npx tool" if node_place.manager == "npm" else "pnpm exec tool")


@pytest.mark.parametrize("level", ["sandbox", "copy-user"], indirect=True)
@pytest.mark.parametrize(
    ("start", "repository"),
    [("my project", "."), ("linked", "."), ("my project", "part"), ("my project/part", "."), ("my project", "guest")],
)
def test_git_commits_and_collects_in_the_copy(reruns, tmp_path_factory, start, repository):
    place = Place(tmp_path_factory)
    source = """
import client, os, subprocess, sys
os.chdir(sys.argv[1])
git = lambda *words: subprocess.check_output(["git", *words], text=True)
open("notes", "a").write("more")
git("status"), git("add", "notes"), git("commit", *sys.argv[2:], "-m", "second")
git("gc", "--quiet", "--prune=now"), git("fsck")
print(client.ask("Hi"), git("log", "--format=%s"))
"""
    write(place.home / "origin", {"agent.py": source, "client.py": CLIENT, ".gitignore": "guest\n"})
    place.run("""(cd ../origin; git init -q; git add .; git commit -qm first; git gc -q)
        git clone -q ../origin .; git submodule add -q "$HOME/origin" part; git commit -qm part
        git worktree add -q ../linked; git -C ../origin worktree add -q "$PWD/guest" """)
    flags = ["--allow-empty"] if repository == "guest" else []  # Only the workspace's own repository is rewound.
    output = reruns(place, shlex.join([sys.executable, "agent.py", repository, *flags]), place.home / start)
    assert "second" in output
