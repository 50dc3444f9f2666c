"""Installs the hooks for draws before a project's modules are imported, if the project has recordings.

A library's compiled code can keep the clock's functions where they cannot be replaced later, as pydantic does.
"""

import os
from itertools import islice
from pathlib import Path
from typing import Any

_MOST_FOLDERS = 2000


def install_if_needed(options: Any, named_store: str, root: Path) -> None:
    is_recording = options.rewind_record or options.rewind_record_missing
    if is_recording or named_store or os.environ.get("AGENTREWIND_STORE") or _has_a_store(root):
        from agentrewind._automatic_draws import install_hooks

        install_hooks()


def _has_a_store(root: Path) -> bool:
    for _, folders, files in islice(os.walk(root), _MOST_FOLDERS):
        if ".rewind" in folders:
            return True
        wanted = (name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__"))
        folders[:] = [] if "pyvenv.cfg" in files else sorted(wanted, key=lambda name: not name.startswith("test"))
    return False
