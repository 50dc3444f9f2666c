"""The runs and the verdict of `bisect --check`."""

from typing import TYPE_CHECKING

from agentrewind_cli.views.files import in_words, say_missing
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import count_of, print_styled, say

if TYPE_CHECKING:
    from agentrewind_cli.explore.bisect.by_check import CheckBisection, CheckRun

_LINES_SHOWN = 12


def say_run(run: "CheckRun") -> None:
    moments = {"start": "At the start", "setup": "Before the first step", "step": f"After step {run.step}"}
    result = "passes" if run.passed else f"fails with {run.exit_status}"
    say(f"{moments.get(run.moment, 'At the end')}: {'runs out of time' if run.timed_out else result}.")


def next_commands(found: "CheckBisection", name: str) -> list[str]:
    if found.step is None:
        return []
    step = str(found.step)
    return [suggested("changes", name, "--from", step, "--to", step), suggested("fork", name, "--step", step)]


def print_verdict(found: "CheckBisection") -> None:
    headline, why = _verdict(found)
    print_styled((headline, "bold"), " ", why)
    if found.files:
        print_styled(f"{'They' if found.verdict == 'between-steps' else 'It'} {in_words(found.files)}.")
    for line in found.output.splitlines()[-_LINES_SHOWN:]:
        print_styled((f"  {line}", "dim"))
    place = "a sandbox" if found.isolation == "sandbox" else "a copy of the project"
    print(f"The check ran {count_of(len(found.runs), 'time')} in {place}.")
    if found.verdict == "always-fails":
        print("It had dummy keys, and reached only the hosts that --allow-host names.")
    if found.next_commands:
        print_styled(f"Next: {found.next_commands[0]}")
    say_missing(found.notes)


def _verdict(found: "CheckBisection") -> tuple[str, str]:
    if found.verdict == "not-reproduced":
        return "The check does not fail at the end.", "It passes in the files that the run left, so no step broke it."
    if found.verdict == "always-fails":
        return "The check already fails at the start.", "It passes after no step, so no step broke it."
    if found.verdict == "before-first-step":
        return "The check broke before the first step.", "The program changed the files as it started."
    if found.verdict == "between-steps":
        return f"No step broke the check. It broke after step {found.since}.", "Somebody else changed the files then."
    why = "It passes in the files that this step found, and fails in those that it left."
    if found.failed_at_start:
        why += " It failed at the start too, and passed in between."
    if found.verdict == "unsure" and found.since == found.step:
        return f"Step {found.step} or somebody else broke the check.", "No snapshot tells their changes apart."
    if found.verdict == "unsure":
        return f"One of steps {found.since} to {found.step} broke the check.", "No snapshot was taken between them."
    return f"Step {found.step} broke the check.", why
