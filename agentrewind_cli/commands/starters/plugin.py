"""A plugin's package, made from the templates in plugins/."""

import os
import re
import shlex
from pathlib import Path

from agentrewind_cli.commands.starters import FOLDER, Starter
from agentrewind_cli.errors import RewindError

_TEMPLATES = {
    "codec": {"src/@PACKAGE@/codec.py": "codec.py", "tests/test_codec.py": "test_codec.py"},
    "loader": {
        "src/@PACKAGE@/loader.py": "loader.py",
        "src/@PACKAGE@/samples/loaders/@NAME@/run.jsonl": "run.jsonl",
        "tests/test_loader.py": "test_loader.py",
    },
}
_SHARED = {"pyproject.toml": "pyproject.toml", "README.md": "README.md", "src/@PACKAGE@/__init__.py": "hooks.py"}
PLUGIN_KINDS = list(_TEMPLATES)


def plugin_package(kind: str, out: Path | None) -> Starter:
    """The plugin is named after the folder `out`."""
    if out is None:
        raise RewindError("A plugin is several files.", f"Name their folder, as with --out acme-{kind}.")
    if out.is_file():
        raise RewindError(f"{out} is not a folder.", "Choose another --out.")
    name = _name(out, kind)
    package = f"{name.replace('-', '_')}_{kind}"
    words = {"NAME": name, "KIND": kind, "PACKAGE": package, "CLASS": package.title().replace("_", "")}
    words["BASE"] = kind.title()

    def filled(text: str) -> str:
        return re.sub(r"@([A-Z]+)@", lambda found: words[found[1]], text)

    files = {
        out / filled(path): filled((FOLDER / "plugins" / f"{template}.txt").read_text("utf-8"))
        for path, template in (_SHARED | _TEMPLATES[kind]).items()
    }
    steps = [f"cd {shlex.quote(str(out))}", "pip install -e . pytest", "pytest", f"agentrewind plugins check {name}"]
    return Starter(files, steps)


def _name(out: Path, kind: str) -> str:
    from agentrewind_cli.engine.registry import OWN_DISTRIBUTION
    from agentrewind_cli.installed import installed

    words = re.findall(r"[a-z0-9]+", Path(os.path.abspath(out)).name.lower())
    name = "-".join(word for word in words if word not in ("agentrewind", "plugin", kind)) or "example"
    # A plugin with the name of a built-in one would replace it.
    is_taken = any(
        (entry.name, entry.distribution) == (name, OWN_DISTRIBUTION) for entry in installed().entries([kind])
    )
    return f"my-{name}" if is_taken or name[0].isdigit() else name
