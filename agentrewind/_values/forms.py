"""The types that are stored as one simpler value: the standard library's, and those that users register."""

import builtins
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

TYPE = "$type"
BYTES = "$bytes"

_SECOND_TIME = "[fold=1]"
_T = TypeVar("_T")


class Form(NamedTuple):
    name: str
    simplify: Callable[[Any], Any]
    rebuild: Callable[[Any], Any]


_registered: dict[type, Form] = {}


def register_serializer(
    cls: type[_T], dump: Callable[[_T], Any], load: Callable[[Any], _T], *, name: str | None = None
) -> None:
    """Lets tools take and return instances of `cls` and its subclasses.

    `dump` gives any value that can be recorded, and `load` gets that value back. Sessions know the type by `name`,
    by default the class's own.
    """
    _registered.pop(cls, None)
    _registered[cls] = Form(f"custom:{name or cls.__qualname__}", dump, load)


def form_of(cls: type) -> Form | None:
    if _registered and (base := next((base for base in cls.__mro__ if base in _registered), None)):
        return _registered[base]
    is_standard = cls.__module__.partition(".")[0] in sys.stdlib_module_names
    return _STANDARD.get(_ALIASES.get(cls.__name__, cls.__name__)) if is_standard else None


def form_named(name: str) -> Form | None:
    return _STANDARD.get(name) or next((form for form in reversed(_registered.values()) if form.name == name), None)


def _lazy(name: str) -> Callable[..., Any]:
    """Returns a callable whose module is imported only when it is called."""
    module, _, attribute = name.partition(".")
    return lambda *args, **kwargs: getattr(import_module(module), attribute)(*args, **kwargs)


def _pairs(mapping: Any) -> list[list[Any]]:
    return [[key, value] for key, value in mapping.items()]


def _moment_text(moment: Any) -> str:
    """Returns ISO 8601 text, with the zone's name in brackets as in RFC 9557."""
    zone = getattr(moment.tzinfo, "key", None)
    return str(moment.isoformat()) + (f"[{zone}]" if zone else "") + (_SECOND_TIME if moment.fold else "")


def _moment(kind: str, text: str) -> Any:
    iso, _, zone = text.removesuffix(_SECOND_TIME).removesuffix("]").partition("[")
    moment = getattr(import_module("datetime"), kind).fromisoformat(iso)
    if zone:
        moment = moment.replace(tzinfo=_lazy("zoneinfo.ZoneInfo")(zone))
    return moment.replace(fold=1) if text.endswith(_SECOND_TIME) else moment


_FACTORIES = ("list", "dict", "set", "int", "float", "str")


def _default_dict(mapping: Any) -> list[Any]:
    factory = mapping.default_factory
    is_builtin = any(factory is getattr(builtins, name) for name in _FACTORIES)
    return [factory.__name__ if is_builtin else factory, dict(mapping)]


def _rebuilt_default_dict(parts: list[Any]) -> Any:
    return _lazy("collections.defaultdict")(getattr(builtins, parts[0]) if parts[0] in _FACTORIES else None, parts[1])


_ALIASES = {"PosixPath": "Path", "WindowsPath": "Path"}
_FORMS = (
    Form("tuple", list, tuple),
    Form("set", list, set),
    Form("frozenset", list, frozenset),
    Form("dict", _pairs, dict),
    Form("float", repr, float),
    Form("complex", repr, complex),
    Form("bytearray", bytes, bytearray),
    Form("range", lambda span: [span.start, span.stop, span.step], lambda parts: range(*parts)),
    Form("datetime", _moment_text, lambda text: _moment("datetime", text)),
    Form("time", _moment_text, lambda text: _moment("time", text)),
    Form("date", str, lambda text: _moment("date", text)),
    Form("timedelta", lambda t: [t.days, t.seconds, t.microseconds], lambda parts: _lazy("datetime.timedelta")(*parts)),
    Form("Decimal", str, _lazy("decimal.Decimal")),
    Form("Fraction", str, _lazy("fractions.Fraction")),
    Form("UUID", str, _lazy("uuid.UUID")),
    Form("Path", str, _lazy("pathlib.Path")),
    Form("PurePosixPath", str, _lazy("pathlib.PurePosixPath")),
    Form("PureWindowsPath", str, _lazy("pathlib.PureWindowsPath")),
    Form("OrderedDict", _pairs, _lazy("collections.OrderedDict")),
    Form("Counter", dict, _lazy("collections.Counter")),
    Form("defaultdict", _default_dict, _rebuilt_default_dict),
    Form("deque", lambda queue: [list(queue), queue.maxlen], lambda parts: _lazy("collections.deque")(*parts)),
    Form("SimpleNamespace", vars, lambda fields: _lazy("types.SimpleNamespace")(**fields)),
    Form("CompletedProcess", vars, lambda fields: _lazy("subprocess.CompletedProcess")(**fields)),
)
_STANDARD = {form.name: form for form in _FORMS}
