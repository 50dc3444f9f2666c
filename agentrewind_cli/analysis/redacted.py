"""Any session as it may be shown to others: a log redacted, and a recording checked against today's rules."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.matching.bindings import Bindings
from agentrewind_cli.engine.reading import codec_of, sent_request
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import AnyEvent, Event, HttpCall, Request
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.split import Split
from agentrewind_cli.store.annotations import Annotation, read_annotations
from agentrewind_cli.store.importing import whole_words
from agentrewind_cli.store.sources import loaded_events

_T = TypeVar("_T")


def with_all_secrets_known(attempt: Callable[[list[Redactor]], _T]) -> _T:
    """Repeat `attempt` until it learns no new secret. It must add each redactor that it uses to the list.

    A secret that only a late event reveals is still readable in the earlier events. The rules remember it, so the next
    attempt redacts it everywhere.
    """
    while True:
        redactors: list[Redactor] = []
        result = attempt(redactors)
        if not any(redactor.learned for redactor in redactors):
            return result


class RedactedSession(Session):
    """The vault is never opened. Read this inside `with_all_secrets_known`, since a late event can reveal a secret."""

    def __init__(self, source: Session, rules: Rules, registry: Registry) -> None:
        self._source, self._rules, self._registry = source, rules, registry
        self.redactor = Redactor(rules, registry.secret_headers, taken=source.meta.redaction.total)
        self._no_vault = Bindings({})
        meta = source.meta
        shown = replace(meta, origin="redacted", title=self._text(whole_words(meta.title)))
        shown.project, shown.tags = self._text(meta.project), list(map(self._text, meta.tags))
        shown.extra = self.redactor.value(meta.extra)
        super().__init__(self._text(source.id), source.path, shown)
        self.skipped = source.skipped
        self.history = True
        """Whether a request keeps the messages that an earlier one held. Without them, reading takes linear time."""

    def again(self) -> "RedactedSession":
        """The same session, redacted from its first event with all that is known now."""
        return RedactedSession(self._source, self._rules, self._registry)

    def events(self) -> Iterator[Event]:
        is_log = self._source.meta.origin == "log"
        for event in loaded_events(self._source) if is_log else self._source.stream():
            yield self._call(event) if isinstance(event, HttpCall) else self._redacted(event, None)

    def _call(self, call: HttpCall) -> Event:
        codec = codec_of(call, self._registry)
        short = replace(call, request=_newest(call.request), override=_newest(call.override), variant=None)
        if not self.history:
            return self._redacted(short, codec)
        whole = self._redacted(call, codec)
        if (sent := sent_request(whole)) and (newest := sent_request(short)):
            brief = self._redacted(HttpCall(request=newest), codec).request or sent
            sent.body = _KnownBody(sent.body, brief.body)
        return whole

    def _redacted(self, event: AnyEvent, codec: Codec | None) -> AnyEvent:
        is_log = self._source.meta.origin == "log"
        return self.redactor.event(event if is_log else self._no_vault.served(event, codec, whole=True), codec)

    def annotations(self) -> list[Annotation]:
        return [replace(each, text=self._text(each.text)) for each in read_annotations(self._source)]

    def _text(self, text: str) -> str:
        return str(self.redactor.shown(text))


class _KnownBody(Body):
    """A redacted body that knows which messages are new. Otherwise a timeline would parse the history at every step."""

    def __init__(self, whole: Body, newest: Body) -> None:
        super().__init__()
        self._whole, self._newest = whole, newest

    @property
    def data(self) -> bytes:
        return self._whole.data

    def split(self) -> Split | None:
        return self._whole.split()

    def newest(self) -> Body:
        return self._newest


def _newest(request: Request | None) -> Request | None:
    return request and replace(request, body=request.body.newest())
