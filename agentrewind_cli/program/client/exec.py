"""A command as a recorded tool: its output and exit status."""

import base64
import contextlib
import json
import os
import queue
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import IO, Any

from agentrewind_cli.program.client.connection import HeaderMap, JsonAnswer, ask, environment_inside, possible_secrets
from agentrewind_cli.program.client.standard_input import Input, identity, standard_input
from agentrewind_cli.program.discovery import announce, starting_child
from agentrewind_cli.program.signals import ends_a_process, handling_signals, is_sent_by_terminal

_STREAMS = {1: "stdout", 2: "stderr"}
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_STALL_S = 1
_UNEXPECTED_BYTES = 1 << 20
"""How much is read of an input that was empty in the recording, as it may never end."""
_LINGER_S = 0.25
"""How long output is awaited after the command's end, as a process that it left behind may hold the pipes."""

Chunk = tuple[int, bytes]


def run_as_tool(url: str, name: str, command: list[str], stdin: bytes | None, headers: HeaderMap) -> int:
    """`stdin` is all of the input, if that was read already."""
    args = {"argv": command} | ({} if stdin is None else {"stdin": _value(stdin)})
    is_script = len(command) == 3 and os.path.basename(command[0]) in _SHELLS and command[1] in ("-c", "-lc")
    begin: dict[str, Any] = {"name": name, "args": args, "command": command[2] if is_script else shlex.join(command)}
    with contextlib.suppress(OSError):  # The folder may have been removed.
        begin["cwd"] = os.getcwd()
    begin["env"] = possible_secrets()
    given = standard_input() if stdin is None else Input()
    question = {"name": name, "args": args, "source": identity()}
    recorded = ask(url, "tool/input", question, headers) if stdin is None else {}
    given.is_inherited = recorded.pop("isInherited", False)
    is_held_back = not _read_as_recorded(given, recorded) and _begins_with(recorded.get("data"), given.taken.value)
    reading = recorded if is_held_back else _reading(given)
    answer = ask(url, "tool/begin", begin | ({"input": reading} if recorded else {}), headers)
    if answer["action"] != "run":
        given.skip_what_was_read()
        status = _play(answer)
        if is_held_back:  # The rest of a dialogue comes only now, and a difference in it is drift after all.
            given.read_ahead(None if recorded.get("toEnd") else recorded["size"], None)
            if _reading(given)["data"] != recorded["data"]:
                ask(url, "tool/begin", begin | {"input": _reading(given)}, headers)
        return status
    execution = _Execution()
    with handling_signals(execution.forward):
        with given.given_to_command(execution.chunks) as descriptor:
            status = execution.run(command, descriptor if stdin is None else stdin, url, answer["url"])
        ending = {"id": answer["id"], "result": _result(status, execution.chunks), "cancelled": execution.was_ended}
        ending |= {"input": _reading(given)} if given.is_seen else {}
        ask(url, "tool/end", ending | ({"error": {"message": f"exit status {status}"}} if status else {}))
    return status


def _read_as_recorded(given: Input, recorded: JsonAnswer) -> bool:
    """False if the input stalled."""
    if not recorded:
        return True
    given.was_reopened, given.consumed = recorded.get("wasReopened", False), recorded.get("consumed")
    if not recorded.get("size"):
        # Nothing says that the command had read it at all, and the run's own input may be open and silent for good.
        return given.read_ahead(_UNEXPECTED_BYTES, 0 if given.is_inherited else _STALL_S)
    patience = _STALL_S if recorded.get("wasDialogue") else None
    return given.read_ahead(None if recorded.get("toEnd") else recorded["size"], patience)


def _begins_with(recorded: object, start: object) -> bool:
    return recorded is not None and isinstance(start, bytes) and _data(recorded).startswith(start)


def _reading(given: Input) -> dict[str, Any]:
    taken = given.taken
    data = _value(taken.value) if isinstance(taken.value, bytes) else taken.value
    manner = {"wasDialogue": given.was_dialogue, "wasReopened": given.was_reopened, "consumed": given.consumed}
    return {"size": taken.size, "toEnd": taken.has_ended, "data": data} | manner


def become(program: list[str]) -> int:
    """Outside a run. It returns only if the program cannot start, or on Windows."""
    try:
        if sys.platform == "win32":
            return subprocess.call(program)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that.
            signal.signal(number, signal.SIG_DFL)
        os.execvp(program[0], program)
    except OSError as error:
        status, message = failure_to_start(program[0], error)
        sys.stderr.buffer.write(message)
        return status


def failure_to_start(program: str, error: OSError) -> tuple[int, bytes]:
    """The status that a shell gives, and what to say."""
    message = f"agentrewind: Cannot run {program!r}: {error.strerror}.\n"
    return 127 if isinstance(error, FileNotFoundError) else 126, os.fsencode(message)


class _Execution:
    """Output is passed on as it comes."""

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.was_ended = False
        self._process: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []
        self._arrivals: queue.Queue[Chunk | None] = queue.Queue(16)

    def forward(self, number: int) -> None:
        self.was_ended |= ends_a_process(number)
        if self._process is None:
            self._early_signals.append(number)
        elif not is_sent_by_terminal(number):
            self._process.send_signal(number)

    def run(self, command: list[str], stdin: bytes | int | None, url: str, inner_url: str) -> int:
        """`stdin` is what to feed it, or a descriptor."""
        try:
            with starting_child(inner_url):
                self._process = process = subprocess.Popen(
                    command,
                    env=environment_inside(os.environ, url, inner_url),
                    stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    close_fds=False,
                )
                withdraw = announce(inner_url, process.pid)
        except OSError as error:
            status, message = failure_to_start(command[0], error)
            self._pass_on(2, message)
            return status
        for number in self._early_signals:
            process.send_signal(number)
        jobs: list[tuple[Any, ...]] = [(self._read, 1, process.stdout), (self._read, 2, process.stderr)]
        for target, *args in (*jobs, (self._feed_and_wait, process, stdin)):
            threading.Thread(target=target, args=args, daemon=True).start()
        for descriptor, data in self._output():
            self._pass_on(descriptor, data)
        withdraw()
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def _read(self, descriptor: int, pipe: IO[bytes]) -> None:
        while data := os.read(pipe.fileno(), 1 << 16):
            self._arrivals.put((descriptor, data))
        self._arrivals.put((descriptor, b""))

    def _feed_and_wait(self, process: "subprocess.Popen[bytes]", stdin: bytes | int | None) -> None:
        if process.stdin and isinstance(stdin, bytes):
            with contextlib.suppress(OSError), process.stdin:
                _write(process.stdin.fileno(), stdin)
        process.wait()
        self._arrivals.put(None)

    def _output(self) -> Iterator[Chunk]:
        open_pipes, patience = len(_STREAMS), None
        while patience is None or (open_pipes and patience > 0):
            since = time.monotonic()
            try:
                chunk = self._arrivals.get(timeout=patience)
            except queue.Empty:
                return
            if patience is not None:  # Time spent on a slow reader of ours does not count.
                patience -= time.monotonic() - since
            if chunk is None:
                patience = _LINGER_S
            elif chunk[1]:
                yield chunk
            else:
                open_pipes -= 1

    def _pass_on(self, descriptor: int, data: bytes) -> None:
        self.chunks.append((descriptor, data))
        try:
            _write(descriptor, data)
        except OSError:
            if self._process:
                self._process.send_signal(getattr(signal, "SIGPIPE", signal.SIGTERM))


def _result(status: int, chunks: list[Chunk]) -> dict[str, Any]:
    result: dict[str, Any] = {"status": status}
    for descriptor, name in _STREAMS.items():
        result[name] = _value(b"".join(data for each, data in chunks if each == descriptor))
    turns: list[list[int]] = []
    for descriptor, data in chunks:
        if not turns or turns[-1][0] != descriptor:
            turns.append([descriptor, 0])
        turns[-1][1] += len(data)
    return result | ({"order": turns} if len(turns) > 1 else {})


def _play(answer: JsonAnswer) -> int:
    result, error = answer["result"], answer.get("error")
    if not (isinstance(result, dict) and result.keys() & {"status", "stdout", "stderr"}):  # A fork's own result.
        result = {"stdout": result, "stderr": error and error["message"] + "\n", "status": int(bool(error))}
    left = {descriptor: memoryview(_data(result.get(name))) for descriptor, name in _STREAMS.items()}
    # Without the vault a secret has another length, so whatever the sizes leave over comes last.
    for descriptor, size in [*result.get("order", ()), *((each, len(left[each])) for each in left)]:
        with contextlib.suppress(BrokenPipeError):  # The recorded status already says what came of that.
            _write(descriptor, left[descriptor][:size])
        left[descriptor] = left[descriptor][size:]
    return int(result.get("status") or 0)


def _value(data: bytes) -> object:
    try:
        return data.decode()
    except UnicodeError:
        return {"$bytes": base64.b64encode(data).decode()}


def _data(value: object) -> bytes:
    if isinstance(value, dict) and value.keys() == {"$bytes"}:
        return base64.b64decode(value["$bytes"])
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) + "\n"
    return text.encode("utf-8", "replace")


def _write(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:  # Node leaves the pipes that it shares non-blocking.
            time.sleep(0.005)
