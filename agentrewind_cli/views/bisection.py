"""The probes and the verdict of a bisection."""

from typing import TYPE_CHECKING

from agentrewind_cli.views import forks
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import count_of, one_line, print_styled, say

if TYPE_CHECKING:
    from agentrewind_cli.explore.bisect.bisecting import Bisection, Probe

_SHOWN = 3


def say_probe(probe: "Probe") -> None:
    judged = probe.runs - probe.no_evidence
    result = f"{'reaches' if probe.reached_goal else 'misses'} the goal" if judged else "no evidence"
    counts = {"reached it": probe.passes, "missed": judged - probe.passes, "gave no evidence": probe.no_evidence}
    so_far = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    say(f"Live from step {probe.step}: {result}{f' (so far {so_far})' if probe.runs > 1 else ''}.")


def next_commands(found: "Bisection", parent: str) -> list[str]:
    if found.step is None:
        return []
    return [suggested(name, parent, "--step", str(found.step)) for name in ("context", "fork")]


def print_verdict(found: "Bisection") -> None:
    headline, why = _verdict(found)
    print_styled((headline, "bold"), " ", why)
    print(f"{count_of(found.probes, 'probe')}, {count_of(found.rollouts, 'fork')}{forks.spending(found.tokens_spent)}.")
    if found.ok:
        print_styled(f"Next: {found.next_commands[0]}")
    if crashes := sum(probe.crashes for probe in found.history):
        say(f"The program crashed in {count_of(crashes, 'fork')}, which counts as missing the goal.")
    if no_evidence := sum(probe.no_evidence for probe in found.history):
        say(f"{count_of(no_evidence, 'fork')} gave no evidence:")
        for problem in found.problems[:_SHOWN]:
            say(f"  {one_line(problem, 300)}")
    if stopped := sum(probe.diverged for probe in found.history):
        say(f"{count_of(stopped, 'fork')} stopped at a call that was not recorded. {forks.TOOL_MISS}")
    if found.verdict == "unsure" and found.rollouts >= found.max_forks:
        say(f"The limit of {count_of(found.max_forks, 'fork')} was reached. --max-forks raises it.")


def _verdict(found: "Bisection") -> tuple[str, str]:
    confidence = f"confidence {_percent(found.confidence)}"
    if found.verdict == "not-reproduced":
        return "The failure does not reproduce.", "Replayed as it is, the recording meets the goal."
    if found.verdict == "always-fails":
        why = "Even going live from the first model call misses the goal, so look at the prompt, tools or goal."
        return f"The run always fails ({confidence}).", why
    if found.verdict == "unsure":
        likeliest = [f"step {each.step} ({_percent(each.probability)})" for each in found.candidates[:_SHOWN]]
        why = f"The likeliest: {', '.join(likeliest)}."
        if not any(probe.reached_goal for probe in found.history):
            why += " No fork reached the goal, so perhaps no fork can."
        return "Bisect is unsure where the run went wrong.", why
    site = f" (site {found.site})" if found.site else ""
    why = "Going live there can reach the goal; keeping its recorded answer does not."
    return f"Step {found.step}{site} is where the run went wrong, with {confidence}.", why


def _percent(probability: float) -> str:
    """It is rounded down, so that a value just below a threshold does not seem to reach it."""
    return f"{int(probability * 100)}%"
