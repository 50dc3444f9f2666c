"""The base of every stored value. It is apart from the events, which a hook has no time to import."""

from msgspec import Struct


class JsonStruct(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """A value that is stored as a JSON object with camelCase keys."""
