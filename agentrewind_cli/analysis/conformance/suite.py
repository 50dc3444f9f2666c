"""Which checks a plugin gets, with which samples, and their results."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal
from unittest import SkipTest

from msgspec import Struct

from agentrewind_cli.analysis.conformance.check import Check, shipped_samples
from agentrewind_cli.analysis.conformance.codecs import CodecChecks
from agentrewind_cli.analysis.conformance.loaders import LoaderChecks
from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.registry import PluginEntry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import HttpCall
from agentrewind_cli.session.loader import Loader
from agentrewind_cli.store.sources import SessionFile, Sources, head_of


class CheckResult(Struct):
    name: str
    kind: str
    check: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""


class Conformance(Struct):
    ok: bool
    results: list[CheckResult]


def checks(plugin: Codec | Loader, samples: Iterable[str | os.PathLike[str]] = ()) -> list[Check]:
    """Every check of a codec or a loader.

    `samples` are a loader's logs, or sessions and cassettes that hold a codec's traffic. Those that the plugin's
    package has in `samples/loaders/NAME/` or `samples/codecs/NAME/` are used too.
    """
    paths = [Path(os.path.abspath(sample)) for sample in samples]
    if isinstance(plugin, Loader):
        return LoaderChecks(plugin, shipped_samples(plugin, "loader", plugin.name) + paths).all()
    if isinstance(plugin, Codec):
        return CodecChecks(plugin, _calls_in(shipped_samples(plugin, "codec", plugin.name) + paths)).all()
    raise TypeError(f"{plugin!r} is not an instance of Codec or Loader.")


def check_entries(entries: Sequence[PluginEntry], samples: Sequence[Path]) -> Conformance:
    """Each sample goes to the plugins that recognise it."""
    used = [(entry, [sample for sample in samples if _takes(entry.value, sample)]) for entry in entries]
    if unused := [sample for sample in samples if not any(sample in own for _, own in used)]:
        fix = "Give a loader's log, or a session that holds a codec's traffic."
        raise RewindError(f"No plugin that is being checked recognises {unused[0]}.", fix)
    results = [result for entry, own in used for result in _results(entry, own)]
    return Conformance(all(result.status != "failed" for result in results), results)


def _results(entry: PluginEntry, samples: Sequence[Path]) -> Iterator[CheckResult]:
    found: list[Check] = []
    error = entry.error
    if error is None and entry.kind in ("codec", "loader"):
        try:
            found = checks(entry.value, samples)
        except RewindError as problem:
            error = str(problem)
    yield CheckResult(entry.name, entry.kind, "loads", "failed" if error else "passed", error or "")
    for check in found:
        result = CheckResult(entry.name, entry.kind, check.name, "passed")
        try:
            check()
        except (AssertionError, SkipTest) as problem:
            result.status, result.message = "skipped" if isinstance(problem, SkipTest) else "failed", str(problem)
        yield result


def _takes(plugin: object, sample: Path) -> bool:
    try:
        if isinstance(plugin, Loader):
            return plugin.recognises(sample, head_of(sample))
        return isinstance(plugin, Codec) and any(
            c.request and plugin.recognises(c.request) for c in _calls_in([sample])
        )
    except RewindError:
        return False
    except Exception:  # Its checks will say what it raises.
        return True


def _calls_in(paths: Sequence[Path]) -> list[HttpCall]:
    sources = Sources(lambda: installed().loaders)
    sessions = (session for path in paths for session in sources.open(SessionFile(path)))
    events = (event for session in sessions if session.meta.replayable for event in session.events())
    return [event for event in events if isinstance(event, HttpCall)]
