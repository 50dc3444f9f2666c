"""Writes every file that follows from the source: schemas, completion scripts and the command reference.

python3 dev.py python scripts/generate.py
"""

import sys
from pathlib import Path

import make_completions
import make_reference
import make_schemas

from agentrewind_cli.commands.completion_cmd import SCRIPTS
from agentrewind_cli.session import jsonio

ROOT = Path(__file__).parents[1]


def files() -> dict[str, bytes]:
    return {
        **{f"schemas/v1/{name}.json": jsonio.pretty(schema) for name, schema in make_schemas.schemas().items()},
        **{f"completions/{name}": make_completions.script(shell).encode() for shell, name in SCRIPTS.items()},
        "docs/reference/commands.md": make_reference.page().encode(),
    }


def main(*, only_check: bool) -> int:
    """With --check it writes nothing, and exits with 1 if a file is stale."""
    wanted = {ROOT / name: content for name, content in files().items()}
    stale = [path for path in wanted if not path.exists() or path.read_bytes().replace(b"\r\n", b"\n") != wanted[path]]
    for path in stale:
        print(f"{'Stale:' if only_check else 'Wrote'} {path.relative_to(ROOT)}")
        if not only_check:
            path.write_bytes(wanted[path])
    return int(only_check and bool(stale))


if __name__ == "__main__":
    sys.exit(main(only_check="--check" in sys.argv))
