"""Format versions. An old session is upgraded as it is read, one version at a time; its files never change."""

from collections.abc import Callable
from typing import Any

from agentrewind_cli.errors import DamagedSession, RewindError
from agentrewind_cli.session.meta import FORK_EDITS, FORMAT, FORMAT_VERSION, LOCAL_SERVERS, NOTICES, SHORT_PATHS

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]

KNOWN_REQUIREMENTS = frozenset({SHORT_PATHS, LOCAL_SERVERS, NOTICES, FORK_EDITS})
UPGRADES: dict[int, Upgrade] = {}
"""Each takes `meta.json` (which has `format`) or an event (which has `kind`) from version N to N + 1."""


def check_version(meta: Any, file: str) -> int:
    """The session's format version, if this release can read it."""
    if not isinstance(meta, dict) or meta.get("format") != FORMAT:
        raise DamagedSession(file, None, f'"format" is not "{FORMAT}"')
    version, requires = meta.get("formatVersion"), meta.get("requires", [])
    if type(version) is not int or version < 1 or not isinstance(requires, list):
        raise DamagedSession(file, None, '"formatVersion" or "requires" is not valid')
    unknown = [str(name) for name in requires if str(name) not in KNOWN_REQUIREMENTS]
    if version > FORMAT_VERSION or unknown:
        need = f"requires {', '.join(unknown)}" if unknown else f"has format version {version}"
        raise RewindError(f"{file} {need}, which is newer than this release.", "Please upgrade agentrewind.")
    return version


def upgrade(record: dict[str, Any], version: int) -> dict[str, Any]:
    for step in range(version, FORMAT_VERSION):
        record = UPGRADES[step](record)
    return record
