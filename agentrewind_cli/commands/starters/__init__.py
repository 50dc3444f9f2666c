"""What `quickstart` writes. Each kind of starter is a function that returns a `Starter`."""

from dataclasses import dataclass
from pathlib import Path

from agentrewind_cli.errors import RewindError

FOLDER = Path(__file__).parent


@dataclass
class Starter:
    files: dict[Path, str]
    """The first file is the one that `quickstart` prints."""
    next_steps: list[str]
    """The shell commands that the user should run next."""


def javascript_client(out: Path | None) -> Starter:
    """`out` is a folder. The names are fixed, because the shim that captures draws knows the client by its name."""
    names = ("agentrewind.cjs", "agentrewind.d.cts")
    folder = out.parent if out and out.name in names else out or Path()
    if folder.suffix in (".js", ".mjs", ".cjs", ".ts") and not folder.is_dir():
        raise RewindError(f"The client's name is always {names[0]}.", "Give --out the folder to put it in.")
    return Starter({folder / name: (FOLDER / name).read_text("utf-8") for name in names}, [])


def skill(out: Path | None) -> Starter:
    """`out` is a Markdown file, or the skill's folder."""
    path = out if out and out.suffix == ".md" else (out or Path()) / "SKILL.md"
    return Starter({path: (FOLDER / "skill.md").read_text("utf-8")}, [])
