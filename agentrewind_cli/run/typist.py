"""Types an interactive recording's turns again. It then quits a replay, or gives a fork's terminal to the user.

It acts only on what the screen shows, so no key goes into a dialog that it does not know.
"""

import sys
import threading
from collections.abc import Callable

from agentrewind_cli import clock
from agentrewind_cli.engine.policies import Warn
from agentrewind_cli.engine.turns import Move, Turns
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.program.child import Child
from agentrewind_cli.program.screen import Screen
from agentrewind_cli.program.streams import OutputTee

assert sys.platform != "win32"

from agentrewind_cli.program.keyboard import Keyboard, tidy_up  # noqa: E402

_ENTER = b"\r"
_LOOK_S = 0.03
_SETTLE_S = 0.3
"""The agent must show the same state for this long before a key follows. It may be in the middle of drawing."""
_AGAIN_S = 1.5
"""An agent ignores Enter just after a paste, or just after it has opened a dialog. So it is pressed again."""
_LOST_S = 10
"""An agent may drop the input that came while it started, or closed a dialog."""
_PATIENCE_S = 30
_SLOWER = 3
"""A tool may take this many times as long as it did in the recording."""
_SIDE_CALLS_S = 5
_ECHOED = 12
_QUOTED_LINES = 6


class _Over(Exception):
    """The run has drifted, forked or ended, or the user has pressed Ctrl-C."""


class _Stuck(Exception):
    """Its text says what the agent did not do."""


class Typist:
    def __init__(self, turns: Turns, plan: Plan, stdin: int) -> None:
        assert plan.source
        self.failure = ""
        self.has_given_up = False
        """It has killed the program, which therefore did not make its other calls."""
        self._turns, self._plan, self._stdin = turns, plan, stdin
        self._matcher = plan.source.matcher
        self._screen = Screen((0, 0))
        self._drawing = threading.Lock()
        self._has_ended = False
        self._state, self._since = "", 0.0
        self._thread: threading.Thread | None = None

    @property
    def was_interrupted(self) -> bool:
        return self._keyboard.was_interrupted

    def attach(self, output: OutputTee) -> int:
        """Returns the program's standard input, which is the terminal that it writes to."""
        terminal = output.stdout.terminal
        assert terminal
        self._keyboard, self._real = Keyboard(self._stdin, terminal.ours, self._has_forked), terminal.real

        def draw(data: bytes) -> None:
            if data and not self._has_forked():
                with self._drawing:
                    self._screen.resize(terminal.size or (0, 0))
                    self._screen.feed(data)

        output.watch = draw
        return output.stdout.child_end

    def start(self, child: Child) -> None:
        self._thread = threading.Thread(target=self._run, args=(child,), daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Call this when the program has ended."""
        self._has_ended = True
        if self._thread:
            self._thread.join()
        self._keyboard.close()
        if self.has_given_up:
            tidy_up(self._real, is_alternate=self._screen.is_alternate)

    def _run(self, child: Child) -> None:
        try:
            self._type_all()
        except _Stuck as stuck:
            lines = [line.strip() for line in self._text().splitlines() if any(map(str.isalnum, line))]
            quoted = " | ".join(lines[-_QUOTED_LINES:])
            self.failure = (
                f"The agent did not {stuck}, so it was stopped. Its screen ended in: {quoted}. "
                "If it asks something, start it by itself, answer that, and try again."
            )
        except _Over:
            pass
        finally:
            is_users = self._has_forked() and not self.was_interrupted
            if not (is_users or self._has_ended):
                self.has_given_up = True
                child.kill_with_descendants()
        while not self._has_ended:
            self._keyboard.relay(_LOOK_S)

    def _type_all(self) -> None:
        last = None
        for move in self._turns.moves:
            self._make(move, last)
            last = move
        if self._turns.obstacle:  # The fork's step is among the moves, and its call is being decided.
            self._wait(lambda: False, "reach the fork's step")
        self._wait(lambda: self._shows("waiting"), "finish its last turn", self._recorded_pause(last, None))
        until = clock.monotonic() + _SIDE_CALLS_S
        self._wait(lambda: not self._matcher.unused or clock.monotonic() > until, "make its last calls")
        self._send(self._turns.preset.quit_command, lambda: False, "quit")

    def _make(self, move: Move, last: Move | None) -> None:
        def is_made() -> bool:
            return move.call.began not in self._matcher.unused

        prompt, step = self._matcher.bindings.value(move.prompt), move.call.step
        is_in_command = last is None and prompt.strip() in map(
            str.strip, self._plan.files.placed(self._plan.program).command
        )
        if prompt and not is_in_command:
            pause = self._recorded_pause(last, None)
            self._wait(lambda: is_made() or self._shows("waiting"), f"wait for the prompt of step {step}", pause)
            if not is_made():
                self._send(prompt, is_made, f"take the prompt of step {step}")
        else:
            # The recording holds the results of these tools, so the user has allowed them.
            self._wait(is_made, f"reach step {step}", self._recorded_pause(last, move), "asking" if last else "")

    def _send(self, text: str, is_taken: Callable[[], bool], goal: str) -> None:
        pastes = self._turns.preset.pastes(text)
        end, again_at = _letters("".join(pastes))[-_ECHOED:], clock.monotonic() + _LOST_S

        def is_shown() -> bool:
            return end in (shown := _letters(self._text())) or "Pasted" in shown

        self._keyboard.paste(pastes)
        self._wait(lambda: is_shown() or (clock.monotonic() > again_at and self._shows("waiting")), goal)
        if not is_shown():
            self._keyboard.paste(pastes)
            self._wait(is_shown, goal)
        # After a word such as `@file`, Enter would choose from a list. The agent drops a space at the end.
        self._keyboard.send(b" ")
        self._state = ""
        self._wait(is_taken, goal, enter_if="waiting")

    def _wait(self, is_done: Callable[[], bool], goal: str, longer_s: float = 0, enter_if: str = "") -> None:
        policy, left, pressed_at = self._plan.policy, _PATIENCE_S + longer_s, -_AGAIN_S
        while True:
            has_drifted = bool(policy.drifts) and not isinstance(policy, Warn)
            if self._has_ended or self.was_interrupted or has_drifted or self._has_forked():
                raise _Over
            if is_done():
                return
            if left < 0:
                raise _Stuck(goal)
            now = clock.monotonic()
            if enter_if and self._shows(enter_if) and now - pressed_at > _AGAIN_S and not self._has_forked():
                self._keyboard.send(_ENTER)
                pressed_at = now
            self._keyboard.relay(_LOOK_S)
            left -= min(clock.monotonic() - now, 1)  # The run may have been suspended.

    def _shows(self, state: str) -> bool:
        now = self._turns.preset.screen_state(self._text()) if self._keyboard.is_raw else ""
        if now != self._state:
            self._state, self._since = now, clock.monotonic()
        is_settled = now == state and clock.monotonic() - self._since >= _SETTLE_S
        if is_settled and state == "asking":
            self._state = ""
        return is_settled

    def _has_forked(self) -> bool:
        return self._plan.policy.forked_at is not None

    def _text(self) -> str:
        with self._drawing:
            return self._screen.text

    def _recorded_pause(self, last: Move | None, following: Move | None) -> float:
        """The seconds that the agent may need after a call: for its answer at --speed, and for the tools in it."""
        if last is None:
            return 0
        answer = (last.call.duration_ms or 0) / 1000 / self._plan.speed if self._plan.speed else 0
        tools = (following.call.time or 0) - (last.call.time or 0) if following else 0
        return answer + _SLOWER * max(0, tools) / 1000


def _letters(text: str) -> str:
    """A screen may break a line anywhere, and may not show every other character."""
    return "".join(character for character in text if character.isalnum())
