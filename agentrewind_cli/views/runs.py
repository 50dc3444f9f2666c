"""What is said on stderr when a recording or a replay ends."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agentrewind_cli.run.outcome import BlockedAddress, RunOutcome
from agentrewind_cli.session.events import KIND_NAMES
from agentrewind_cli.session.meta import Adoption, adoptions_of
from agentrewind_cli.views.drift import print_drift, print_drift_report
from agentrewind_cli.views.suggestions import PROGRAM, suggested
from agentrewind_cli.views.terminal import count_of, say, some_of
from agentrewind_cli.views.workspace import say_where

if TYPE_CHECKING:
    from agentrewind_cli.explore.verify.check import VerifyResult

_HOSTS_NAMED = 5
_NOTHING_CAPTURED = """\
WARNING: no calls were captured, so {id} has nothing to replay.
  {cause}
  A base URL in the code, or in a settings file such as .claude/settings.json, overrides the environment. Make the
  program read a variable such as OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or record it with --intercept HOST."""


def say_recorded(outcome: RunOutcome) -> None:
    if outcome.kept:
        return say(not_replaced(outcome))
    if outcome.written is None or outcome.meta is None:
        return
    name = outcome.written.name
    if outcome.failure:
        say(f"The recording {name} is incomplete. {outcome.failure}")
    elif not outcome.counts and (outcome.bypassed or outcome.turned_away):
        say(f"WARNING: no calls were captured, so {name} has nothing to replay.")
    elif not outcome.counts:
        cause = "If the program did call a model, it bypassed the gateway."
        if outcome.tunnelled:
            cause += f" It connected to {', '.join(list(outcome.tunnelled)[:_HOSTS_NAMED])}."
        elif outcome.child_exit:
            cause = f"The program exited with {outcome.child_exit}, perhaps before its first call. Otherwise:"
        elif files := _older_files_outside(outcome.written):
            cause = f"It used {some_of(files)}. If a cache there gave the answers, empty it. Otherwise:"
        say(_NOTHING_CAPTURED.format(id=name, cause=cause))
    else:
        facts = [count_of(number, KIND_NAMES[kind].noun) for kind, number in outcome.counts.items()]
        if secrets := outcome.meta.redaction.secrets:
            facts.append(f"{count_of(secrets, 'secret')} redacted")
        how = suggested("replay", name, *(() if outcome.meta.command else PROGRAM))
        say(f"Recorded {name}: {', '.join(facts)}. Replay it with: {how}")
    say_bypassed(outcome)


def _older_files_outside(session: Path) -> list[str]:
    """The files outside the project that were there before the run, and that it opened for writing."""
    from agentrewind_cli.store.journal import read_journal

    own = (entry for entry in read_journal(session) if not entry.inherited)
    return [each.path for entry in own for each in entry.outside if each.before and not each.after]


def not_replaced(outcome: RunOutcome) -> str:
    assert outcome.kept
    problem = f"{outcome.kept.name} was not replaced, because {outcome.not_replaced.rstrip('.')}."
    if outcome.written is None:
        return f"{problem} To replace it anyway, remove {outcome.kept} first."
    return f"{problem} The new run is in {outcome.written}; to keep it, rename that folder."


def how_to_adopt(adoptions: Iterable[Adoption]) -> list[str]:
    return [
        f"The case passes once the program sends this {each.what} at step {each.step}: {each.new}" for each in adoptions
    ]


def forgiven(counts: Mapping[str, int]) -> str:
    """A regular expression that ends with a comment, `(?#NAME)`, is shown by that name."""
    named: dict[str, int] = {}
    for rule, count in counts.items():
        name = rule.rpartition("(?#")[2].removesuffix(")") if "(?#" in rule else rule
        named[name] = named.get(name, 0) + count
    return f" Forgiven: {', '.join(f'{name} ({count})' for name, count in named.items())}." if named else ""


def say_bypassed(outcome: RunOutcome) -> None:
    if outcome.bypassed:
        reached = ", ".join(f"{host} ({count_of(number, 'connection')})" for host, number in outcome.bypassed.items())
        how = suggested("record", *shlex.split(outcome.intercept_flags), *PROGRAM)
        say(f"WARNING: calls to {reached} bypassed the gateway and are not recorded. To capture them: {how}")


def refusals(blocked: Sequence[BlockedAddress]) -> list[str]:
    """Returns a line on what the guard refused, if it refused anything."""
    attempts = ", ".join(f"{each.address} ({each.attempts})" for each in blocked)
    flags = shlex.join(word for each in blocked[:_HOSTS_NAMED] for word in ("--allow-host", each.address))
    return [f"The guard refused connections to {attempts}. To permit that, pass {flags}"] if blocked else []


def say_blocked(blocked: Sequence[BlockedAddress]) -> None:
    for line in refusals(blocked):
        say(line)


def say_replayed(outcome: RunOutcome, selector: str, *, in_full: bool = False) -> None:
    if outcome.source is None:
        return
    name, meta = outcome.source.id, outcome.source.meta
    say_where(outcome.workspace, has_failed=bool(outcome.fault()))
    say_blocked(outcome.blocked_addresses)
    if outcome.drifts:
        unfinished = "" if meta.finished else " That recording was cut off before its end."
        served = count_of(outcome.served, "step")
        say(f"The replay of {name} drifted after {served}.{unfinished}{without_vault(outcome, has_differed=True)}")
        print_drift_report(outcome.drifts, selector, in_full=in_full)
        for advice in how_to_adopt(adoptions_of(meta)):
            say(advice)
    elif outcome.first_miss and outcome.written:
        print_drift(outcome.first_miss)
        live = count_of(outcome.live_calls, "live call")
        say(f"Went live at step {outcome.forked_at}: {live}, saved as the fork {outcome.written.name}.")
        say_bypassed(outcome)
    elif outcome.stopped:
        say(f"Stopped the replay of {name} after {count_of(outcome.served, 'step')}, with no drift so far.")
    elif not outcome.failure:
        say(f"Replayed {name}: {count_of(outcome.served, 'step')}, no drift, 0 live calls.{_remarks(outcome)}")


def without_vault(outcome: "RunOutcome | VerifyResult", *, has_differed: bool) -> str:
    """A sentence on what the program got in place of the values that only the vault holds."""
    got = [f"a placeholder for {count_of(outcome.placeholders, 'secret')}"] if outcome.placeholders else []
    if outcome.stand_in_uuids and has_differed:  # Most libraries draw UUIDs that never leave the program.
        got.append(f"made-up digits in {count_of(outcome.stand_in_uuids, 'UUID')}")
    return f" Without the vault, the program got {' and '.join(got)}." if got else ""


def _remarks(outcome: RunOutcome) -> str:
    recorded = outcome.source and outcome.source.meta.exit_status
    remarks = forgiven(outcome.forgiven) + without_vault(outcome, has_differed=outcome.stdout_matches is False)
    if outcome.is_empty:
        remarks += " The recording has no steps, so it tests nothing."
    if None not in (recorded, outcome.child_exit) and recorded != outcome.child_exit:
        remarks += f" It exited with {outcome.child_exit}, but with {recorded} when recorded."
    if outcome.stdout_matches is False:
        remarks += " Its output differs from the recorded one."
    return remarks
