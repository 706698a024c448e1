"""Strict JSON parsing (I-JSON, RFC 7493), so that no two readers can see different values.

Refused: duplicate keys, NaN and infinities, lone surrogates, numbers beyond ±(2^53-1) however
they are spelled, and nesting past `MAX_DEPTH`. A whole number is an `int` even when written `5.0`,
as it is once it has been through the log.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import orjson

from ace.schemas.canonical import Json, is_plain
from ace.schemas.errors import AceError

MAX_DEPTH = 128
MAX_INTEGER = 2**53 - 1

_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def pointer(path: Iterable[str | int]) -> str:
    """The JSON pointer of a path; the root is written `/`."""
    return "/" + "/".join(str(part).replace("~", "~0").replace("/", "~1") for part in path)


def too_deep(value: Json, limit: int = MAX_DEPTH) -> bool:
    level = [value] if isinstance(value, dict | list | tuple) else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list | tuple)
        ]
        if not level:
            return False
    return True


def parse(data: str | bytes, where: str) -> Json:
    """Exactly one JSON value. `where` names the text in a refusal."""
    if isinstance(data, bytes) and is_plain(b"[" + data):
        # A compact line, as adapters write it. Had it a duplicate key or too large an integer, it
        # would not come out the same again.
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            value = orjson.loads(data)
            deep = data.count(b"[") + data.count(b"{") > MAX_DEPTH and too_deep(value)
            if not deep and orjson.dumps(value, option=orjson.OPT_STRICT_INTEGER) == data:
                return value
    try:
        text = data.decode() if isinstance(data, bytes) else data
    except UnicodeDecodeError as error:
        raise AceError(f"{where}: byte {error.start} is not UTF-8", "write UTF-8") from None
    values = parse_lines(text, where)
    first = next(values, None)
    if first is None:
        raise AceError(f"{where}: is empty", "give one JSON value")
    if second := next(values, None):
        raise AceError(f"{where}, line {second[0]}: a second value follows", "keep only one")
    return first[1]


def parse_lines(text: str, where: str) -> Iterator[tuple[int, Json]]:
    """Each value with the line that it starts on. A value may span lines, but not share one."""
    decoder = _Decoder()
    line, counted, end = 1, 0, 0
    while (start := _skip_space(text, end)) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        if end and text.find("\n", end, start) < 0:
            place = text.count("\n", 0, start) + 1
            raise AceError(f"{where}, line {place}: text follows the JSON value", "remove it")
        value, end = decoder.read(text, start, where, line)
        yield line, value


def _skip_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


@dataclass(frozen=True)
class _Refused:
    """Stands in for a value that is not I-JSON, until its place in the document is known."""

    problem: str
    remedy: str


class _Decoder:
    def __init__(self) -> None:
        self.suspect = False
        self.decode = json.JSONDecoder(
            object_pairs_hook=self.object,
            parse_int=self.whole_if_possible,
            parse_float=self.whole_if_possible,
            parse_constant=lambda name: self.refuse(f"{name} is not JSON", "write null instead"),
        ).raw_decode

    def read(self, text: str, start: int, where: str, line: int) -> tuple[Json, int]:
        try:
            value, end = self.decode(text, start)
            deep = text.count("[", start, end) + text.count("{", start, end) > MAX_DEPTH
            if deep and too_deep(value):
                raise RecursionError
        except json.JSONDecodeError as error:
            place = f"{where}, line {error.lineno}, column {error.colno}"
            if error.msg.startswith("Unterminated") or _skip_space(text, error.pos) == len(text):
                raise AceError(f"{place}: the JSON is cut off", "get a whole copy") from None
            raise AceError(f"{place}: not JSON ({error.msg})", "correct it there") from None
        except RecursionError:
            problem = f"{where}, line {line}: nested more than {MAX_DEPTH} levels deep"
            raise AceError(problem, "flatten that value") from None
        if self.suspect or _ESCAPED_SURROGATE.search(text, start, end):
            for path, refused in _refusals(value, ()):
                alone = line == 1 and _skip_space(text, end) == len(text)
                place = "at" if alone else f"line {line}, at"
                problem = f"{where}, {place} {pointer(path)}: {refused.problem}"
                raise AceError(problem, refused.remedy)
        return value, end

    def refuse(self, problem: str, remedy: str) -> _Refused:
        self.suspect = True
        return _Refused(problem, remedy)

    def object(self, pairs: list[tuple[str, Json]]) -> Json:
        members = dict(pairs)
        if len(members) == len(pairs):
            return members
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        return self.refuse(f"duplicate key {key[:80]!r}", "keep only one")

    def number(self, text: str) -> Json:
        number = float(text)
        if abs(number) > MAX_INTEGER:
            return self.refuse(
                f"the number {text[:40]} is beyond ±(2^53-1)", "write it as a string"
            )
        return number

    def whole_if_possible(self, text: str) -> Json:
        number = self.number(text)
        return int(number) if type(number) is float and number.is_integer() else number


def _refusals(
    value: Json, path: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], _Refused]]:
    match value:
        case _Refused():
            yield path, value
        case str() if _SURROGATE.search(value):
            yield path, _Refused("a string holds a lone surrogate", "remove or complete the escape")
        case dict():
            for key, member in value.items():
                yield from _refusals(key, path)
                yield from _refusals(member, (*path, key))
        case list():
            for index, element in enumerate(value):
                yield from _refusals(element, (*path, index))
