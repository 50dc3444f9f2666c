"""From Python values to JSON."""

import base64
import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from agentrewind._errors import SerializationError
from agentrewind._values import classes
from agentrewind._values.forms import BYTES, TYPE, form_of

_REGISTER = "Convert it first, or call agentrewind.register_serializer for its type."
_FIXES = {
    "coroutine": "Put @agentrewind.tool directly on the `async def`.",
    "generator": "Put @agentrewind.tool directly on the function that yields.",
    "async_generator": "Put @agentrewind.tool directly on the function that yields.",
}


def encode(value: object, what: str) -> Any:
    """Encodes a value so that it can be rebuilt. `what` names the value in an error."""
    return _Encoder(what, _REGISTER, rebuildable=True).whole(value)


def describe(value: object, what: str, fix: str = _REGISTER) -> Any:
    """Encodes a value for comparison. Equal values give the same JSON, even if their class moves to another module."""
    return _Encoder(what, fix, rebuildable=False).whole(value)


def outline(value: object, what: str, steady: Callable[[Any], Any]) -> Any:
    """Works like `describe`, but passes each part through `steady`, and only names a part that cannot be recorded."""
    return _Outliner(what, steady).whole(value)


class _Unfit(Exception):
    """A value cannot be recorded. Each enclosing value adds to `path`, so no path is built unless there is an error."""

    def __init__(self, problem: str, fix: str = "") -> None:
        self.problem, self.fix, self.path = problem, fix, ""


class _Encoder:
    def __init__(self, what: str, fix: str, *, rebuildable: bool) -> None:
        self._what, self._fix, self._rebuildable = what, fix, rebuildable
        self._enclosing: set[int] = set()

    def whole(self, value: object) -> Any:
        try:
            return self._value(value)
        except _Unfit as unfit:
            problem = f"Cannot record {self._what}: ${unfit.path} {unfit.problem}."
            raise SerializationError(problem, unfit.fix or self._fix) from None
        except RecursionError:
            raise SerializationError(f"Cannot record {self._what}: it is nested too deeply.", self._fix) from None

    def _value(self, value: Any, step: str | int = "") -> Any:
        cls = type(value)
        if value is None or cls in (str, int, bool) or (cls is float and math.isfinite(value)):
            return value
        if cls is bytes:
            return {BYTES: base64.b64encode(value).decode()}
        try:
            if id(value) in self._enclosing:
                raise _Unfit("contains itself", "Break the cycle.")
            self._enclosing.add(id(value))
            try:
                return self._composite(value, cls)
            finally:
                self._enclosing.discard(id(value))
        except _Unfit as unfit:
            if step != "":
                is_name = isinstance(step, str) and step.isidentifier()
                unfit.path = (f".{step}" if is_name else f"[{step!r}]") + unfit.path
            raise

    def _composite(self, value: Any, cls: type) -> Any:
        if cls is list or (cls is tuple and not self._rebuildable):
            return [self._value(item, index) for index, item in enumerate(value)]
        if cls is dict:
            return self._dict(value)
        if form := form_of(cls):
            simple = self._value(form.simplify(value))
            return {TYPE: form.name, "value": self._unordered(simple) if cls in (set, frozenset) else simple}
        if kind := classes.kind_of(cls):
            name = classes.name_of(cls) if self._rebuildable else cls.__name__
            return {TYPE: name, **getattr(self, f"_{kind}")(value)}
        if not self._rebuildable and (plain := _plain(value)) is not None:
            return self._value(plain)
        name = classes.name_of(cls).replace(":", ".").removeprefix("builtins.")
        raise _Unfit(f"is of the type {name}", _FIXES.get(name, ""))

    def _dict(self, value: dict[Any, Any]) -> Any:
        value = value.copy()  # Another thread may be adding to it.
        if TYPE not in value and BYTES not in value and all(type(key) is str for key in value):
            return self._fields(value)
        pairs = [[self._value(key), self._value(item, _step(key))] for key, item in value.items()]
        return {TYPE: "dict", "value": self._unordered(pairs)}

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._value(item, name) for name, item in fields.items()}

    def _unordered(self, items: list[Any]) -> list[Any]:
        return items if self._rebuildable else sorted(items, key=lambda item: json.dumps(item, sort_keys=True))

    def _enum(self, member: Any) -> dict[str, Any]:
        return {"value": self._value(member.value)}

    def _namedtuple(self, value: Any) -> dict[str, Any]:
        return self._fields(value._asdict())

    def _dataclass(self, value: Any) -> dict[str, Any]:
        fields = [field for field in dataclasses.fields(value) if self._rebuildable or field.compare]
        named = {field.name: getattr(value, field.name) for field in fields if hasattr(value, field.name)}
        # `__post_init__` may have added attributes, and a replay does not run it.
        return self._fields(named | getattr(value, "__dict__", {}) if self._rebuildable else named)

    def _model(self, model: Any) -> dict[str, Any]:
        try:
            fields = self._fields(dict(model))
            private = self._fields(model.__pydantic_private__ or {}) if self._rebuildable else {}
        except _Unfit:
            if (document := _own_json(model)) is None:
                raise
            return {"$json": document}
        if not self._rebuildable:
            return fields
        unset = [name for name in fields if name not in model.model_fields_set]
        return fields | ({"$unset": unset} if unset else {}) | ({"$private": private} if private else {})

    def _exception(self, error: BaseException) -> dict[str, Any]:
        """This never fails. A part that cannot be recorded, such as a connection, is left out."""
        reduced = classes.builtin_base(type(error)).__reduce__(error)
        state = reduced[2] if len(reduced) > 2 and isinstance(reduced[2], dict) else {}
        attributes = {}
        for name, item in state.items():
            with contextlib.suppress(_Unfit):
                attributes[name] = self._value(_response_outline(item) or item)
        args = [self._or_text(argument) for argument in reduced[1]]
        bases = [classes.name_of(base) for base in type(error).__mro__[1:] if issubclass(base, BaseException)]
        described = {"args": args, "attributes": attributes, "str": text_of(error, str), "repr": text_of(error, repr)}
        if classes.name_of(type(error)) == classes.VALIDATION_ERROR:
            described["details"] = self._or_text([error.title, error.errors(include_url=False)])  # type: ignore[attr-defined]
        return described | ({"bases": bases} if self._rebuildable else {})

    def _or_text(self, value: object) -> Any:
        try:
            return self._value(value)
        except _Unfit:
            return text_of(value, str)


class _Outliner(_Encoder):
    def __init__(self, what: str, steady: Callable[[Any], Any]) -> None:
        super().__init__(what, _REGISTER, rebuildable=False)
        self._steady = steady

    def _value(self, value: Any, step: str | int = "") -> Any:
        try:
            return super()._value(self._steady(value), step)
        except _Unfit:
            return f"<{type(value).__name__}>"


def text_of(value: object, show: Any) -> str:
    try:
        return str(show(value))
    except Exception:
        return f"<{type(value).__name__}>"


def _response_outline(value: object) -> SimpleNamespace | None:
    """Keeps the status and text of the response in an error of requests or httpx. It never reads an unread body."""
    fields = getattr(value, "__dict__", {})
    if not isinstance(fields.get("status_code"), int) or classes.kind_of(type(value)) or form_of(type(value)):
        return None
    body = {"text": getattr(value, "text", "")} if isinstance(fields.get("_content"), bytes) else {}
    return SimpleNamespace(status_code=fields["status_code"], **body)


def _step(key: object) -> str | int:
    return key if isinstance(key, str | int) else text_of(key, repr)


def _plain(value: object) -> object:
    """Converts an instance of a subclass to its built-in base type."""
    if isinstance(value, Mapping):
        return dict(value)
    bases: tuple[Any, ...] = (str, int, float, bytes, list, tuple, set, frozenset)
    return next((base(value) for base in bases if isinstance(value, base)), None)


def _own_json(model: Any) -> Any:
    """Returns pydantic's own JSON for a model with fields such as URLs, if the model can be rebuilt from it."""
    with contextlib.suppress(Exception):
        text = model.model_dump_json(by_alias=True, round_trip=True, warnings=False)
        if type(model).model_validate_json(text) == model:
            return json.loads(text)
    return None
