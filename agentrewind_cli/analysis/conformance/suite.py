"""Chooses the checks and the samples for each plugin, and runs them."""

import difflib
import os
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal
from unittest import SkipTest

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.analysis.conformance.check import Check, expect, shipped_samples
from agentrewind_cli.analysis.conformance.codecs import CodecChecks
from agentrewind_cli.analysis.conformance.loaders import LoaderChecks
from agentrewind_cli.analysis.conformance.providers import preset_checks, provider_checks
from agentrewind_cli.engine.coding_agents import CodingAgent
from agentrewind_cli.engine.interfaces import Codec, Preset, Provider
from agentrewind_cli.engine.registry import PluginEntry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import HttpCall
from agentrewind_cli.session.loader import Loader
from agentrewind_cli.store.sources import SessionFile, Sources, head_of


class CheckResult(Struct):
    name: str
    kind: str
    check: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""
    traceback: str = ""
    """Where the plugin raised an exception, if it did."""


class Conformance(Struct):
    ok: bool
    results: list[CheckResult]


def checks(
    plugin: Codec | Loader | Provider | Preset | CodingAgent, samples: Iterable[str | os.PathLike[str]] = ()
) -> list[Check]:
    """Returns every check of a codec, a loader, a provider, a preset or a coding agent.

    `samples` are a loader's logs, or sessions and cassettes that hold a codec's traffic. Those that the plugin's
    package has in `samples/loaders/NAME/` or `samples/codecs/NAME/` are used too.
    """
    paths = [Path(os.path.abspath(sample)) for sample in samples]
    if isinstance(plugin, Loader):
        found = LoaderChecks(plugin, shipped_samples(plugin, "loader", plugin.name) + paths).all()
    elif isinstance(plugin, Codec):
        found = CodecChecks(plugin, _calls_in(shipped_samples(plugin, "codec", plugin.name) + paths)).all()
    elif isinstance(plugin, Provider):
        found = provider_checks(plugin)
    elif isinstance(plugin, Preset):
        found = preset_checks(plugin)
    elif isinstance(plugin, CodingAgent):
        found = []
    else:
        raise TypeError(f"{plugin!r} is not an instance of Codec, Loader, Provider, Preset or CodingAgent.")
    return [*found, Check("spelling", lambda: _spelling(plugin))]


def _spelling(plugin: object) -> None:
    """A misspelt attribute, such as `secret_header`, is simply never read."""
    ours = [each for each in type(plugin).__mro__ if each.__module__.startswith("agentrewind_cli.")]
    known = {name for each in ours for name in vars(each) if not name.startswith("_")}
    own = set(vars(type(plugin)))
    for name in sorted(name for name in own - known if not name.startswith("_")):
        close = "".join(difflib.get_close_matches(name, known - own, 1, 0.9))
        expect(not close, f"It has `{name}`, which agentrewind never uses. Did you mean `{close}`?")


def check_entries(entries: Sequence[PluginEntry], samples: Sequence[Path]) -> Conformance:
    """Runs the checks. Each sample goes to the plugins that recognise it."""
    used = [(entry, [sample for sample in samples if _takes(entry.value, sample)]) for entry in entries]
    if unused := [sample for sample in samples if not any(sample in own for _, own in used)]:
        fix = "Give a loader's log, or a session that holds a codec's traffic."
        raise RewindError(f"No plugin that is being checked recognises {unused[0]}.", fix)
    results = [result for entry, own in used for result in _results(entry, own)]
    return Conformance(all(result.status != "failed" for result in results), results)


def _results(entry: PluginEntry, samples: Sequence[Path]) -> Iterator[CheckResult]:
    found: list[Check] = []
    loading = CheckResult(entry.name, entry.kind, "loads", "passed")
    if entry.failure is not None:
        loading = replace(loading, status="failed", message=entry.error, traceback=_traceback(entry.failure))
    elif entry.kind not in ("scorer", "command"):
        try:
            found = checks(entry.value, samples)
        except RewindError as problem:
            loading = replace(loading, status="failed", message=str(problem))
    yield loading
    for check in found:
        result = CheckResult(entry.name, entry.kind, check.name, "passed")
        try:
            check()
        except SkipTest as reason:
            result = replace(result, status="skipped", message=str(reason))
        except AssertionError as problem:
            result = replace(result, status="failed", message=str(problem), traceback=_traceback(problem.__cause__))
        yield result


def _traceback(error: BaseException | None) -> str:
    return "" if error is None else "".join(traceback.format_exception(error))


def _takes(plugin: object, sample: Path) -> bool:
    try:
        if isinstance(plugin, Loader):
            return plugin.recognises(sample, head_of(sample))
        return isinstance(plugin, Codec) and any(
            c.request and plugin.recognises(c.request) for c in _calls_in([sample])
        )
    except RewindError:
        return False
    except (Exception, SystemExit):  # Its checks will say what it raises.
        return True


def _calls_in(paths: Sequence[Path]) -> list[HttpCall]:
    sessions = (session for path in paths for session in Sources().open(SessionFile(path)))
    events = (event for session in sessions if session.meta.replayable for event in session.events())
    return [event for event in events if isinstance(event, HttpCall)]
