"""An undo as JSON, as text for a terminal, and as Markdown."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from agentrewind_cli.analysis.effects.steps import EffectStep
from agentrewind_cli.views.markdown import block, code, on_one_line, prose
from agentrewind_cli.views.terminal import count_of, one_line, plain
from agentrewind_cli.workspace.rollback.git_state import git_folder_of
from agentrewind_cli.workspace.rollback.plan import PlannedChange, RollbackPlan
from agentrewind_cli.workspace.rollback.report import RollbackReport

_COMMAND_WIDTH = 160
_PARTLY_KNOWN = "only the files that the log or git knows are undone"
_Action = Literal["restore", "remove"]


class HintedStep(Struct):
    step: int
    tool: str
    command: str | None
    rollback: str


class UndoneFile(Struct, rename="camel"):
    path: str
    action: _Action
    origin: str | None = field(name="from")
    possibly_older: bool


class UndoneFolder(Struct):
    path: str
    action: _Action


class LeftAlone(Struct):
    path: str
    reason: str


class UnknownScript(Struct):
    step: int
    command: str | None


class Rollback(Struct, rename="camel"):
    session: str
    root: str | None
    applied: bool
    backup: str | None
    steps: list[HintedStep]
    files: list[UndoneFile]
    left_alone: list[LeftAlone]
    partly_known: list[str]
    unknown_scripts: list[UnknownScript]
    from_snapshots: bool
    folders: list[UndoneFolder]
    not_covered: list[str]
    notes: list[str]


def document(report: RollbackReport) -> Rollback:
    plan = report.plan
    return Rollback(
        session=report.session,
        root=str(report.root) if report.root else None,
        applied=report.applied,
        backup=str(report.backup) if report.backup else None,
        steps=[HintedStep(step.number, step.tool, step.command, step.hint.text) for step in report.steps if step.hint],
        files=[UndoneFile(each.path, _action(each), each.origin or None, each.possibly_older) for each in plan.changes],
        left_alone=[LeftAlone(path, reason) for path, reason in plan.left.items()],
        partly_known=plan.partly_known,
        unknown_scripts=[UnknownScript(step.number, step.command) for step in report.unknown_scripts],
        from_snapshots=report.from_snapshots,
        folders=_folders(plan),
        not_covered=plan.not_covered,
        notes=report.notes,
    )


def as_text(report: RollbackReport) -> str:
    lines = [_title(report)]
    if hints := [(step, step.hint) for step in report.steps if step.hint]:
        lines += ["", "Steps, newest first"]
        for step, hint in hints:
            lines += [f"{step.number:>6}  {_summary(step)}", f"{'':8}{on_one_line(hint.text)}"]
    for heading, rows in _sections(report):
        lines += ["", heading, *(f"  {lead}{on_one_line(name)}{on_one_line(rest)}" for lead, name, rest in rows)]
    return plain("\n".join(lines))


def as_markdown(report: RollbackReport) -> str:
    lines = [f"# {prose(_title(report))}"]
    for step in report.steps:
        if step.hint:
            lines += ["", f"## Step {step.number}: {prose(step.tool)}"]
            lines += ["", *block(step.command, "sh")] if step.command else []
            lines += ["", *block(step.hint.text, "text")]
    for heading, rows in _sections(report):
        lines += ["", f"## {heading}", ""]
        lines += [f"- {' '.join([*lead.split(), code(name)])}{prose(rest)}" for lead, name, rest in rows]
    return plain("\n".join(lines)) + "\n"


def _title(report: RollbackReport) -> str:
    return one_line(f"Rollback of {report.session}" + (f" in {report.root}" if report.root else ""))


def _sections(report: RollbackReport) -> Iterator[tuple[str, list[tuple[str, str, str]]]]:
    """Each heading, with rows of a lead, a name or command, and a remark."""
    plan = report.plan
    files = [change for change in plan.changes if not git_folder_of(change.path)]
    in_git = Counter(git_folder_of(change.path) for change in plan.changes)
    sections = {
        "Scripts whose effects are unknown, and are not undone": [
            (f"{step.number:>4}  ", _summary(step), "") for step in report.unknown_scripts
        ],
        "Files": [(f"{_action(change):<9}", change.path, _origin(change)) for change in files],
        "Folders": [(f"{each.action:<9}", each.path, "") for each in _folders(plan) if not git_folder_of(each.path)],
        "Git's own state, such as HEAD, branches and the index": [
            (f"{'restore':<9}", folder, f": {count_of(count, 'file')}") for folder, count in in_git.items() if folder
        ],
        "Not in the snapshots, so changes there are not undone": [("", path, "") for path in plan.not_covered],
        "Partly known": [("", folder, f": {_PARTLY_KNOWN}") for folder in plan.partly_known],
        "Left alone": [("", path, f": {reason}") for path, reason in plan.left.items()],
    }
    return ((heading, rows) for heading, rows in sections.items() if rows)


def _folders(plan: RollbackPlan) -> list[UndoneFolder]:
    return [UndoneFolder(path, "restore" if plan.folders[path][1] else "remove") for path in plan.named_folders]


def _action(change: PlannedChange) -> _Action:
    return "remove" if change.wanted is None else "restore"


def _origin(change: PlannedChange) -> str:
    older = " (possibly older)" if change.possibly_older else ""
    return f" from {change.origin}{older}" if change.origin else ""


def _summary(step: EffectStep) -> str:
    return one_line(step.command or step.tool, _COMMAND_WIDTH)
