"""The one reader of users' files.

It takes JSON or JSON Lines; UTF-8, UTF-16 or UTF-32, with or without a BOM; CRLF; gzip; and `-`
for standard input. A file's digest is taken after undoing all of those.
"""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import IO, TypeVar

from ace.schemas import ijson
from ace.schemas.canonical import Json, json_lines, sha256
from ace.schemas.errors import AceError
from ace.schemas.events import Document
from ace.schemas.model import validated

T = TypeVar("T")

DEFAULT_LIMIT_MIB = 256

_SMALL_BYTES = 8 << 20
_MOST_INFLATION = 150


@dataclass(frozen=True)
class InputFile:
    name: str
    sha256: str
    """Of the text as UTF-8 with LF line ends: what a corpus or a profile is bound by."""
    raw_sha256: str
    """Of the bytes as they came. For the journal, never for a run."""
    lines: list[tuple[int, Json]]
    """Each top-level value with the line that it starts on. There is at least one."""

    @property
    def value(self) -> Json:
        """The file's only value."""
        if len(self.lines) > 1:
            problem = f"{self.name}, line {self.lines[1][0]}: a second value follows the first"
            raise AceError(problem, "keep only one")
        return self.lines[0][1]

    @property
    def items(self) -> list[tuple[str, Json]]:
        """The elements of one array, or else the lines, each with its place for messages."""
        if len(self.lines) == 1 and isinstance(self.value, list):
            return [(f"{self.name}, item /{index}", item) for index, item in enumerate(self.value)]
        return [(f"{self.name}, line {line}", value) for line, value in self.lines]

    @property
    def document(self) -> Document:
        return Document(sha256=self.sha256, content=self.value)

    def parse(self, shape: type[T]) -> T:
        return validated(shape, self.value, self.name)

    def parse_items(self, shape: type[T]) -> list[T]:
        return [validated(shape, item, place) for place, item in self.items]


def read_json(path: Path | str, *, limit: int | None = None, name: str | None = None) -> InputFile:
    """Parse a file of at most `limit` bytes. Messages call it `name`, by default its path."""
    name = name or _name(path)
    with _refusing(name):
        text, raw_sha256 = _read(path, limit, name)
        text = _unix(text)
        lines = list(ijson.parse_lines(text, name))
        if not lines:
            raise AceError(f"{name}: the file is empty", "check the step that wrote it")
        return InputFile(name, sha256(text.encode()), raw_sha256, lines)


def read_value(value: Json, name: str) -> InputFile:
    """A Python value, held to the same limits as a file. A list is taken as JSON Lines."""
    try:
        data = json_lines(value if isinstance(value, list) and len(value) > 1 else [value])
    except (TypeError, RecursionError, AceError) as error:
        raise AceError(f"{name}: not JSON ({error})", "use only JSON's types") from None
    return InputFile(name, sha256(data), sha256(data), [*ijson.parse_lines(data.decode(), name)])


def read_text(path: Path | str, *, limit: int | None = None, name: str | None = None) -> str:
    """A file that is not JSON: a key, a checkpoint."""
    name = name or _name(path)
    with _refusing(name):
        return _unix(_read(path, limit, name)[0])


def read_der_or_text(path: Path | str, *, limit: int) -> bytes | str:
    """Certificates come either way. DER opens with a long sequence, as no valid text does."""
    name = _name(path)
    with _refusing(name):
        data = _unpacked(path, limit, name)[0]
        is_der = data[:2] in (b"\x30\x80", b"\x30\x81", b"\x30\x82")
        return data if is_der else _unix(_decode(data, name))


def read_patch(path: Path) -> str:
    """A diff of a CRLF file keeps its carriage returns. One that was itself saved so loses them."""
    with _refusing(str(path)):
        text = _read(path, None, str(path))[0]
    return _unix(text) if text.partition("\n")[0].endswith("\r") else text


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")


def check_sibling_digest(path: Path, file: InputFile, *, required: bool = False) -> None:
    """Compare a file with the `.sha256` beside it."""
    if str(path) == "-":
        return
    sibling = path.with_name(path.name.removesuffix(".gz")).with_suffix(".sha256")
    if (required or sibling.exists()) and read_text(sibling).lower().split()[:1] != [file.sha256]:
        problem = f"{file.name}: its SHA-256 is {file.sha256}, not the one in {sibling.name}"
        raise AceError(problem, "restore the file, or update the digest if you meant the change")


def find_above(start: Path, relative: str) -> Path | None:
    """`relative`, in the nearest of `start` and the folders above it that has it."""
    folder = start.resolve()
    for root in (folder, *folder.parents):
        try:
            if (root / relative).is_file():
                return root / relative
        except (OSError, ValueError):
            continue
    return None


def find_in_checkout(relative: str, hint: Path | None) -> Path | None:
    """A file of the checkout that the file `hint`, or else the working directory, is in."""
    return (hint and find_above(hint.parent, relative)) or find_above(Path(), relative)


def package_data(package: str, *parts: str) -> Path:
    """A file or folder shipped in `profiles` or `history`."""
    return Path(str(files(f"ace.{package}"))).joinpath(*parts)


def _name(path: Path | str) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise AceError(f"{name}: the gzip data is damaged or cut off", "get a whole copy") from None
    except OSError as error:
        raise AceError(f"{name}: cannot be read ({error.strerror})", "check the path") from None
    except MemoryError:
        raise AceError(f"{name}: too large for this machine's memory", "split it") from None


def _read(path: Path | str, limit: int | None, name: str) -> tuple[str, str]:
    data, raw_sha256 = _unpacked(path, limit, name)
    return _decode(data, name), raw_sha256


def _unpacked(path: Path | str, limit: int | None, name: str) -> tuple[bytes, str]:
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as stream:
        data = _bounded(stream, limit, name)
    raw_sha256 = sha256(data)
    if data.startswith(b"\x1f\x8b"):
        packed, data = len(data), _bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), limit, name)
        if len(data) > max(_SMALL_BYTES, _MOST_INFLATION * packed):
            problem = f"{name}: unpacks to over {_MOST_INFLATION} times its size, as a bomb does"
            raise AceError(problem, "if you trust it, unpack it first")
    return data, raw_sha256


def _bounded(stream: IO[bytes] | gzip.GzipFile, limit: int | None, name: str) -> bytes:
    most = limit or _default_limit()
    data = io.BytesIO()
    while piece := stream.read(min(1 << 20, most + 1 - data.tell())):
        data.write(piece)
    if data.tell() > most:
        remedy = "make it smaller" if limit else "split it, or raise ACE_MAX_INPUT_MIB"
        raise AceError(f"{name}: larger than the limit of {most:,} bytes", remedy)
    return data.getvalue()


def _default_limit() -> int:
    setting = os.environ.get("ACE_MAX_INPUT_MIB") or str(DEFAULT_LIMIT_MIB)
    if not setting.isdecimal():
        raise AceError(f"ACE_MAX_INPUT_MIB is {setting!r}", "set it to a whole number of MiB")
    return int(setting) << 20


def _decode(data: bytes, name: str) -> str:
    encoding = json.detect_encoding(data)
    remedy = "save it as UTF-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise AceError(f"{name}, line {line}: not valid text", remedy) from None
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise AceError(f"{name}, line {line}: binary data, not text", remedy)
    return text
