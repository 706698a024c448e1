"""Canonical JSON (RFC 8785), and the digests taken of it."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import orjson
import rfc8785

from ace.schemas.errors import AceError

Json: TypeAlias = Any
"""A JSON value at the edge: on its way into a model, or out into the log or a report."""
JsonObject: TypeAlias = dict[str, Json]

_FAST = (
    orjson.OPT_SORT_KEYS
    | orjson.OPT_STRICT_INTEGER
    | orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
)
_ASTRAL = re.compile(rb"[\xf0-\xf4]")
_FLOAT_MARKS = bytes.maketrans(b"[.E", b",ee")


def canonical(value: Json) -> bytes:
    """The RFC 8785 bytes of `value`.

    orjson departs from the standard in two ways only: it prints floats differently, and it sorts
    keys by code point, which differs from UTF-16 order only beyond U+FFFF. Its output is used
    when neither can have happened.
    """
    try:
        fast = orjson.dumps(value, option=_FAST)
    except orjson.JSONEncodeError:
        pass
    else:
        if not _holds_float((value,)) and (fast.isascii() or not _ASTRAL.search(fast)):
            return fast
    try:
        return rfc8785.dumps(value)
    except (rfc8785.CanonicalizationError, UnicodeError, RecursionError) as error:
        raise AceError(f"a value has no canonical JSON form: {error}") from None


def canonical_each(values: Sequence[Json]) -> list[bytes]:
    """`canonical` of each value, at less cost for many small ones."""
    with suppress(orjson.JSONEncodeError):
        fast = [orjson.dumps(value, option=_FAST) for value in values]
        text = b"[" + b",".join(fast) + b"]"
        # orjson writes NaN as null, which shows only on reading it back.
        if is_plain(text) and (b"null" not in text or orjson.loads(text) == list(values)):
            return fast
    return list(map(canonical, values))


def surely_canonical(values: Sequence[Json], text: bytes) -> bool:
    """A quick proof that `text` is the RFC 8785 form of parsed `values`. False proves nothing."""
    with suppress(orjson.JSONEncodeError):
        return is_plain(text) and orjson.dumps(values, option=_FAST) == text
    return False


def is_plain(array: bytes) -> bool:
    """No float, and no character beyond U+FFFF.

    With its digits and sign taken out, a float leaves a point or an exponent right after a key,
    a comma or a bracket. A string can do so too, which only sends the caller the slow way.
    """
    marks = array.translate(_FLOAT_MARKS, b"-0123456789")
    has_float = b'":e' in marks or b",e" in marks
    return not has_float and (array.isascii() or not _ASTRAL.search(array))


def _holds_float(values: Iterable[Json]) -> bool:
    for value in values:
        kind = type(value)
        if kind is str or kind is int or value is None:
            continue
        if isinstance(value, dict):
            if _holds_float(value.values()):
                return True
        elif kind is float or (isinstance(value, list | tuple) and _holds_float(value)):
            return True
    return False


def canonical_line(value: Json) -> bytes:
    return canonical(value) + b"\n"


def json_lines(values: Iterable[Json]) -> bytes:
    return b"".join(map(canonical_line, values))


def pretty(value: Json, *, sort_keys: bool = True) -> bytes:
    """As JavaScript's `JSON.stringify(value, null, 2)` writes it, with a final newline."""

    def lay_out(item: Json, indent: bytes) -> bytes:
        inner = indent + b"  "
        if isinstance(item, dict) and item:
            keys = sorted(item, key=lambda key: key.encode("utf-16-be")) if sort_keys else item
            parts = [canonical(key) + b": " + lay_out(item[key], inner) for key in keys]
            return b"{" + inner + (b"," + inner).join(parts) + indent + b"}"
        if isinstance(item, list | tuple) and item:
            parts = [lay_out(element, inner) for element in item]
            return b"[" + inner + (b"," + inner).join(parts) + indent + b"]"
        return canonical(item)

    return lay_out(value, b"\n") + b"\n"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
