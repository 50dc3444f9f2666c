"""From JSON back to Python values. No constructor or validator runs again, where that can be avoided."""

import base64
import contextlib
import json
from collections.abc import Callable
from typing import Any

from agentrewind._errors import SerializationError, ToolError
from agentrewind._values import classes
from agentrewind._values.encoding import text_of
from agentrewind._values.forms import BYTES, TYPE, form_named


class ValueDecoder:
    """`may_import` returns True if the session is trusted to name a module that is not imported yet."""

    def __init__(self, what: str, may_import: Callable[[], bool]) -> None:
        self._what, self._may_import = what, may_import
        self._classes: dict[str, type | None] = {}

    def value(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self.value(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        if len(stored) == 1 and isinstance(stored.get(BYTES), str):
            return base64.b64decode(stored[BYTES])
        if not isinstance(name := stored.get(TYPE), str):
            return self._fields(stored)
        try:
            return self._typed(name, stored)
        except SerializationError:
            raise
        except Exception as error:
            problem = f"Cannot rebuild the {name} in {self._what}: {type(error).__name__}: {error}."
            raise SerializationError(problem, "If its class has changed, record the session again.") from error

    def error(self, failure: dict[str, Any]) -> BaseException:
        """Rebuilds an exception. A failure from another language or from a fork has only a type name and a message."""
        data, message = failure.get("data"), failure["message"]
        if isinstance(data, dict) and "bases" in data and isinstance(error := self.value(data), BaseException):
            return error
        name = f"builtins:{failure.get('type') or 'ToolError'}"
        return self._exception(name, {"args": [message], "str": message})

    def _fields(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {key: self.value(item) for key, item in stored.items()}

    def _class(self, name: str) -> Any:
        if name not in self._classes:
            self._classes[name] = classes.find(name, self._may_import)
        return self._classes[name]

    def _typed(self, name: str, stored: dict[str, Any]) -> Any:
        if form := form_named(name):
            return form.rebuild(self.value(stored["value"]))
        if {"bases", "args", "str", "repr"} <= stored.keys():
            return self._exception(name, stored)
        if ":" not in name:  # The user's own dict has a `$type` key.
            return self._fields(stored)
        cls = None if name.startswith("custom:") else self._class(name)
        if cls is None:
            problem = f"Cannot rebuild {self._what}: the type {name.removeprefix('custom:')} is not known here."
            raise SerializationError(problem, "Import it, or register its serializer, before the tool is called.")
        if "$json" in stored:
            return cls.model_validate_json(json.dumps(stored["$json"]))
        fields = self._fields({key: item for key, item in stored.items() if key != TYPE})
        return _BUILDERS[classes.kind_of(cls)](cls, fields)

    def _exception(self, name: str, stored: dict[str, Any]) -> BaseException:
        """Rebuilds an exception in its own class. If that fails, it makes a class of that name on the nearest base."""
        if name == classes.VALIDATION_ERROR:
            with contextlib.suppress(Exception):
                error: BaseException = self._class(name).from_exception_data(*self.value(stored["details"]))
                if str(error) == stored["str"]:
                    return error
        args, attributes = self.value(stored["args"]), self._fields(stored.get("attributes", {}))
        texts = {f"__{show.__name__}__": stored[show.__name__] for show in (str, repr) if show.__name__ in stored}
        for base in filter(None, map(self._class, [name, *stored.get("bases", ())])):
            if base in (Exception, BaseException) and classes.name_of(base) != name:
                break
            with contextlib.suppress(Exception):
                error = _bare_exception(base, args, attributes)
                is_same = all(text_of(error, getattr(base, method)) == text for method, text in texts.items())
                getattr(error, "__notes__", None)  # Raises if its `__getattr__` needs something that was left out.
                if is_same and base is self._class(name):
                    return error
            with contextlib.suppress(Exception):
                return _bare_exception(_lookalike(name, base, texts), args, attributes)
        return _bare_exception(_lookalike(name, ToolError, texts), args, attributes)


def _bare_exception(cls: Any, args: list[Any], attributes: dict[str, Any]) -> BaseException:
    base = classes.builtin_base(cls)
    error: BaseException = base.__new__(cls, *args)
    base.__init__(error, *args)
    for name, value in attributes.items():
        with contextlib.suppress(AttributeError):
            object.__setattr__(error, name, value)
    return error


def _lookalike(name: str, base: type, texts: dict[str, str]) -> type:
    """Makes a class with the recorded name, `str` and `repr`, because frameworks send these to the model."""
    module, _, qualname = name.partition(":")
    methods = {method: lambda self, text=text: text for method, text in texts.items()}
    return type(qualname.rpartition(".")[2], (base,), {"__module__": module, "__getattr__": _absent, **methods})


def _absent(error: BaseException, name: str) -> None:
    raise AttributeError(f"{type(error).__name__} has no recorded attribute {name!r}")


def _dataclass(cls: Any, fields: dict[str, Any]) -> Any:
    value = object.__new__(cls)
    for name, item in fields.items():
        object.__setattr__(value, name, item)
    return value


def _model(cls: Any, fields: dict[str, Any]) -> Any:
    unset, private = fields.pop("$unset", ()), fields.pop("$private", None)
    defaults = {
        name: field.get_default(call_default_factory=True, validated_data=fields)
        for name, field in cls.model_fields.items()
        if name not in fields and not field.is_required()
    }
    known = defaults | fields
    extra = {name: item for name, item in fields.items() if name not in cls.model_fields}
    state = {
        "__dict__": {name: known[name] for name in cls.model_fields if name in known},
        "__pydantic_fields_set__": set(fields) - set(unset),
        "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": private or ({} if cls.__private_attributes__ else None),
    }
    model = cls.__new__(cls)
    model.__setstate__(state)
    return model


_BUILDERS: dict[classes.ClassKind | None, Callable[[Any, dict[str, Any]], Any]] = {
    "enum": lambda cls, fields: cls(fields["value"]),
    "model": _model,
    "dataclass": _dataclass,
    "namedtuple": lambda cls, fields: cls._make(fields[name] for name in cls._fields),
}
