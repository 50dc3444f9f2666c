"""`hooks install` and `hooks uninstall`."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Literal

from agentrewind_cli.engine.coding_agents import CodingAgent
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.structs import JsonStruct
from agentrewind_cli.store.command_paths import repository_of
from agentrewind_cli.workspace.git import ignored_paths, run_git, tracked_paths
from agentrewind_cli.workspace.hooks.logs import agent_named, agents
from agentrewind_cli.workspace.hooks.settings import PYTHON_FLAGS, HookSettings
from agentrewind_cli.workspace.roots import usual_roots

Scope = Literal["project", "user"]
_COMMENT = b"# The hooks of agentrewind\n"


class HooksChange(JsonStruct, kw_only=True):
    """`changed` is false if the file was already as asked. `notes` says what is left for the user to do."""

    agent: str
    scope: Scope
    file: str
    changed: bool
    notes: list[str] = []


def install_hooks(name: str, folder: Path, *, for_user: bool) -> HooksChange:
    agent, path = _chosen(name, folder, for_user=for_user)
    settings = HookSettings(agent, path)
    if not _can_run_hook():
        problem = f"{sys.executable} cannot import agentrewind without your variables, so a hook could not either."
        raise RewindError(problem, "Install it with pipx, uv or pip.")
    if not for_user:
        _have_git_ignore(path, folder)
    if changed := settings.add_hooks():
        settings.save()
    notes = [agent.after_install] if agent.after_install else []
    if settings.are_hooks_off:
        notes.append(f"No hook runs while {path} has `disableAllHooks`.")
    return HooksChange(agent=name, scope=_scope(for_user), file=str(path), changed=changed, notes=notes)


def uninstall_hooks(name: str, folder: Path, *, for_user: bool) -> HooksChange:
    agent, path = _chosen(name, folder, for_user=for_user)
    settings = HookSettings(agent, path)
    changed = settings.remove_hooks()
    if changed and settings.is_empty and not for_user and not path.is_symlink():
        path.unlink()
        if Path(agent.project_settings).parent.name:
            with contextlib.suppress(OSError):
                path.parent.rmdir()
        _stop_ignoring(path, folder)
    elif changed:
        settings.save()
    notes = []
    with contextlib.suppress(RewindError, OSError):
        if HookSettings(*_chosen(name, folder, for_user=not for_user)).commands():
            flag = "without" if for_user else "with"
            notes.append(f"The hooks for the {_scope(not for_user)} stay. To remove them, run this {flag} --user.")
    return HooksChange(agent=name, scope=_scope(for_user), file=str(path), changed=changed, notes=notes)


def settings_files(agent: CodingAgent, folder: Path) -> dict[Scope, Path]:
    """The home folder is no project."""
    candidates = usual_roots(folder)
    files: dict[Scope, Path] = {"project": candidates[0] / agent.project_settings} if candidates else {}
    files["user"] = agent.user_settings(os.environ).absolute()
    return files


def has_hooks(name: str, folder: Path) -> bool:
    with contextlib.suppress(RewindError, OSError):
        if agent := agent_named(name):
            return any(HookSettings(agent, path).commands() for path in settings_files(agent, folder).values())
    return False


def _can_run_hook() -> bool:
    try:
        command = [sys.executable, *PYTHON_FLAGS, "-c", "import agentrewind_cli.workspace.hooks.marking"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def _scope(for_user: bool) -> Scope:
    return "user" if for_user else "project"


def _chosen(name: str, folder: Path, *, for_user: bool) -> tuple[CodingAgent, Path]:
    if (agent := agent_named(name)) is None:
        raise RewindError(f"There are no hooks for {name!r}.", f"Choose one of {', '.join(agents())}.")
    if (path := settings_files(agent, folder).get(_scope(for_user))) is None:
        raise RewindError(f"{folder} is not a project.", "Run this in a project's folder, or pass --user.")
    return agent, path


def _have_git_ignore(path: Path, folder: Path) -> None:
    """The command has a path of this machine, so it must not reach a commit."""
    real, repository = os.path.realpath(path), repository_of(folder.resolve())
    if repository is None or not Path(real).is_relative_to(repository):
        return
    if tracked_paths(str(repository), [real]):
        raise RewindError(f"Git tracks {path}, so your hooks would reach other people.", "Pass --user.")
    if not ignored_paths(str(repository), [real]) and (rules := _rules_file(repository)):
        old = rules.read_bytes() if rules.exists() else b""
        rules.parent.mkdir(exist_ok=True)
        rules.write_bytes(old + (b"\n" if old[-1:] not in (b"", b"\n") else b"") + _rule(real, repository))
        if not ignored_paths(str(repository), [real]):
            rules.write_bytes(old)
            raise RewindError(f"A `.gitignore` says that git must not ignore {path}.", "Change it, or pass --user.")


def _stop_ignoring(path: Path, folder: Path) -> None:
    """All worktrees of a repository share the rule, and another one may still have hooks."""
    repository = repository_of(folder.resolve())
    rules = repository and _rules_file(repository)
    real = os.path.realpath(path)
    if not (repository and rules and rules.exists() and Path(real).is_relative_to(repository)):
        return
    if not (rules.parents[1] / "worktrees").exists():
        rules.write_bytes(rules.read_bytes().replace(_rule(real, repository), b""))


def _rules_file(repository: Path) -> Path | None:
    named = run_git(repository, "rev-parse", "--git-path", "info/exclude")
    return repository / os.fsdecode(named).removesuffix("\n") if named else None


def _rule(real: str, repository: Path) -> bytes:
    pattern = re.sub(r"[*?\[\\]", r"\\\g<0>", Path(real).relative_to(repository).as_posix())
    return _COMMENT + os.fsencode(f"/{pattern}\n")
