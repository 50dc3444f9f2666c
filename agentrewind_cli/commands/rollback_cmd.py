import sys
from pathlib import Path

import click

from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, session_choice
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.progress import working
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.files import write_private
from agentrewind_cli.views.questions import agrees
from agentrewind_cli.views.rollback import as_markdown, as_text, document
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import count_of, print_json, say
from agentrewind_cli.workspace.hooks.hooked import with_hook_snapshots
from agentrewind_cli.workspace.project import Project, project_of
from agentrewind_cli.workspace.rollback import applying
from agentrewind_cli.workspace.rollback.backup import Backup, last_backup
from agentrewind_cli.workspace.rollback.plan import RollbackPlan
from agentrewind_cli.workspace.rollback.report import RollbackReport, preview, redacted_text


@click.command()
@session_choice
@click.option("--step", type=STEP, metavar="N", help="Undo step N and all that follow.  [default: 0]")
@click.option("--only-step", type=STEP, metavar="N", help="Undo step N alone.")
@click.option("--path", "globs", multiple=True, metavar="GLOB", help="Undo only matching files. Repeatable.")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="The project's folder. It replaces the folder in the log, and nothing outside it is changed.",
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Also save the preview as Markdown.")
@click.option("--apply", "applies", is_flag=True, help="Change the files, after making a backup.")
@click.option("--revert", is_flag=True, help="Put back what the project's last --apply changed.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
def command(
    which: SessionChoice,
    step: int | None,
    only_step: int | None,
    globs: tuple[str, ...],
    root: Path | None,
    out: Path | None,
    applies: bool,
    revert: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Preview or apply the undo of what an agent did to a project's files.

    The snapshots of a recording or of hooks are used. No command from the log is ever run. If a file has changed since,
    or cannot be restored, it is named and left unchanged. With --apply or --revert, the exit status is then 1.
    """
    if step is not None and only_step is not None:
        raise RewindError("--step and --only-step exclude each other.", "Give one of them.")
    if revert:
        if applies or globs or out or step is not None or only_step is not None:
            raise RewindError("--revert puts back a whole rollback.", "Give it only a session or --root DIR.")
        named = which.open() if which.selector or which.session_id or which.pick else None
        return _revert(last_backup(root, named), as_json)
    session = with_hook_snapshots(which.open(), until_today=True)
    project = _project(session, root, needed=applies)
    if project:
        click.get_current_context().call_on_close(project.contents.close)
    if project and applying.interrupted(project):
        say("An earlier rollback of this project was interrupted. --revert or --apply puts its files back.")
        if applies:
            if not yes and not agrees("Put them back now, before planning this one?"):
                raise RewindError("Nothing was changed.", "Run `agentrewind rollback --revert` first.")
            applying.recover(project, say)
    with working("Planning the rollback"):
        report = preview(session, project, only_step or step or 0, only_step, globs)
    if globs and project and not (report.plan.has_changes or report.plan.left):
        say(f"No file that is left to undo matches {' or '.join(globs)}.")
    for note in report.notes:
        say(note)
    if out:
        _save(out, report, session)
    if not as_json:
        print(as_text(report), flush=True)
    elif applies and not yes:
        print(as_text(report), file=sys.stderr)
    status = _apply(report, project, session, yes) if applies and project else _advise(report)
    if as_json:
        print_json(document(report))
    return status


def _project(session: Session, root: Path | None, *, needed: bool) -> Project | None:
    if session.meta.workspace and session.meta.workspace.in_copy:
        return None
    try:
        return project_of(session, root, to_change=needed)
    except RewindError as error:
        if needed:
            raise
        say(f"{error.message} Add --root DIR to see what would happen to each file.")
        return None


def _save(out: Path, report: RollbackReport, session: Session) -> None:
    if out.resolve().is_relative_to(session.path.resolve()):
        raise RewindError(f"{out} is the session itself.", "Give --out another file.")
    try:
        write_private(out, redacted_text(report, session, as_markdown).encode())
    except OSError as error:
        raise RewindError(f"Cannot write {out}: {error.strerror}.", "Give --out another file.") from None
    say(f"Saved the preview as {out}.")


def _advise(report: RollbackReport) -> int:
    if report.plan.has_changes:
        say(f"This is a preview. Add --apply to change {_amount(report.plan)}.")
    elif report.root:
        say("There is no file to change.")
    return 0


def _apply(report: RollbackReport, project: Project, session: Session, yes: bool) -> int:
    plan = report.plan
    if plan.has_changes and not yes and not agrees(f"Change {_amount(plan)} in {project.root}?"):
        say("Nothing was changed.")
        return EXIT_CHECK_FAILED
    applying.apply(report, project, session)
    done = f"Changed {_amount(plan)}" + (f" and left {len(plan.left)} alone." if plan.left else ".")
    say(f"{done} `{suggested('rollback', '--revert')}` puts them back." if plan.has_changes else done)
    return EXIT_CHECK_FAILED if plan.left else 0


def _revert(backup: Backup, as_json: bool) -> int:
    report = applying.revert(backup)
    left = report.plan.left
    if as_json:
        print_json(document(report))
    else:
        print(as_text(report), flush=True)
    kept = f" The backup stays in {backup.folder}; delete it to reach an older one." if left else ""
    say(f"Put {_amount(report.plan)} back.{kept}")
    return EXIT_CHECK_FAILED if left else 0


def _amount(plan: RollbackPlan) -> str:
    folders = f" and {count_of(len(plan.named_folders), 'folder')}" if plan.named_folders else ""
    return count_of(len(plan.changes), "file") + folders
