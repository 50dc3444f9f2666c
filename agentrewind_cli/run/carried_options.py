"""A recording that replaces another takes over the old one's options."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from agentrewind_cli.errors import DamagedSession, Say
from agentrewind_cli.gateway.routes import is_own_origin
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Program
from agentrewind_cli.run.planning import RecordOptions
from agentrewind_cli.session.events import ROUTE_ALIAS
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.store.folder import Store, check_id
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.replacing import is_failed_attempt, readable
from agentrewind_cli.store.vault import is_sealed
from agentrewind_cli.workspace.roots import root_of, usual_roots


def replaced_by(options: RecordOptions, store: Store) -> StoredSession | None:
    """The recording whose options carry over, if there is one."""
    if not options.force or options.id is None:
        return None
    old = readable(path := store.path / check_id(options.id))
    return old if old and old.meta.origin == "record" and not is_failed_attempt(path) else None


def carried_options(options: RecordOptions, old: StoredSession | None, folder: Path, say: Say) -> RecordOptions:
    """Adds the old recording's variables, patterns, workspace, intercepted hosts and routes of its own."""
    if old is None:
        return options
    meta = old.meta
    if options.entropy is None and meta.command:
        options = replace(options, entropy=meta.entropy is not None)
    if options.workspace is None and meta.workspace and not meta.foreign and old.folder.resolve() == folder.resolve():
        root = root_of(meta.workspace, folder)
        if root.is_dir() and root not in usual_roots(folder)[:1]:
            options = replace(options, workspace=str(root))
    try:
        source = Source(old, Program(folder=folder), say, trust=True)
    except DamagedSession:
        return options
    source.check_patterns(options.redact, "Pass them again with --redact.")
    options = replace(options, redact=list(dict.fromkeys([*source.patterns, *options.redact])))
    if meta.foreign:  # An untrusted session must not choose what is recorded on this machine.
        return options
    # Providers' routes are not carried over, because today's variables say where they lead.
    routes = {
        name: url
        for name, url in (restore_value(meta.upstreams, source.vault) if is_sealed(meta) else {}).items()
        if name.partition(ROUTE_ALIAS)[0] not in (*installed().providers, *source.config.upstreams)
        and not is_own_origin(name, url)
        and name not in meta.keyless
    }
    return replace(
        options,
        env=list(dict.fromkeys([*meta.env, *options.env])),
        intercept=[*meta.intercept, *options.intercept],
        upstreams={**routes, **options.upstreams},
    )


class KeptStreams(NamedTuple):
    stdin: bool = False
    stdout: bool = True


def kept_streams(old: StoredSession | None) -> KeptStreams:
    """The streams that the old recording kept. The defaults if it ran no command."""
    if old is None or not old.meta.command:
        return KeptStreams()
    return KeptStreams(old.meta.stdin is not None, old.meta.stdout is not None or not old.meta.finished)
