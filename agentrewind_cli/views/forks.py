"""What is said before and after a fork."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.tuning import LIMIT, TEMPERATURE, carried_settings
from agentrewind_cli.installed import installed
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ModelCall
from agentrewind_cli.views import quantities
from agentrewind_cli.views.drift import print_drift, print_drift_report
from agentrewind_cli.views.runs import say_blocked
from agentrewind_cli.views.suggestions import suggested
from agentrewind_cli.views.terminal import count_of, one_line, plain, print_fields, say
from agentrewind_cli.views.workspace import say_where

if TYPE_CHECKING:
    from agentrewind_cli.explore.fork.forking import Forked, Forking
    from agentrewind_cli.explore.fork.report import ForkReport, Planned

DRY_RUN = "This was a dry run: nothing was run, sent or written."
TOOL_MISS = "--tool-miss live runs such a call; --tool-miss stub answers that the tool is unavailable."


def say_changes(forking: "Forking") -> None:
    """Tell the user of changes that the flags do not show: inherited overrides, and a translation of the calls."""
    *inherited, _ = forking.changes
    if inherited:
        steps = ", ".join(str(change.step) for change in inherited)
        say(f"{forking.session.id} is itself a fork: its overrides from step {steps} still hold, under any new ones.")
    destination, request = forking.destination, forking.request
    codec = request and installed().codec_for(request)
    if destination and destination.codec and request and codec and destination.translates(request, codec):
        kept = carried_settings(codec, destination.codec)
        *first, last = "Text", "tools", *kept
        lost = ", ".join([*(setting for setting in (LIMIT, TEMPERATURE) if setting not in kept), "images"])
        say(
            f"Calls are translated for {destination.route.name}. {', '.join(first)} and {last} are kept; "
            f"{lost}, files, reasoning and other parameters are not."
        )


def plan_fields(plan: "Planned") -> dict[str, object]:
    return {
        "parent": quantities.short_path(plan.parent),
        "step": f"{plan.at_step}{f' (site {plan.site})' if plan.site else ''}",
        "runs": shlex.join(plan.command) or "no program; the step's one call is sent",
        "provider": plan.provider,
        "address": plan.base_url,
        "key": plan.api_key_env and f"${plan.api_key_env}{'' if plan.provider_checked else ' (not checked)'}",
        "recorded model": plan.step_model,
        "tool miss": plan.tool_miss,
    }


def print_plan(plan: "ForkReport") -> None:
    given = plan.overrides
    changes = {
        "system prompt": given.system,
        "more system prompt": given.append_system,
        "replaced text": given.replace,
        "user message": given.say,
        f"model {given.model}": given.model,
        "reply": given.reply,
        "tool result": given.tool_result,
        f"failure {given.inject}": given.inject,
        "only here": given.only_here,
    }
    print_fields(plan_fields(plan) | {"changes": ", ".join(name for name, on in changes.items() if on) or "none"})
    say(DRY_RUN)


def next_commands(forked: "Forked", parent: str) -> list[str]:
    child, report, meta = forked.report.session_id, forked.report, forked.outcome.meta
    if child is None:
        return []
    commands = [suggested("inspect", child), suggested("diff", parent, child)]
    if report.command and report.ok:
        # The child stores its command, but the stored command of an untrusted session does not run without --trust.
        commands.append(suggested("replay", child, with_program=bool(meta and meta.foreign)))
    return commands


def say_forked(forked: "Forked", parent: str, *, with_answer: bool) -> None:
    report = forked.report
    say_where(report.workspace, has_failed=bool(report.drifts))
    say_blocked(report.blocked)
    if report.session_id is None or report.trace is None:
        if report.drifts:
            say_prefix_drift(report.drifts, parent, report.at_step)
        return
    calls = [row for row in forked.rows if isinstance(row.event, ModelCall) and row.event.provenance != "recorded"]
    if with_answer and not report.command and calls and (reply := calls[-1].reply):
        lines = [reply.text, *(f"{call.name}({jsonio.dumps(call.args).decode()})" for call in reply.tool_calls)]
        print(plain("\n".join(filter(None, lines))), flush=True)
    if failed := [row for row in calls if row.error and row.event.provenance == "live"]:
        say(f"The live call at step {failed[0].event.step} failed: {one_line(failed[0].error, 300)}")
    if report.drifts:
        print_drift(report.drifts[0])
        if report.drifts[0].kind in ("mismatch", "extra"):
            say(f"The fork stopped there. {TOOL_MISS}")
    live = count_of(report.trace.live_model_calls + report.trace.live_http_calls, "live call")
    recorded = count_of(sum(r.event.numbered and r.event.provenance == "recorded" for r in forked.rows), "step")
    say(
        f"Forked {parent} at step {report.at_step} as {report.session_id}: {recorded} from the recording, "
        f"{live}{spending(report.tokens_spent)}. Next: {report.next_commands[1]}"
    )


def say_prefix_drift(drifts: Sequence[Drift], parent: str, step: int | None) -> None:
    where = "" if step is None else f" up to step {step}, so nothing went live"
    say(f"The program no longer follows {parent}{where}.")
    print_drift_report(drifts, parent)


def spending(spend: Spend | None) -> str:
    if spend is None or not spend.tokens:
        return ""
    return f" ({', '.join(filter(None, [quantities.token_total(spend), quantities.dollars(spend)]))})"
