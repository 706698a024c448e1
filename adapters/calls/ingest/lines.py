"""The text of a file of any size, a line or a JSON value at a time."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ace.schemas.errors import AceError

T = TypeVar("T")

Lines = Iterator[tuple[int, bytes]]
"""Each line as UTF-8, with its number."""

MOST_VALUE_BYTES = 256 << 20


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def lines_of(path: Path) -> Iterator[Lines]:
    with opened(path) as stream:
        yield numbered(stream, name_of(path))


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    name = name_of(path)
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer
            if str(path) != "-":
                stream = stack.enter_context(path.open("rb", buffering=1 << 20))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), 1 << 20)
            yield stream
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise AceError(f"{name}: the gzip data is damaged or cut off", "get a whole copy") from None
    except UnicodeError:
        raise AceError(f"{name}: not valid text", "save it as UTF-8, with no compression") from None
    except OSError as error:
        raise AceError(f"{name}: cannot be read ({error.strerror})", "check the path") from None


def numbered(stream: io.BufferedReader, name: str) -> Lines:
    lines: Iterator[bytes] = iter(partial(stream.readline, MOST_VALUE_BYTES), b"")
    if (encoding := json.detect_encoding(stream.peek(4)[:4])) != "utf-8":
        text = io.TextIOWrapper(stream, encoding)
        lines = map(str.encode, iter(partial(text.readline, MOST_VALUE_BYTES), ""))
    for number, line in enumerate(lines, 1):
        if len(line) >= MOST_VALUE_BYTES:
            raise _too_large(name, number)
        yield number, line


def json_values(lines: Lines, name: str, decode: Callable[[bytes], T]) -> Iterator[tuple[int, T]]:
    """One value a line, or values that are laid out over many, each with its first line."""
    held, first = bytearray(), 0
    for number, line in lines:
        if not held:
            if line.isspace():
                continue
            first = number
        elif len(held) > MOST_VALUE_BYTES:
            raise _too_large(name, first)
        if held:
            held += line
            # In a laid-out value, only the last line closes a bracket at the margin.
            if line[:1] not in b"}]":
                continue
        try:
            value = _decoded(held or line, name, first, decode)
        except _Unfinished:
            held = held or bytearray(line)
            continue
        held = bytearray()
        yield first, value
    if held:
        try:
            yield first, _decoded(held, name, first, decode)
        except _Unfinished:
            problem = f"{name}, line {first}: the JSON that begins here is cut off"
            raise AceError(problem, "get a whole copy, or wait until it is written") from None


class _Unfinished(Exception):
    pass


def _decoded(data: Any, name: str, line: int, decode: Callable[[bytes], T]) -> T:
    try:
        return decode(data)
    except AceError as error:
        raise AceError(f"{name}, line {line}: {error.problem}", error.remedy) from None
    except msgspec.ValidationError as error:
        raise AceError(f"{name}, line {line}: {error}", "correct it there") from None
    except (msgspec.DecodeError, RecursionError) as error:
        if "truncated" in str(error):
            raise _Unfinished from None
        problem = f"{name}, line {line}: not valid JSON ({str(error).partition(': ')[2] or error})"
        remedy = "export it as JSON, whole and with one value a line"
        if name.lower().endswith((".csv", ".tsv")):
            remedy = "give a table with --decisions or --effects"
        raise AceError(problem, remedy) from None


def _too_large(name: str, line: int) -> AceError:
    problem = f"{name}, line {line}: one value is larger than {MOST_VALUE_BYTES >> 20} MiB"
    return AceError(problem, "write one request or fact a line; such a file may have any size")
