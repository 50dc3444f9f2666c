"""Kinds of argument that several public functions take."""

import os
from collections.abc import Iterable

Location = str | os.PathLike[str]


def listed(values: Iterable[str]) -> list[str]:
    """Accepts a single string in place of a list of strings."""
    return [values] if isinstance(values, str) else list(values)
