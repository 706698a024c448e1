"""JSON as a JavaScript peer reads and writes it, which is wider than I-JSON.

Every number is a double, the last of duplicate keys wins, bytes that are not UTF-8 become U+FFFD,
and a string may hold a lone surrogate.
"""

import json
import re
from typing import NoReturn

from ace.schemas.canonical import Json, canonical
from ace.schemas.errors import AceError
from ace.schemas.ijson import MAX_INTEGER, too_deep

MAX_DEPTH = 256
"""Fixed, so that what is read does not depend on how much stack is left."""

_SURROGATE = re.compile("[\ud800-\udfff]")


def read(line: bytes) -> Json:
    """As `JSON.parse`. Raises `ValueError`."""
    try:
        value = json.loads(
            line.decode(errors="replace"),
            parse_int=_number,
            parse_float=_number,
            parse_constant=_no_constant,
        )
        if too_deep(value, MAX_DEPTH):
            raise RecursionError
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value


def _number(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= MAX_INTEGER else number


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def write(value: Json) -> bytes:
    """Canonical JSON, with lone surrogates escaped. An infinity raises `AceError`."""
    try:
        return canonical(value)
    except AceError:
        return _write(value)


def _write(value: Json) -> bytes:
    match value:
        case str():
            return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
        case list():
            return b"[" + b",".join(map(_write, value)) + b"]"
        case dict():
            members = [_write(key) + b":" + _write(value[key]) for key in sorted(value, key=order)]
            return b"{" + b",".join(members) + b"}"
    return canonical(value)


def order(text: str) -> bytes:
    """Sorts strings by UTF-16 code unit."""
    return text.encode("utf-16-be", "surrogatepass")


def well_formed(value: Json) -> Json:
    """With U+FFFD for each lone surrogate, which neither a model nor a report can hold."""
    match value:
        case str():
            return _SURROGATE.sub("\ufffd", value)
        case list():
            return list(map(well_formed, value))
        case dict():
            return dict(zip(map(well_formed, value), map(well_formed, value.values()), strict=True))
    return value
