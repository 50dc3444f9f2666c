"""Data files that ship with the package."""

from pathlib import Path


def data_folder(name: str) -> Path:
    """The folder `schemas` or `completions`."""
    root = Path(__file__).parent.parent
    # An editable install holds a copy that goes stale, so a checkout reads its own files.
    return root / name if (root / "plugins/agentrewind_plugins").is_dir() else root / "agentrewind_data" / name
