"""Names, identifiers and digests, as the Go gate of ArdurAI/ardur defines them.

Its digests are taken of Go's own JSON, not of RFC 8785, so they are written out here.
"""

import json
import re
from typing import Annotated, ClassVar

from pydantic import Field, model_validator

from ace.schemas.canonical import Json, JsonObject, sha256
from ace.schemas.model import Model

COMM_BYTES = 15
BASENAME_BYTES = 62

_IDENTIFIER = r"[a-z0-9][a-z0-9._-]{0,63}"
Identifier = Annotated[str, Field(pattern=f"^{_IDENTIFIER}$")]
IdentifierOrEmpty = Annotated[str, Field(pattern=f"^({_IDENTIFIER})?$")]

# Python's own `strip` also takes U+001C to U+001F.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_NAME = re.compile(r"[!-.0-\[\]-~]+")
_GO_ESCAPES = {code: f"\\u{code:04x}" for code in map(ord, "<>&\u2028\u2029")}


def trim(text: str) -> str:
    return text.strip(_SPACE)


def normalised(name: str, most_bytes: int) -> str | None:
    """Printable ASCII with no slash, never folded or cut short. None if `name` is no such name."""
    name = trim(name)
    return name if len(name) <= most_bytes and _NAME.fullmatch(name) else None


def compact(value: Json) -> bytes:
    """With keys in the order given."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.translate(_GO_ESCAPES).encode()


def compact_digest(value: Json) -> str:
    return sha256(compact(value))


class GoModel(Model):
    """Read as Go reads it: null is absent, and a key's letter case is free.

    Unlike in Go, a member may not be given twice under two spellings.
    """

    extensions: ClassVar[tuple[str, ...]] = ()
    """The members that upstream's format does not have, not even as null."""
    extended_schema: ClassVar[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _as_go_reads(cls, value: Json) -> Json:
        if not isinstance(value, dict):
            return value
        known = cls.model_fields
        members = {
            key.casefold() if key.casefold() in known else key: item for key, item in value.items()
        }
        if len(members) < len(value):
            raise ValueError("a member is given twice, in different letter case")
        extended = [key for key in cls.extensions if key in members]
        if extended and members.get("schema_version") != cls.extended_schema:
            raise ValueError(f"{extended[0]} needs the schema {cls.extended_schema}")
        return {key: item for key, item in members.items() if item is not None or key not in known}

    def form(self) -> JsonObject:
        """What digests are taken of: the members in their order, less the empty ones."""
        members = ((key, getattr(self, key)) for key in type(self).model_fields)
        return {key: _form(item) for key, item in members if item not in ("", [], None)}


def _form(value: Json) -> Json:
    if isinstance(value, list):
        return [_form(item) for item in value]
    return value.form() if isinstance(value, GoModel) else value
