"""What several presets need to describe an agent's own files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_CANDIDATES = 3
_REFRESH_TOKEN = r'("refresh(?:_?[Tt]oken)?"\s*:\s*")[^"]+'


def has_flag(arguments: Sequence[str], *flags: str) -> bool:
    return any(word.partition("=")[0] in flags for word in arguments)


def newest(paths: Iterable[Path], most: int = _CANDIDATES) -> tuple[Path, ...]:
    """An agent may pass over its newest log, for example if that is empty. So a few are returned."""
    return tuple(sorted(paths, key=_modified, reverse=True)[:most])


def without_refresh_tokens(text: str, dummy: str) -> str:
    """Such a token may work only once. A re-run that used it would log the user out, as its own login vanishes."""
    return re.sub(_REFRESH_TOKEN, lambda found: found[1] + dummy, text)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
