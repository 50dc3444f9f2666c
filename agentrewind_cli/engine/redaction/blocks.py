"""Documents whose kind says that their fields are secret, whatever those are called."""

from collections.abc import Callable, Iterator

from agentrewind_cli.engine.redaction import values
from agentrewind_cli.engine.redaction.names import NameKind
from agentrewind_cli.engine.redaction.spans import SecretSpan
from agentrewind_cli.patterns import lazy_pattern

_REACH, _KEY_REACH = 20_000, 5000
_BOUNDS = ("\n---", "apiVersion:", "kind: ")
_SECRET_KIND = lazy_pattern(r"kind: Secret\s")
_MARGIN = r"(?:[ ]*\d+[\t→:])?"
_DATA = lazy_pattern(rf"(?m)^{_MARGIN}( *)(?:- )?(data|stringData):[ \r]*((?:\n{_MARGIN}\1 +.*)+)")
_ENTRY = lazy_pattern(r"[\w.-]+: +[\"']?([^\s\"']+)")
_BASE64 = lazy_pattern(r"[A-Za-z0-9+/]{6,}=*")
_PRIVATE_PART = lazy_pattern(r"[\"'](?:k|d|p|q|dp|dq|qi)[\"']: ?[\"']([\w-]{20,})")


def _kubernetes_secret(text: str, at: int) -> Iterator[SecretSpan]:
    if not _SECRET_KIND.match(text, at):
        return
    start = max(0, at - _REACH, *(text.rfind(mark, max(0, at - _REACH), at) for mark in _BOUNDS))
    ends = (text.find(mark, at + 1, at + _REACH) for mark in _BOUNDS)
    end = min([at + _REACH, *(end for end in ends if end > at)])
    for data in _DATA.finditer(text, start, end):
        for entry in _ENTRY.finditer(text, *data.span(3)):
            is_encoded = data[2] == "data" and _BASE64.fullmatch(entry[1])
            if is_encoded or values.is_secret(NameKind.KEY, entry[1], is_text=True):
                yield SecretSpan(*entry.span(1), "kubernetes-secret")


def _web_key(text: str, at: int) -> Iterator[SecretSpan]:
    start = max(0, at - _KEY_REACH, text.rfind("{", max(0, at - _KEY_REACH), at))
    end = text.find("}", at, at + _KEY_REACH)
    yield from (SecretSpan(*part.span(1), "web-key") for part in _PRIVATE_PART.finditer(text, start, max(at, end)))


BY_ANCHOR: dict[bytes, Callable[[str, int], Iterator[SecretSpan]]] = {
    b"kind: Secret": _kubernetes_secret,
    b"kty": _web_key,
}
