"""The files of one run: the scratch copy that it works in, and the snapshots that it takes."""

from pathlib import Path

from agentrewind_cli.program.child import Program
from agentrewind_cli.workspace.scratch.view import FileView, Isolation


class RunFiles:
    def __init__(self, isolation: Isolation | None = None) -> None:
        self.isolation = isolation
        """This is None for a recording in the real folder, and for a run whose program the caller starts."""
        self.view: FileView | None = None
        """This is set if the program runs in a sandbox."""

    def placed(self, program: Program) -> Program:
        """Returns the program as it is started. In a copy at another path, it is moved there."""
        return program

    def finish(self) -> None:
        """Call this when the program has ended, and before the session is finished."""

    def close(self) -> None:
        pass


def plain_copy(isolation: Isolation | None, program: Program) -> RunFiles:
    import shutil
    import tempfile

    files = RunFiles(isolation)
    if isolation == "sandbox":
        shutil.copytree(program.folder, copy := Path(tempfile.mkdtemp(), "copy"), symlinks=True)
        files.view = FileView(copies={program.folder.resolve(): copy})
    return files
