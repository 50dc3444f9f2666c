"""A session's numbers, kept in its `meta.json` when it ends, so that a store of thousands is listed quickly.

They are only a short cut to what the codecs read from the wire, and count for nothing once the events or the codecs
have changed. Dollars are left out, so that the prices are always those of the installed table.
"""

import contextlib
import zlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from agentrewind_cli import __version__
from agentrewind_cli.analysis.cost import Charge, Spend, charge_of, is_paid
from agentrewind_cli.analysis.summary import Counts, Summary
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.engine.entry_points import OWN_DISTRIBUTION, plugin_points
from agentrewind_cli.engine.registry import installed
from agentrewind_cli.session.events import Record
from agentrewind_cli.session.files import replace_file
from agentrewind_cli.session.reader import EVENTS_FILE, META_FILE, StoredSession

_COUNTING = (
    "agentrewind_cli.analysis",
    "agentrewind_cli.engine",
    "agentrewind_plugins.bedrock",
    "agentrewind_plugins.codecs",
)


class KeptSummary(Record, kw_only=True, gc=False):
    readers: str
    events_size: int
    provider: str
    counts: Counts
    charges: list[Charge]

    def priced(self) -> Summary:
        usage = Spend.unknown()
        for charge in self.charges:
            usage.add(charge.spend())
        return Summary(provider=self.provider, counts=self.counts, usage=usage)


def keep_summary(folder: Path) -> None:
    """For a session that has just been finished. It is whole without one, so a failure is no error."""
    with contextlib.suppress(Exception):
        size = (folder / EVENTS_FILE).stat().st_size
        line = msgspec.json.encode(_read(StoredSession(folder), size))
        fields = (folder / META_FILE).read_bytes().removesuffix(b"\n}\n")
        replace_file(folder / META_FILE, b'%b,\n  "summary": %b\n}\n' % (fields, line))


def _read(session: StoredSession, size: int) -> KeptSummary:
    summary, charges = Summary(), []
    for row in timeline(session, installed()):
        summary.count(row)
        if is_paid(row) and (charge := charge_of(row)):
            charges.append(charge)
    counts, provider = summary.counts, summary.provider
    return KeptSummary(readers=readers(), events_size=size, provider=provider, counts=counts, charges=charges)


@cache
def readers() -> str:
    """Names all that the numbers depend on: our own code, and the release of each plugin."""
    releases = [f"agentrewind {__version__} {_own_code():08x}"]
    for name in sorted({distribution for _, distribution, _ in plugin_points()} - {OWN_DISTRIBUTION, ""}):
        from importlib.metadata import version

        releases.append(f"{name} {version(name)}")
    return ", ".join(releases)


def _own_code() -> int:
    """A checksum, since a version stays the same across many changes to what is counted."""
    checksum = 0
    for package in _COUNTING:
        for folder in getattr(find_spec(package), "submodule_search_locations", ()):
            for file in sorted(Path(folder).glob("*.py")):
                checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum
