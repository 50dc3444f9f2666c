"""`hooks install`, `status` and `uninstall`, and the settings that they must leave alone."""

import json
import sys
from pathlib import Path

import pytest

import agentrewind
from support.hooked_agent import HookedAgent
from support.working_day import git, make_repository

OTHERS = {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}]}, "n": 1}
LAYOUTS = {
    "one line": json.dumps(OTHERS, separators=(",", ":")),
    "tabs": json.dumps(OTHERS, indent="\t", ensure_ascii=False) + "\n",
    "Windows": "\ufeff" + json.dumps(OTHERS, indent=4).replace("\n", "\r\n"),
    "by hand": '{\n  "permissions": {"allow": ["Bash(ls:*)", "a]}"]},\n\n  "ratio": 1.50\n}\n',
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_other_settings_stay_byte_for_byte(arw, home, text):
    real, link = home / "dotfiles.json", home / ".claude" / "settings.json"
    real.write_bytes(text.encode())
    real.chmod(0o640)
    link.parent.mkdir()
    link.symlink_to(real)
    assert arw.json("hooks install", "claude", "--user")["changed"]
    installed = real.read_bytes()
    assert "agentrewind_cli.hook claude before" in str(json.loads(installed)["hooks"]["PreToolUse"][-1])
    assert not agentrewind.install_hooks("claude", user=True).changed and real.read_bytes() == installed
    assert arw.json("hooks uninstall", "claude", "--user")["changed"]
    assert (real.read_bytes(), real.stat().st_mode & 0o777, link.is_symlink()) == (text.encode(), 0o640, True)
    assert not agentrewind.uninstall_hooks("claude", user=True).changed


def test_a_projects_file_is_ignored_by_git_and_goes_without_a_trace(arw):
    make_repository(arw.folder)
    status, rules = git(arw.folder, "status", "--short"), (arw.folder / ".git/info/exclude").read_text()
    assert "trust" in arw("hooks", "install", "codex").stdout
    assert git(arw.folder, "status", "--short") == status
    found = {(each["agent"], each["scope"]) for each in arw.json("hooks status")["hooks"] if each["installed"]}
    assert found == {("codex", "project")}
    arw("hooks", "uninstall", "codex")
    assert not (arw.folder / ".codex").exists() and (arw.folder / ".git/info/exclude").read_text() == rules


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_a_file_that_does_not_parse_is_refused(arw, text):
    (path := arw.folder / ".codex" / "hooks.json").parent.mkdir()
    path.write_text(text)
    for action in ("install", "uninstall"):
        assert "Repair it" in arw("hooks", action, "codex", status=2).stderr
    assert path.read_text() == text and "broken" in arw("hooks", "status").stdout


def test_what_else_is_refused(arw, home):
    make_repository(arw.folder)
    (arw.folder / ".codex").mkdir()
    (arw.folder / ".codex" / "hooks.json").write_text("{}")
    git(arw.folder, "add", ".codex")
    assert "--user" in arw("hooks", "install", "codex", status=2).stderr
    assert "claude, codex" in arw("hooks", "install", "vim", status=2).stderr
    with pytest.raises(agentrewind.RewindError, match="not a project"):
        agentrewind.install_hooks("claude", project=home)


def test_an_odd_path_works_and_a_removed_python_does_no_harm(arw, home, monkeypatch):
    (link := home / 'it\'s a "venv" $x').symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(link / Path(sys.executable).relative_to(sys.prefix)))
    (arw.folder / "json.py").write_text("raise SystemExit('The hook imported a file of the project.')")
    arw("hooks", "install", "claude")
    agent = HookedAgent(arw.folder)
    agent.environ = {"PYTHONPATH": "."}
    agent.prompt()
    link.unlink()
    step = agent.shell("python3 -c pass")
    assert f"Step {step} lacks a snapshot" in arw("rollback", agent.log, "--apply", "--yes", status=1).stderr
    status = agentrewind.hooks_status()
    assert "which is gone" in status.hooks[0].problem
    assert [(log.snapshots, [each.step for each in log.lacking]) for log in status.logs] == [(1, [step])]
