"""Regular expressions that are compiled on first use, which saves up to 6 ms in a run."""

import re
from typing import Any, AnyStr, cast


class _Lazy:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(re.compile(*self._source), name))
        return value


def lazy_pattern(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Only for modules that `record` or a command loads at its start. The functions of `re` do not accept it."""
    return cast(re.Pattern[AnyStr], _Lazy(pattern, flags))
