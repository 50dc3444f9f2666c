"""Running a session many times: fork, search, bisect, compare and verify.

The limits of these number types are checked when the SDK converts its arguments to options.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Probability = Annotated[float, Meta(gt=0, lt=1)]


def shared_fields(source: Struct, kind: type[Struct]) -> dict[str, Any]:
    """Returns the fields of `source` that a struct of this kind has too."""
    return {name: value for name, value in asdict(source).items() if name in kind.__struct_fields__}
