"""One call of a wrapped tool in a run."""

import atexit
import contextlib
import os
from collections import deque
from collections.abc import Iterator
from typing import Any

from agentrewind import _propagation
from agentrewind._errors import GatewayError, SerializationError
from agentrewind._receivers import Receiver
from agentrewind._scope import Resumable, about, current
from agentrewind._values.decoding import ValueDecoder
from agentrewind._values.encoding import encode, text_of
from agentrewind_cli.program.client.connection import JsonAnswer, ask, ask_async, possible_secrets

_INTERRUPTIONS = ("GeneratorExit", "KeyboardInterrupt", "CancelledError", "Cancelled")
_open_streams: dict["Call", int] = {}
"""Maps each unfinished generator call to the process that began it. A forked process inherits this dict."""


class Call:
    def __init__(self, url: str, name: str, args: object, receiver: Receiver, *, streams: bool = False) -> None:
        self._url = url
        self._name = name
        self._receiver = receiver
        self._resumable = Resumable(current.get())
        self._edits: deque[dict[str, Any]] = deque()
        """These recorded changes to the method's object have not been repeated yet."""
        self._request = {"name": name, "args": args, "streams": streams, "env": possible_secrets()}
        self._items: list[Any] | None = [] if streams else None
        self._answer: JsonAnswer = {}
        self._is_over = False
        self._decoder = ValueDecoder(f"what the tool {name} gave", may_import=lambda: not about(url)["foreign"])

    def begin(self) -> bool:
        """Tells the gateway about the call. Returns True if the tool must really run."""
        return self._begun(ask(self._url, "tool/begin", self._request, self._headers()))

    async def begin_async(self) -> bool:
        return self._begun(await ask_async(self._url, "tool/begin", self._request, self._headers()))

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        """The tool's own code runs inside this context."""
        with self._receiver.watched(len(self._items or ())), self._resumable:
            yield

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
        self._receiver.gave(result)
        self._end(result=encode(result, f"the result of the tool {self._name}"))

    def keep_item(self, item: object) -> None:
        assert self._items is not None
        self._receiver.gave(item)
        self._items.append(encode(item, f"item {len(self._items)} of the tool {self._name}"))

    def cancel(self) -> None:
        with contextlib.suppress(GatewayError):  # A generator may be collected long after its run.
            self._end(cancelled=True)

    def recorded_result(self) -> Any:
        if failure := self._answer.get("error"):
            self._repeat_edits()
            raise self._decoder.error(failure)
        result = self._decoder.value(self._answer["result"])
        self._repeat_edits(result)
        return result

    def recorded_items(self) -> Iterator[Any]:
        assert self._items is not None
        for number, item in enumerate(map(self._decoder.value, self._answer["stream"])):
            self._repeat_edits(item, up_to=number)
            self._items.append(None)  # The gateway needs only the number of items.
            yield item

    def await_stream_end(self) -> None:
        self._close()
        self._answer = ask(self._url, "tool/wait", {"id": self._answer["id"]})

    async def await_stream_end_async(self) -> None:
        self._close()
        self._answer = await ask_async(self._url, "tool/wait", {"id": self._answer["id"]})

    def _headers(self) -> dict[str, str]:
        return current.get()._replace(site=self._name).headers()

    def _begun(self, answer: JsonAnswer) -> bool:
        self._answer = answer
        if self._items is not None:
            _open_streams[self] = os.getpid()
        if answer["action"] != "run":
            self._edits.extend(answer.get("effects", {}).get("edits", ()))
            return False
        _propagation.install()
        self._resumable.context = current.get()._replace(site="", parent=answer["id"], inner_url=answer["url"])
        return True

    def _end(self, **ending: object) -> None:
        """This blocks even under asyncio, so that tools are recorded in the order in which they ended."""
        if not self._is_over:
            self._close()
            ending |= {"stream": self._items, "effects": self._receiver.effects()}
            ask(self._url, "tool/end", {"id": self._answer["id"], **ending})

    def _close(self) -> None:
        self._is_over = True
        _open_streams.pop(self, None)
        self._repeat_edits()

    def _repeat_edits(self, result: object = None, up_to: int | None = None) -> None:
        """Repeats the recorded changes to the object. With `up_to`, it stops after those for that item."""
        while self._edits and (up_to is None or self._edits[0].get("item", 0) <= up_to):
            self._receiver.repeat(self._decoder.value(self._edits.popleft()), result)


@atexit.register
def close_streams() -> None:
    """Reports each generator that the program did not read to its end, so that its items are recorded."""
    for call, pid in list(_open_streams.items()):
        if pid == os.getpid():
            call.cancel()
