"""Carries out a plan: opens the gateway, runs the program against it, and closes the session."""

import os
import signal
import socket
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from agentrewind_cli.engine.presets import with_arguments
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.traces import excuse_traces
from agentrewind_cli.program.child import Child, Starter, Streams, start_plainly
from agentrewind_cli.program.draw_folder import FOLDER_VARIABLE, DrawFolder, RecordedDraws
from agentrewind_cli.program.environment import applied
from agentrewind_cli.program.limits import raise_file_limit
from agentrewind_cli.program.network import ProgramNetwork
from agentrewind_cli.program.node_permission import with_node_permitted
from agentrewind_cli.program.observed_variables import VariableObserver
from agentrewind_cli.program.signal_relay import SignalRelay
from agentrewind_cli.program.streams import InputFeed
from agentrewind_cli.program.terminal_reads import TerminalReads
from agentrewind_cli.progress import paused
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.run.output import compare_output
from agentrewind_cli.run.proxy_variables import proxy_url
from agentrewind_cli.run.variables import variables_for
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.draw_batches import automatic_draws
from agentrewind_cli.session.meta import unix_ms
from agentrewind_cli.session.placeholders import numbers_in
from agentrewind_cli.store.ownership import claim_store
from agentrewind_cli.store.replacing import Unusable, put_in_place, set_aside

if TYPE_CHECKING:
    from agentrewind_cli.gateway.proxy.authority import Authority
    from agentrewind_cli.gateway.server import Gateway
    from agentrewind_cli.run.typist import Typist  # type: ignore[attr-defined, unused-ignore]

LOOPBACK = "127.0.0.1"


class ActiveRun:
    """The socket is bound at once, so a program can start while the server is still being imported."""

    def __init__(self, plan: Plan, *, port: int = 0, host: str = LOOPBACK, unattended: bool = False) -> None:
        """If nobody watches the run (`unattended`), it must be usable even to replace a failed attempt."""
        self._is_unattended = unattended
        self.plan = plan
        self._authority: Authority | None = None
        self._draws: DrawFolder | None = None
        self._signals = SignalRelay()
        self._reads = TerminalReads(None)
        self._network = ProgramNetwork()
        self._shared_folders: list[Path] = []
        """The program and the gateway both use these, so a sandbox shows them as they are, and writable."""
        try:
            self._listener = socket.create_server((host, port), backlog=socket.SOMAXCONN)
        except OSError as error:
            self._discard()
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise RewindError(f"Cannot listen on {host}:{port}: {reason}.", "Choose another --port.") from None
        # Accepted sockets inherit it. Without it, a stream's chunk can wait 40 ms for the last one's acknowledgement.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._token = os.urandom(16).hex()
        address = f"http://{LOOPBACK if host == '0.0.0.0' else host}:{self._listener.getsockname()[1]}"
        self.url = f"{address}/{self._token}"
        self._program = plan.files.placed(plan.program)
        self.variables = variables_for(replace(plan, program=self._program), address, self.url)
        if plan.intercept:
            from agentrewind_cli.gateway.proxy import authority

            self._authority = authority.Authority(plan.program.environ)
            self.variables |= self._authority.variables
            self._shared_folders += {Path(file).parent for file in self._authority.variables.values() if file}
        self.observer: VariableObserver | None = None
        if plan.recorder and plan.routes:
            self.observer = VariableObserver(plan.recorder, plan.routes.env_files, plan.program)
        self._draws = _open_draw_folder(plan)
        if self._draws:
            watched = plan.recorder.unused_variables if plan.recorder else ()
            self.variables |= self._draws.variables(applied(self._program.environ, self.variables), watched)
            if draws := self.variables[FOLDER_VARIABLE]:
                self._shared_folders.append(Path(draws))
                self._capture_curl(Path(draws))
        environ = applied(self._program.environ, self.variables)
        self.variables |= plan.files.variables(environ, is_offline=plan.mode != "record" and not plan.allow_hosts)
        if plan.files.outside:
            self._shared_folders.append(plan.files.outside.folder)
        self._gateway: Gateway | None = None
        self._typed: Typist | None = None
        if plan.recorder:
            # The URL is treated as a secret, so that a replay puts its own URL wherever the program repeats it.
            plan.recorder.redactor.rules.learn(self.url, "gateway-url")
            plan.recorder.redactor.rules.learn(proxy_url(address, self.url), "gateway-url")

    def start(self) -> "Gateway":
        if self._gateway is None:
            from agentrewind_cli.gateway.server import Gateway
            from agentrewind_cli.gateway.state import RunState

            raise_file_limit()
            self._gateway = Gateway(
                RunState(self.plan, self._network, self._draws, self.observer, self._reads.take),
                self._listener,
                self._token,
                self._authority,
            )
            if self.plan.recorder and self.plan.mode == "record":
                claim_store(self.plan.recorder.path)
        return self._gateway

    def run_program(
        self, streams: Streams, time_limit: float | None = None, is_crash: Callable[[int], bool] | None = None
    ) -> RunOutcome:
        """Runs the plan's command to its end, then stops the gateway. `is_crash` judges the exit status."""
        plan, child, typist = self.plan, None, None
        with self._signals, paused() if streams.stderr == 2 else nullcontext():
            try:
                if typist := self._typist(streams):
                    streams = replace(streams, keep_stdout=True)
                elif plan.recorder and not streams.keep_stdin:
                    self._reads = TerminalReads(streams.stdin)
                    self._signals.on_continue = self._reads.take  # The user's shell has read in the meantime.
                environ = applied(self._program.environ, self.variables)
                program = replace(self._program, command=with_arguments(self._program.command, plan.preset))
                program, environ = with_node_permitted(program, environ)
                if plan.source:
                    streams = replace(streams, was_file=plan.source.session.meta.stdout_is_file)
                feed, stdin_for = self._feed(streams), typist.attach if typist else None
                child = Child(program, self.url, environ, streams, feed, time_limit, self._starter(), stdin_for)
                if plan.policy.allowance:
                    plan.policy.allowance.end_program = child.kill
                self._signals.lead_to(child)
                self.start()
                if self.observer:
                    self.observer.see_command()
            except BaseException:
                if child:
                    child.kill()
                self._listener.close()
                self._discard()
                raise
            if typist:
                typist.start(child)
            self._signals.follow_stops()
            status = child.wait()
            if typist:
                self._typed = typist
                typist.finish()
            if child.output is None:
                outcome = self.close(status)
            else:
                if plan.recorder:
                    plan.recorder.meta.terminal = child.output.size
                    plan.recorder.meta.stdout_is_file = child.output.is_file
                outcome = self.close(status, bytes(child.output.kept), truncated=child.output.truncated)
                if lost := child.output.stdout.failure:
                    problem = f"Cannot write the program's output: {lost.strerror}."
                    outcome.failure = outcome.failure or problem
                    self.plan.say(problem)
            outcome.timed_out, outcome.ending_signal = child.timed_out, child.ending_signal
            if outcome.stopped:  # The user's Ctrl-C came as a key.
                outcome.child_exit, outcome.ending_signal = 128 + signal.SIGINT, signal.SIGINT
            self.keep(outcome, has_crashed=is_crash is not None and is_crash(status))
        return outcome

    def stop(self, child_exit: int | None = None) -> RunOutcome:
        self.keep(outcome := self.close(child_exit))
        return outcome

    def close(
        self, child_exit: int | None = None, stdout: bytes | None = None, *, truncated: bool = False
    ) -> RunOutcome:
        """Stops the gateway and finishes the recording. An old session of that name stays until `keep`."""
        gateway = self.start()
        gateway.stop()
        plan, run, policy = self.plan, gateway.run, self.plan.policy
        run.keep_draws()
        excuse_traces(plan, run.report, run.clients)
        if self._typed and self._typed.failure:
            run.fail(self._typed.failure)
        if not (self._typed and self._typed.has_given_up):
            policy.finish()
        workspace = plan.files.finish(len(plan.source.matcher.outputs.differing) if plan.source else 0)
        self._remove_temporary_files()
        outcome = RunOutcome(
            child_exit=child_exit,
            **asdict(run.report),
            drifts=policy.drifts,
            forked_at=policy.forked_at,
            first_miss=policy.first_miss,
            stdout=stdout,
            workspace=workspace,
            stopped=bool(self._typed and self._typed.was_interrupted),
        )
        if source := plan.source:
            outcome.source = source.session
            given = jsonio.dumps([plan.program.command, source.restored]).decode()
            outcome.placeholders = len(source.matcher.bindings.unfilled | numbers_in(given))
            outcome.stand_in_uuids = source.matcher.bindings.stand_ins
            outcome.forgiven = dict(source.matcher.forgiven)
            outcome.unused_steps = [event.step for event in source.matcher.unused.values()]
            outcome.is_empty = not any(event.numbered for event in source.events)
            if stdout is not None and not self._typed:  # A screen is drawn in another way each time.
                outcome.stdout_matches, forgiven = compare_output(stdout, source)
                outcome.forgiven = dict(source.matcher.forgiven + Counter(forgiven))
        if plan.mode != "record" and policy.forked_at is None:
            self._discard()
        elif recorder := plan.recorder:
            if stdout is not None:
                recorder.keep_stdout(stdout, truncated=truncated)
            if recorder.meta.parent and policy.forked_at is not None:
                recorder.meta.parent.step = policy.forked_at
            recorder.finish(child_exit)
            outcome.written, outcome.meta = recorder.path, recorder.meta
            outcome.failure = recorder.failure or outcome.failure
        return outcome

    def keep(self, outcome: RunOutcome, objection: str = "", *, has_crashed: bool = False) -> None:
        """Lets the closed recording replace the old one, if it is usable. `objection` says why it is not."""
        recorder = self.plan.recorder
        if recorder is None or outcome.written is None:
            return
        try:
            objection = objection or self._objection(outcome, has_crashed)
            put_in_place(
                recorder.draft,
                recorder.path,
                objection=objection,
                interrupted=self._signals.was_interrupted,
                always_judge=self._is_unattended,
            )
        except Unusable as error:
            outcome.not_replaced, outcome.written = error.reason, set_aside(recorder.draft, recorder.path)
            outcome.kept = recorder.path
        except BaseException:
            recorder.discard()
            raise

    def _objection(self, outcome: RunOutcome, has_crashed: bool) -> str:
        if (allowance := self.plan.policy.allowance) and allowance.refusal:
            return f"the live run was {allowance.refusal}."
        if outcome.timed_out:
            return "the live run timed out."
        if outcome.drifts:
            return "the new run drifted."
        if hosts := ", ".join(outcome.bypassed):
            return f"calls to {hosts} bypassed the gateway. To capture them: record --force {outcome.intercept_flags}"
        if outcome.failure:
            return f"the new recording is incomplete. {outcome.failure}"
        return f"the new run crashed with {outcome.child_exit}." if has_crashed else ""

    def abandon(self) -> None:
        """Stops the gateway, and deletes the new session."""
        self.start().stop()
        self._discard()

    def _capture_curl(self, folder: Path) -> None:
        # Other systems take too long to list their servers.
        if self.plan.mode == "record" and sys.platform == "linux":
            from agentrewind_cli.run.curl_ports import CurlPorts

            environ = applied(self._program.environ, self.variables)
            self._network = ports = CurlPorts(folder, environ, self._listener.getsockname()[1])
            self.variables |= ports.variables

    def _starter(self) -> Starter:
        if (view := self.plan.files.view) is None:
            return start_plainly
        if sys.platform == "linux":
            from agentrewind_cli.program.sandbox.private_network import PrivateNetwork
            from agentrewind_cli.program.sandbox.running import Sandbox

            if self.plan.mode == "record":
                return Sandbox(view, self._shared_folders, None).start
            self._network = PrivateNetwork(self._listener.getsockname(), self.plan.stand_in_addresses)
            return Sandbox(view, self._shared_folders, self._network).start
        raise RewindError("The sandbox needs Linux.")

    def _typist(self, streams: Streams) -> "Typist | None":
        if self.plan.source is None:
            return None
        from agentrewind_cli.run.interactive import turns_to_type

        if (turns := turns_to_type(self.plan, streams)) and sys.platform != "win32":
            from agentrewind_cli.run.typist import Typist

            end = "The terminal is yours once the run is live" if self.plan.may_go_live else "Please wait"
            self.plan.say(f"Typing the recorded prompts, and allowing the recorded tools. {end}. Ctrl-C stops it.")
            return Typist(turns, self.plan, streams.stdin or 0)
        return None

    def _feed(self, streams: Streams) -> InputFeed | None:
        source, recorder = self.plan.source, self.plan.recorder
        recorded = source.blob(source.session.meta.stdin) if source else streams.given_stdin
        if recorded is None and not streams.keep_stdin:
            return None
        return InputFeed(recorded, recorder.keep_stdin if recorder else lambda data: None)

    def _remove_temporary_files(self) -> None:
        self._reads.close()
        if self._authority:
            self._authority.close()
        if self._draws:
            self._draws.close()
        self.plan.files.close()

    def _discard(self) -> None:
        self._remove_temporary_files()
        if self.plan.recorder:
            self.plan.recorder.discard()


def _open_draw_folder(plan: Plan) -> DrawFolder | None:
    capture, recorded = plan.recorder.meta.entropy if plan.recorder else None, None
    if source := plan.source:
        capture = source.session.meta.entropy
        draws = [source.matcher.bindings.served(draw, None) for draw in automatic_draws(source.events)]
        recorded = RecordedDraws(draws, unix_ms(source.session.meta.created_at), is_offline=not plan.may_go_live)
    if capture is None:
        return None
    try:
        return DrawFolder(capture, recorded, plan.program.environ, logs=plan.recorder is not None)
    except OSError as error:
        plan.say(f"Clocks and random values stay live: {error.filename}: {error.strerror}. Set TMPDIR to a folder.")
        return None
