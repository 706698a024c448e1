"""A call's arguments are kept only as a digest, which their spelling does not change."""

import json
from contextlib import suppress

from pydantic_core import to_jsonable_python

from ace.schemas.canonical import canonical, sha256
from ace.schemas.errors import AceError

TEXT = "text:"


def digest(arguments: object) -> str:
    """Of a value, or of the value that a text of JSON stands for."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            return TEXT + sha256(str(arguments).encode(errors="replace"))
    with suppress(AceError):
        return sha256(canonical(arguments))
    try:
        plain = to_jsonable_python(arguments, bytes_mode="hex", fallback=repr)
        with suppress(AceError):
            return sha256(canonical(plain))
        return sha256(json.dumps(plain, sort_keys=True).encode())
    except (ValueError, RecursionError):
        return TEXT + sha256(ascii(arguments).encode())


def digest_of_object(arguments: object) -> str | None:
    """For a trace, where anything but a JSON object was hidden, shortened or reworded."""
    if isinstance(arguments, dict) or (isinstance(arguments, str) and arguments[:1] == "{"):
        found = digest(arguments)
        return None if found.startswith(TEXT) else found
    return None
