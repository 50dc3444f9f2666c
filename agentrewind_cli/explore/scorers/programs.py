"""The user's own scorers: a program, a module that exports a function, a plugin, or a callable."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.scorers.evidence import Evidence, Score, ScoringFailed
from agentrewind_cli.installed import installed
from agentrewind_cli.session import jsonio

ScoreFunction = Callable[[dict[str, Any]], Any]

_FUNCTION = "score"
_NODE_SUFFIXES = (".mjs", ".js", ".cjs")
_MODULE = re.compile(r"(?P<path>.+\.(?:py|[mc]?js)):(?P<function>\w+)")
_PYTHON_EXPORT = re.compile(
    rf"^(?:(?:async )?def {_FUNCTION}\(|{_FUNCTION} = lambda|from .* import .*\b{_FUNCTION}\b)", re.M
)
_NODE_EXPORT = re.compile(r"^\s*export\b|\bmodule\.exports\b|\bexports\.\w+\s*=", re.M)


def scorer_for(given: str | ScoreFunction, time_limit: float) -> Callable[[Evidence], Score]:
    """Checks the scorer as far as possible now, before any token is spent."""
    if not isinstance(given, str):
        return _in_process(given, getattr(given, "__name__", "The scorer"))
    if plugin := installed().named("scorer").get(given):
        return _in_process(plugin.score, given)
    command = _command(given)
    return lambda run: Score.of(_output(command, given, run, time_limit), given)


def _in_process(function: ScoreFunction, name: str) -> Callable[[Evidence], Score]:
    one_at_a_time = threading.Lock()

    def score(run: Evidence) -> Score:
        try:
            with one_at_a_time:
                answer = function(msgspec.to_builtins(run))
        except Exception as error:
            raise ScoringFailed(f"{name} raised {type(error).__name__}: {error}") from error
        return Score.of(answer, name)

    return score


def _command(given: str) -> list[str]:
    named = _MODULE.fullmatch(given)
    path = Path(named["path"] if named else given).absolute()
    if os.path.isfile(path):
        command = _for_file(path, named["function"] if named else None)
    else:
        try:
            command = shlex.split(given)
        except ValueError:
            command = []
    if not command or not shutil.which(command[0]):
        plugins = "".join(f", {name}" for name in installed().named("scorer"))
        problem = f"Cannot run the scorer {given!r}" + (": node is not installed." if command[:1] == ["node"] else ".")
        raise RewindError(problem, f"Give a .py or .mjs file, an executable, a command or a plugin's name{plugins}.")
    return command


def _for_file(path: Path, function: str | None) -> list[str]:
    """A file is run as a module if it exports a function and does not read stdin. Otherwise it is a program."""
    if path.suffix not in (".py", *_NODE_SUFFIXES):
        return [str(path)]
    is_python, source = path.suffix == ".py", path.read_text("utf-8", "replace")
    interpreter = sys.executable if is_python else "node"
    if function or ((_PYTHON_EXPORT if is_python else _NODE_EXPORT).search(source) and ".stdin" not in source):
        runner = Path(__file__).with_name("run_module.py" if is_python else "run_module.mjs")
        return [interpreter, str(runner), str(path), function or _FUNCTION]
    return [str(path)] if source.startswith("#!") and os.access(path, os.X_OK) else [interpreter, str(path)]


def _output(command: list[str], name: str, run: Evidence, time_limit: float) -> Any:
    """Runs the scorer. Its answer is the whole stdout as JSON, or else the last line."""
    document = jsonio.dumps(msgspec.to_builtins(run))
    try:
        done = subprocess.run(command, input=document, capture_output=True, timeout=time_limit)
    except subprocess.TimeoutExpired:
        raise ScoringFailed(f"{name} gave no score in {time_limit:g} s.") from None
    except OSError as error:
        raise ScoringFailed(f"Cannot run {name}: {error.strerror}.") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        telling = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)] or lines or ["no message"]
        raise ScoringFailed(f"{name} exited with {done.returncode}: {telling[-1]}")
    text = done.stdout.decode(errors="replace").strip()
    return jsonio.try_loads(text, jsonio.try_loads(text.rpartition("\n")[2], text))
