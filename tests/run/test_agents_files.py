"""A coding agent's re-run gets a private copy of the agent's own files, at every level of isolation."""

import json
import os

import pytest

from agentrewind_plugins.presets.claude_files import project_entry
from support.agents import toy_claude
from support.trees import picture
from support.workshop import put

LOGIN = {"accessToken": "still-works", "refreshToken": "works-only-once"}


@pytest.fixture
def elsewhere(cli, upstream, tmp_path_factory):
    cli.env["XDG_STATE_HOME"] = tmp_path_factory.mktemp("state")
    cli.claude = toy_claude(tmp_path_factory.mktemp("bin"))
    return tmp_path_factory.mktemp("elsewhere")


def replay_changes_nothing(cli, folders, *flags):
    before = [picture(folder, with_change_times=True) for folder in folders]
    replayed = cli("replay", "run", *flags, env={"EDIT_SETTINGS": "1"})
    assert [picture(folder, with_change_times=True) for folder in folders] == before
    return replayed


@pytest.mark.slow
def test_links_into_a_dotfiles_folder_memory_a_login_and_a_continued_log(cli, elsewhere, home, level):
    project = f"logs/{project_entry(str(cli.folder))}"
    put(elsewhere, {"claude/.credentials.json": json.dumps(LOGIN), "notes.md": "Be kind.", "state.json": "{}"})
    put(elsewhere, {f"{project}/old.jsonl": f"In {cli.folder}\n", f"{project}/memory/MEMORY.md": "Remember."})
    links = {home / ".claude": "claude", home / ".claude.json": "state.json"}
    for link, target in (links | {home / ".claude/CLAUDE.md": "notes.md", home / ".claude/projects": "logs"}).items():
        link.symlink_to(elsewhere / target)
    cli("record", "--id", "run", "--", cli.claude, "-p", "--continue")
    put(elsewhere, {f"{project}/later.jsonl": "Another conversation\n"})

    for flags in [], ["--isolation", "none"]:
        said = replay_changes_nothing(cli, [home, elsewhere], *flags).stderr
        assert "still-works" in said and "works-only-once" not in said and "history.jsonl" not in said


def test_a_folder_that_a_variable_names_and_an_agent_that_a_script_starts(cli, elsewhere, home, in_copy):
    put(elsewhere, {"CLAUDE.md": "Be kind.", "huge.bin": ""})
    cli.env["CLAUDE_CONFIG_DIR"] = elsewhere
    cli("record", "--id", "run", "--", "sh", "-c", f"{cli.claude} -p")
    (elsewhere / "projects" / project_entry(str(cli.folder)) / "memory" / "MEMORY.md").unlink()
    os.truncate(elsewhere / "huge.bin", 101 << 20)

    said = replay_changes_nothing(cli, [home, elsewhere]).stderr

    assert f"too large to copy, so it does not see them: {elsewhere}/huge.bin" in said


def test_a_continued_log_that_was_not_kept_is_refused(cli, elsewhere, home):
    put(home, {f".claude/projects/{project_entry(str(cli.folder))}/old.jsonl": "Earlier\n"})
    cli("record", "--id", "run", "--no-workspace", "--", cli.claude, "-p", "--continue")

    assert "old.jsonl, which has changed since the recording began" in cli("replay", "run", status=2).stderr


def test_a_long_folder_gets_the_name_that_claude_code_gives_it():
    assert project_entry("/a b/😀") == "-a-b---"
    assert project_entry("/" + "long/" * 50) == "-" + ("long-" * 40)[:199] + "-dlg7rj"


def test_a_continued_log_that_is_not_text_is_refused_in_a_copy(cli, elsewhere, home):
    put(home, {f".claude/projects/{project_entry(str(cli.folder))}/old.jsonl": f"\0{cli.folder}"})
    cli("record", "--id", "run", "--", cli.claude, "-p", "--continue")

    assert "names the real project" in cli("replay", "run", "--isolation", "copy", status=2).stderr
