"""`agentrewind exec`: runs a command as a wrapped tool, whose result is its output and its exit status."""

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
from agentrewind_cli.program.process import Process, ends_a_process, handling_signals, is_sent_by_terminal, write_all

_STREAMS = {1: "stdout", 2: "stderr"}
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_STALL_S = 1
_UNEXPECTED_BYTES = 1 << 20
"""How much is read of an input that was empty in the recording, as it may never end."""
_LINGER_S = 0.25
"""How long output is awaited after the command's end, as a process that it left behind may hold the pipes."""

Chunk = tuple[int, bytes]


def run_as_tool(url: str, name: str, command: list[str], stdin: bytes | None, headers: HeaderMap) -> int:
    """Runs or replays the command, and returns its exit status. `stdin` is its input, if that was read already."""
    args = {"argv": command} | ({} if stdin is None else {"stdin": _as_json(stdin)})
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
    reading = recorded if is_held_back else _input_reading(given)
    answer = ask(url, "tool/begin", begin | ({"input": reading} if recorded else {}), headers)
    if answer["action"] != "run":
        given.skip_what_was_read()
        status = _play(answer)
        if is_held_back:  # The rest of the input comes only after our output. If it differs, that is still drift.
            given.read_ahead(None if recorded.get("toEnd") else recorded["size"], None)
            if _input_reading(given)["data"] != recorded["data"]:
                ask(url, "tool/begin", begin | {"input": _input_reading(given)}, headers)
        return status
    execution = _Execution()
    with handling_signals(execution.forward):
        with given.given_to_command(execution.chunks) as descriptor:
            status = execution.run(command, descriptor if stdin is None else stdin, url, answer["url"])
        ending = {"id": answer["id"], "result": _result(status, execution.chunks), "cancelled": execution.was_ended}
        ending |= {"input": _input_reading(given)} if given.is_seen else {}
        ask(url, "tool/end", ending | ({"error": {"message": f"exit status {status}"}} if status else {}))
    return status


def _read_as_recorded(given: Input, recorded: JsonAnswer) -> bool:
    """Reads as much input as the recorded command did. False if the input stopped coming."""
    if not recorded:
        return True
    given.was_reopened, given.consumed = recorded.get("wasReopened", False), recorded.get("consumed")
    if not recorded.get("size"):
        # The command may never have read its input, and the run's own input may stay open and silent for ever.
        return given.read_ahead(_UNEXPECTED_BYTES, 0 if given.is_inherited else _STALL_S)
    patience = _STALL_S if recorded.get("wasDialogue") else None
    return given.read_ahead(None if recorded.get("toEnd") else recorded["size"], patience)


def _begins_with(recorded: object, start: object) -> bool:
    return recorded is not None and isinstance(start, bytes) and _as_bytes(recorded).startswith(start)


def _input_reading(given: Input) -> dict[str, Any]:
    taken = given.taken
    data = _as_json(taken.value) if isinstance(taken.value, bytes) else taken.value
    manner = {"wasDialogue": given.was_dialogue, "wasReopened": given.was_reopened, "consumed": given.consumed}
    return {"size": taken.size, "toEnd": taken.has_ended, "data": data} | manner


def become(program: list[str]) -> int:
    """Replaces this process with the program, for `exec` outside a run. It returns on failure, and on Windows."""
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
    """The exit status that a shell would give, and the error message."""
    message = f"agentrewind: Cannot run {program!r}: {error.strerror}.\n"
    return 127 if isinstance(error, FileNotFoundError) else 126, os.fsencode(message)


class _Execution:
    """One live run of the command. Its output is kept, and passed on as it comes."""

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.was_ended = False
        self._process: Process | None = None
        self._early_signals: list[int] = []
        self._arrivals: queue.Queue[Chunk | None] = queue.Queue(16)

    def forward(self, number: int) -> None:
        self.was_ended |= ends_a_process(number)
        if self._process is None:
            self._early_signals.append(number)
        elif not is_sent_by_terminal(number):
            self._process.send_signal(number)

    def run(self, command: list[str], stdin: bytes | int | None, url: str, inner_url: str) -> int:
        """Returns the exit status. `stdin` is the input itself, or a descriptor to read it from."""
        try:
            self._process = process = Process(
                command,
                inner_url,
                env=environment_inside(os.environ, url, inner_url),
                stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                close_fds=False,
            )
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
        process.withdraw()
        return process.exit_status()

    def _read(self, descriptor: int, pipe: IO[bytes]) -> None:
        while data := os.read(pipe.fileno(), 1 << 16):
            self._arrivals.put((descriptor, data))
        self._arrivals.put((descriptor, b""))

    def _feed_and_wait(self, process: Process, stdin: bytes | int | None) -> None:
        if process.stdin and isinstance(stdin, bytes):
            with contextlib.suppress(OSError), process.stdin:
                write_all(process.stdin.fileno(), stdin)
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
            write_all(descriptor, data)
        except OSError:
            if self._process:
                self._process.send_signal(getattr(signal, "SIGPIPE", signal.SIGTERM))


def _result(status: int, chunks: list[Chunk]) -> dict[str, Any]:
    result: dict[str, Any] = {"status": status}
    for descriptor, name in _STREAMS.items():
        result[name] = _as_json(b"".join(data for each, data in chunks if each == descriptor))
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
    left = {descriptor: memoryview(_as_bytes(result.get(name))) for descriptor, name in _STREAMS.items()}
    # Without the vault a secret has another length, so whatever the sizes leave over comes last.
    for descriptor, size in [*result.get("order", ()), *((each, len(left[each])) for each in left)]:
        with contextlib.suppress(BrokenPipeError):  # The recorded exit status already shows what a closed pipe did.
            write_all(descriptor, left[descriptor][:size])
        left[descriptor] = left[descriptor][size:]
    return int(result.get("status") or 0)


def _as_json(data: bytes) -> object:
    try:
        return data.decode()
    except UnicodeError:
        return {"$bytes": base64.b64encode(data).decode()}


def _as_bytes(value: object) -> bytes:
    if isinstance(value, dict) and value.keys() == {"$bytes"}:
        return base64.b64decode(value["$bytes"])
    if value is None:
        return b""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) + "\n"
    return text.encode("utf-8", "replace")
