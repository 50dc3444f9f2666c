"""One call of a wrapped tool in a run."""

import atexit
import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from agentrewind import _carry
from agentrewind._errors import GatewayError, SerializationError
from agentrewind._scope import Resumable, about, current
from agentrewind._values.decoding import Decoder
from agentrewind._values.encoding import encode, text_of
from agentrewind_cli.gateway.boundary.client import Answer, ask, ask_async, possible_secrets

_INTERRUPTIONS = ("GeneratorExit", "KeyboardInterrupt", "CancelledError", "Cancelled")
_open_streams: dict["Call", int] = {}
"""Each with the process that began it, as a forked one inherits them."""


class Call:
    def __init__(
        self, url: str, name: str, args: object, ended: Callable[[], None] = lambda: None, *, streams: bool = False
    ) -> None:
        self._url, self._name, self._ended = url, name, ended
        self.inside = Resumable(current.get())
        """To be entered around the tool's own code."""
        self._request = {"name": name, "args": args, "streams": streams, "env": possible_secrets()}
        self._items: list[Any] | None = [] if streams else None
        self._answer: Answer = {}
        self._is_over = False
        self._decoder = Decoder(f"what the tool {name} gave", may_import=lambda: not about(url)["foreign"])

    def begin(self) -> bool:
        """Whether the tool must really run."""
        return self._begun(ask(self._url, "tool/begin", self._request, self._headers()))

    async def begin_async(self) -> bool:
        return self._begun(await ask_async(self._url, "tool/begin", self._request, self._headers()))

    @contextlib.contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception) and type(error).__name__ in _INTERRUPTIONS:
                self.cancel()
            else:
                failure = {"type": type(error).__name__, "message": text_of(error, str)}
                with contextlib.suppress(SerializationError):
                    failure["data"] = encode(error, "the error")
                self._end(error=failure)
            raise

    def keep_result(self, result: object) -> None:
        self._end(result=encode(result, f"the result of the tool {self._name}"))

    def keep_item(self, item: object) -> None:
        assert self._items is not None
        self._items.append(encode(item, f"item {len(self._items)} of the tool {self._name}"))

    def cancel(self) -> None:
        with contextlib.suppress(GatewayError):  # A generator may be collected long after its run.
            self._end(cancelled=True)

    def recorded_result(self) -> Any:
        if failure := self._answer.get("error"):
            raise self._decoder.error(failure)
        return self._decoder.value(self._answer["result"])

    def recorded_items(self) -> Iterator[Any]:
        assert self._items is not None
        for item in self._answer["stream"]:
            self._items.append(None)  # Only their number goes back.
            yield self._decoder.value(item)

    def await_stream_end(self) -> None:
        self._close()
        self._answer = ask(self._url, "tool/wait", {"id": self._answer["id"]})

    async def await_stream_end_async(self) -> None:
        self._close()
        self._answer = await ask_async(self._url, "tool/wait", {"id": self._answer["id"]})

    def _headers(self) -> dict[str, str]:
        return current.get()._replace(site=self._name).headers()

    def _begun(self, answer: Answer) -> bool:
        self._answer = answer
        if self._items is not None:
            _open_streams[self] = os.getpid()
        if answer["action"] != "run":
            self._tell_of_end()
            return False
        _carry.install()
        self.inside.scope = current.get()._replace(site="", parent=answer["id"], inner_url=answer["url"])
        return True

    def _end(self, **ending: object) -> None:
        """Blocking, also under asyncio: tools then end in the recording in the order that the program saw."""
        if not self._is_over:
            self._close()
            ask(self._url, "tool/end", {"id": self._answer["id"], "stream": self._items, **ending})

    def _close(self) -> None:
        self._is_over = True
        self._tell_of_end()
        _open_streams.pop(self, None)

    def _tell_of_end(self) -> None:
        ended, self._ended = self._ended, lambda: None
        ended()


@atexit.register
def close_streams() -> None:
    """A generator that was left half read has not yet told the gateway what it gave."""
    for call, pid in list(_open_streams.items()):
        if pid == os.getpid():
            call.cancel()
