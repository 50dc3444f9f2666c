"""`doctor --self-check-network`: runs the reading commands under an audit hook that sees every Python socket."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from agentrewind_cli.commands.table import load_command
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Entropy, Event, JsonStruct, ModelCall, Request, Response, ToolCall
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.writer import SessionWriter
from agentrewind_cli.views.terminal import count_of, print_styled

_READERS = (
    "inspect --show-rollback",
    "context",
    "tool",
    "entropy",
    "diff",
    "doctor",
    "stats",
    "grep .",
    "annotate",
    "rollback",
    "export",
    "report --out {folder}/report.html",
)
_LOCAL_EVENTS = ("socket.gethostname",)


class CommandCheck(JsonStruct, kw_only=True):
    """`sockets` lists each use of a socket by the command. `error` says why the command stopped early."""

    command: str
    sockets: list[str]
    error: str = ""


class NetworkCheck(JsonStruct, kw_only=True):
    ok: bool
    commands: list[CommandCheck]


def check_network(selection: list[str]) -> NetworkCheck:
    """`selection` holds the arguments that name a session. If it is empty, a small sample session is read."""
    watch = _Watch()
    sys.addaudithook(watch.audit)
    with tempfile.TemporaryDirectory(prefix="agentrewind-check-") as folder:
        sample = str(_write_sample(Path(folder, "sample")))
        lines = [["logs"], ["list", folder], ["pack", sample, os.path.join(folder, "sample.rewind")]]
        readers = [[word.format(folder=folder) for word in reader.split()] for reader in _READERS]
        lines += [[*reader, *(selection or [sample])] for reader in readers]
        results = [watch.run(name, arguments) for name, *arguments in lines]
    if error := next((result.error for result in results if result.command == "inspect" and not result.sockets), ""):
        raise RewindError(error, "Name a session that can be read, or none.")
    return NetworkCheck(ok=not any(result.sockets for result in results), commands=results)


def print_network_check(report: NetworkCheck) -> None:
    for result in report.commands:
        found = ("; ".join(result.sockets), "red") if result.sockets else ("no socket", "green")
        stopped = f" (it stopped early: {result.error})" if result.error else ""
        print_styled(f"{result.command:<10}", found, (stopped, "dim"))
    ran = count_of(len(report.commands), "command")
    if report.ok:
        print_styled(("ok", "bold green"), f": no socket was opened by {ran}.")
    else:
        networked = sum(bool(result.sockets) for result in report.commands)
        print_styled(("failed", "bold red"), f": {networked} of {ran} used the network. Check `agentrewind plugins`.")


class _Watch:
    def __init__(self) -> None:
        self._result: CommandCheck | None = None

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._result is None or not event.startswith("socket.") or event in _LOCAL_EVENTS:
            return
        if event == "socket.__new__":
            self._result.sockets.append("opened a socket")
            return
        address = [argument for argument in arguments if isinstance(argument, str | bytes | tuple)]
        self._result.sockets.append(" ".join([event.removeprefix("socket."), *map(repr, address)]))
        raise PermissionError("the network check lets nothing out")

    def run(self, name: str, arguments: list[str]) -> CommandCheck:
        self._result = result = CommandCheck(command=name, sockets=[])
        try:
            with (
                open(os.devnull, "w", encoding="utf-8", errors="replace") as nowhere,
                contextlib.redirect_stdout(nowhere),
                contextlib.redirect_stderr(nowhere),
            ):
                load_command(name).main(arguments, name, standalone_mode=False)
        except RewindError as error:
            result.error = error.message
        except (OSError, click.ClickException) as error:
            result.error = str(error)
        finally:
            self._result = None
        result.sockets = list(dict.fromkeys(result.sockets))
        return result


def _write_sample(path: Path) -> Path:
    """The sample has a model with a price and a shell command, so that the commands run as much code as possible."""
    removal = ToolCall(name="bash", args={"command": "rm notes.txt"}, result="")
    events: list[Event] = [_call("Tidy up."), removal, Entropy(source="random", value=0.5), _call("Thank you.")]
    writer = SessionWriter(path, Meta())
    for step, event in enumerate(events):
        event.step, event.began, event.ended = step, 2 * step, 2 * step + 1
        writer.append(event)
    writer.finish()
    return path


def _call(text: str) -> ModelCall:
    asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
    answered = {
        "choices": [{"message": {"role": "assistant", "content": "Yes."}}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 1},
    }
    return ModelCall(
        request=Request(method="POST", path="/chat/completions", route="openai", body=Body.of_json(asked)),
        response=Response(status=200, headers={"content-type": "application/json"}, body=Body.of_json(answered)),
    )
