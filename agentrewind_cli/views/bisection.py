"""The probes and the verdict of a bisection."""

from typing import TYPE_CHECKING

from agentrewind_cli.views import forks
from agentrewind_cli.views.terminal import count_of, print_styled, say

if TYPE_CHECKING:
    from agentrewind_cli.explore.bisect import Bisection, Probe


def say_probe(probe: "Probe") -> None:
    votes = f" ({probe.passes} of {probe.runs} runs reached it)" * (probe.runs > 1)
    say(f"Live from step {probe.step}: {'reaches' if probe.reached_goal else 'misses'} the goal{votes}.")


def next_commands(found: "Bisection", parent: str, store: str | None) -> list[str]:
    if found.step is None:
        return []
    step = ["--step", str(found.step)]
    return forks.commands_in(store, [["context", parent, *step], ["fork", parent, *step]])


def print_verdict(found: "Bisection") -> None:
    if found.verdict == "step":
        site = f" (site {found.site})" if found.site else ""
        headline = f"Step {found.step}{site} is where the run went wrong."
        why = "Going live there reaches the goal; keeping its recorded answer does not."
    elif found.verdict == "always-fails":
        headline = "The run always fails."
        why = "Even going live from the first model call misses the goal, so look at the prompt, tools or goal."
    else:
        headline, why = "The failure does not reproduce.", "Replayed as it is, the recording meets the goal."
    print_styled((headline, "bold"), " ", why)
    print(f"{count_of(found.probes, 'probe')}, {count_of(found.rollouts, 'fork')}{forks.spending(found.tokens_spent)}.")
    if found.next_commands:
        print_styled(f"Next: {found.next_commands[0]}")
    if found.noisy:
        say("Runs from one step disagreed, so the verdict may be wrong. More --repeats make that less likely.")
    if stopped := sum(probe.diverged for probe in found.history):
        say(f"{count_of(stopped, 'fork')} stopped at a wrapped tool call that was not recorded. {forks.TOOL_MISS}")
