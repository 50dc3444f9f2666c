"""What a library keeps outside the project is as the recording found it, also later and on another machine."""

import os

import pytest

from support.agents import record
from support.trees import picture
from support.workshop import commit, git, put

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("level", ["sandbox", "copy"], indirect=True)]

NATIVE_MEMORY = """
    import subprocess
    folder = os.path.expanduser("~/.local/share/notes")
    os.makedirs(folder, exist_ok=True)
    shell = lambda script: subprocess.check_output(script, shell=True, cwd=folder, text=True)
    answer = ask(shell("cat index rows/*"))
    shell(f"echo {answer} >> index; echo {answer} > 'rows/{answer}'")
"""
COUNTER = """
    import pathlib, tempfile
    file = pathlib.Path({folder}, "counter", "count")
    file.parent.mkdir(parents=True, exist_ok=True)
    answer = ask(file.read_text() if file.exists() else "new")
    file.write_text(answer)
"""


@pytest.fixture
def clone(cli, tmp_path_factory):
    """Commits the project, and returns the options for a run in a clone with an empty home folder."""

    def make(**folders):
        top = tmp_path_factory.mktemp("elsewhere")
        commit(cli.folder)
        git(top, "clone", cli.folder, "clone")
        env = {name: top / folder for name, folder in ({"HOME": "home"} | folders).items()}
        for folder in env.values():
            folder.mkdir()
        return {"cwd": top / "clone", "env": env | {"XDG_STATE_HOME": top / "state"}}

    return make


def test_a_folder_that_native_code_and_later_runs_changed_is_put_back(cli, upstream, level, home):
    folder = home / ".local/share/notes"
    put(folder, {"index": "first\n", "rows/first": "first\n"})
    record(cli, NATIVE_MEMORY)
    record(cli, NATIVE_MEMORY, id="later")
    before = picture(folder, with_change_times=True)

    cli("verify")
    cli("fork", "run", "--step", 0, "--id", "child")
    cli("gc")
    cli("verify", "run", "later", "child")

    assert upstream.bodies[2]["messages"][0]["content"] == "first\nfirst\n"
    assert picture(folder, with_change_times=True) == before


def test_a_file_in_that_folder_that_the_run_only_read_is_todays(cli, upstream, level, home):
    put(home, {".tool/token": "old"})
    source = """
        os.makedirs(folder := os.path.expanduser("~/.tool"), exist_ok=True)
        ask("Hi")
        print(open(folder + "/token").read())
    """
    record(cli, source)
    put(home, {".tool/token": "renewed"})

    assert cli("fork", "run", "--step", 0).stdout == "renewed\n"


def test_what_a_wrapped_tools_command_put_into_that_folder_stays(cli, upstream, level, home):
    (home / ".tool").mkdir()
    source = """
        import agentrewind
        os.makedirs(folder := os.path.expanduser("~/.tool"), exist_ok=True)
        agentrewind.tool(lambda: os.system("mkdir ~/.tool/pages; echo fetched > ~/.tool/pages/1"), name="fetch")()
        ask(open(folder + "/pages/1").read())
    """
    record(cli, source)

    assert cli.json("replay", "run")["ok"]


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("HOME", "pathlib.Path.home()"),
        ("TMPDIR", "tempfile.gettempdir()"),
        ("XDG_DATA_HOME", "os.environ.get('XDG_DATA_HOME', pathlib.Path.home() / '.local/share')"),
    ],
)
def test_state_follows_its_variable_on_another_machine(cli, upstream, level, clone, tmp_path_factory, variable, folder):
    record(cli, COUNTER.format(folder=folder), env={"TMPDIR": tmp_path_factory.mktemp("tmp")})
    there = clone(**{variable: "moved"})
    moved = there["env"][variable]

    cli("replay", "run", **there)
    assert os.listdir(moved) == []

    put(moved, {"counter/count": "a colleague's"})
    cli("replay", "run", **there)
    assert (moved / "counter/count").read_text() == "a colleague's"


def test_a_folder_that_is_named_after_the_project_follows_a_clones_name(cli, upstream, level, clone):
    record(cli, COUNTER.format(folder="pathlib.Path.home() / '.local/share' / pathlib.Path.cwd().name"))
    there = clone()
    folder = there["env"]["HOME"] / ".local/share/clone"
    put(folder, {"counter/count": "a colleague's"})

    cli("replay", "run", **there)

    assert (folder / "counter/count").read_text() == "a colleague's"


def test_a_shared_folder_that_the_recording_made_is_not_hidden(cli, upstream, level, home):
    source = "\n    print(os.path.exists(os.path.expanduser('~/.config/other')))"
    record(cli, COUNTER.format(folder="pathlib.Path.home() / '.config'") + source)
    put(home, {".config/other": ""})

    assert cli("fork", "run", "--step", 0).stdout == "True\n"


def test_the_home_folder_in_a_prompt_follows_the_user(cli, upstream, level, home, clone):
    upstream.answer = lambda request: request.body.json()["messages"][0]["content"]
    source = """
        os.makedirs(folder := os.path.expanduser("~/.tool"))
        print(folder, os.path.isdir(ask(folder)))
    """
    record(cli, source)
    cli("fork", "run", "--step", 0, "--id", "child")
    there = clone()

    cli("verify", "run", "child", **there)
    assert cli("replay", "run", **there).stdout.endswith(f"{there['env']['HOME']}/.tool True\n")


def test_a_clone_names_the_warm_cache_that_it_lacks_only_if_it_drifts(cli, upstream, level, home, clone):
    put(home, {"counter/count": "warm"})
    record(cli, COUNTER.format(folder="pathlib.Path.home()"), id="needs")
    record(cli, COUNTER.format(folder="pathlib.Path.home()").replace("file.exists()", "False"), id="overwrites")
    there = clone()

    assert "Not as in the recording: ~/counter/count" in cli("replay", "needs", status=3, **there).stderr
    assert "Not as in" not in cli("replay", "overwrites", **there).stderr
