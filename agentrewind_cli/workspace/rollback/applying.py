"""Changes a project's files: applies a rollback, reverts one, or recovers from one that was interrupted."""

from agentrewind_cli.errors import Say
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.project import Project
from agentrewind_cli.workspace.rollback.backup import Backup, backups, keep_backup
from agentrewind_cli.workspace.rollback.git_state import git_folder_of
from agentrewind_cli.workspace.rollback.plan import RollbackPlan
from agentrewind_cli.workspace.rollback.report import RollbackReport


def apply(report: RollbackReport, project: Project, session: Session) -> None:
    """Makes a backup, carries out the report's plan, and notes both in the report."""
    if report.plan.has_changes:
        backup = keep_backup(report.plan, project.root, session)
        backup.apply()
        report.backup = backup.folder
    report.applied = True


def revert(backup: Backup) -> RollbackReport:
    left = backup.revert()
    done = [each for each in backup.reversal() if left.keys().isdisjoint((each.path, git_folder_of(each.path)))]
    plan = RollbackPlan(done, left)
    plan.folders = {each.path: (each.after, each.before) for each in backup.manifest.folders}
    plan.named_folders = [path for path in backup.manifest.named_folders if git_folder_of(path) not in left]
    kept = backup.folder if left else None
    return RollbackReport(backup.manifest.session, backup.root, plan=plan, applied=True, backup=kept)


def interrupted(project: Project) -> list[Backup]:
    return [backup for backup in backups() if backup.root == project.root and backup.manifest.interrupted]


def recover(project: Project, say: Say) -> None:
    """Puts back the files of each interrupted rollback, newest first."""
    for backup in interrupted(project):
        for path, reason in backup.revert().items():
            say(f"Left {path} alone: {reason}.")
