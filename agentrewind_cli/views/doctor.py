"""What `doctor` found."""

from collections.abc import Iterable

from msgspec.structs import replace

from agentrewind_cli.analysis.doctor.problems import SessionProblem
from agentrewind_cli.analysis.doctor.report import Checkup, StoreCheckup, Verdict
from agentrewind_cli.views.quantities import dollars, local_time, short_path, tokens
from agentrewind_cli.views.terminal import count_of, print_fields, print_styled

_ADVICE = {
    "format": "A damaged file can be restored from version control; otherwise record the session again.",
    "hash": "A file was changed or lost. Restore it from version control, or record the session again.",
    "unfinished": "An unfinished session replays as far as it goes. Record it again to complete it.",
    "secret": "Do not commit or send this. Record it again with --redact REGEX, and replace the secret if it leaked.",
}


def print_checkup(report: Checkup | StoreCheckup | Verdict) -> None:
    if isinstance(report, Checkup):
        _print_outline(report)
    if report.isolation:
        print_styled(f"Re-runs here get the isolation `{report.isolation.level}`: {report.isolation.reason}.")
    if isinstance(report, StoreCheckup) and not report.sessions:
        return
    _print_problems(report.problems)
    subject = report.id if not isinstance(report, StoreCheckup) else count_of(len(report.sessions), "session")
    if report.ok:
        print_styled(("ok", "bold green"), f": no problem in {subject}.")
    else:
        where = f"{sum(not each.ok for each in report.sessions)} of " if isinstance(report, StoreCheckup) else ""
        print_styled(("failed", "bold red"), f": {count_of(len(report.problems), 'problem')} in {where}{subject}.")


def _print_outline(report: Checkup) -> None:
    counts, redaction = report.counts, report.redaction
    calls = {"model call": counts.model_calls, "tool call": counts.tool_calls, "draw": counts.entropy_draws}
    rules = ", ".join(f"{rule} ({count})" for rule, count in redaction.by_pattern.items())
    forked = f" of {report.parent} at step {report.forked_at_step}" if report.parent else ""
    print_fields(
        {
            "Session:": short_path(report.path),
            "Title:": report.title,
            "Provider:": report.provider,
            "Created:": local_time(report.created_at),
            "Origin:": report.origin + forked,
            "Exit status:": report.exit_status,
            "Steps:": ", ".join(count_of(count, noun) for noun, count in (calls | {"error": counts.errors}).items()),
            "Tokens:": tokens(report.usage),
            "Cost:": dollars(report.usage),
            "Redacted:": (rules or "nothing") if redaction.enabled else "no",
            "Next:": "\n".join(report.next_commands),
        }
    )
    print()


def _print_problems(problems: Iterable[SessionProblem]) -> None:
    advice: dict[str, None] = {}
    for problem in problems:
        print_styled(str(replace(problem, file=short_path(problem.file))))
        advice[_ADVICE[problem.check]] = None
    for line in advice:
        print_styled((line, "dim"))
