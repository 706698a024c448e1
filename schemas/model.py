"""The base of every model, and the way that a defect in JSON is told to people."""

from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from ace.schemas.canonical import Json, JsonObject
from ace.schemas.errors import AceError
from ace.schemas.ijson import pointer

T = TypeVar("T")

Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Model(BaseModel):
    """Frozen, closed and strict: `true` is no integer and `"1"` no number.

    Strict models take JSON values as they are, so their fields use `list` and `Literal` rather
    than `tuple` and `Enum`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    def dump(self) -> JsonObject:
        """The members that were given, so that a parsed value is written back as it came."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class OpenModel(Model):
    """A model whose format tolerates unknown members."""

    model_config = ConfigDict(extra="ignore")


class Defect(NamedTuple):
    path: str
    """A JSON pointer."""
    message: str


_MESSAGES = {
    "missing": "a required member is missing",
    "extra_forbidden": "an unknown member",
    "string_too_short": "an empty string",
    "string_pattern_mismatch": "a string of the wrong form",
    "literal_error": "not one of the allowed values",
    "union_tag_invalid": "not one of the allowed kinds",
    "union_tag_not_found": "the member that tells its kind is missing",
    "too_short": "too few items",
    "too_long": "too many items",
    "greater_than": "a number out of range",
    "greater_than_equal": "a number out of range",
    "less_than_equal": "a number out of range",
    "model_type": "not an object",
    "model_attributes_type": "not an object",
    "dict_type": "not an object",
    "list_type": "not an array",
    "string_type": "not a string",
    "int_type": "not an integer",
    "float_type": "not a number",
    "bool_type": "not true or false",
}


def defects(error: ValidationError, value: Json) -> list[Defect]:
    """What is wrong with `value`, in our own words.

    Reports quote these, and a report may not change when pydantic rewords its messages.
    """
    return [Defect(_path(detail, value), _message(detail)) for detail in error.errors()]


def _message(detail: ErrorDetails) -> str:
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    return _MESSAGES.get(detail["type"], "an invalid value")


def _path(detail: ErrorDetails, value: Json) -> str:
    """pydantic's location, less the names of union branches, which are no place in the JSON."""
    path: list[str | int] = []
    for position, part in enumerate(detail["loc"], 1):
        is_member = isinstance(value, dict) and part in value
        is_element = isinstance(value, list) and isinstance(part, int)
        is_last = position == len(detail["loc"])
        # A branch is named by its tag, which may also be the name of a member.
        is_tag = is_member and not is_last and part in value.values()
        if is_element or (is_member and not (is_tag and not isinstance(value[part], dict | list))):
            value = value[part]
            path.append(part)
        elif detail["type"] == "missing" and is_last:
            path.append(part)
    return pointer(path)


@cache
def adapter_for(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def validated(shape: type[T], value: Json, where: str, remedy: str = "correct it there") -> T:
    """`value` as a `shape`, or a refusal that names `where` and the first defect's place."""
    try:
        parsed: T = adapter_for(shape).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        path, message = defects(error, value)[0]
        context = error.errors()[0].get("ctx", {})
        wanted = context.get("expected") or context.get("expected_tags") or context.get("pattern")
        hint = f" (expected {wanted})" if wanted else ""
        raise AceError(f"{where}, at {path}: {message}{hint}", remedy) from None
    return parsed
