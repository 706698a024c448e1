"""Which files are the user's, and where in them a task or a thread stands."""

import gc
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from ace.schemas.calls.points import Place

NEIGHBOURS = 3
LONGEST_LINE = 200

_OURS = str(Path(__file__).parent) + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_ASYNCIO = f"{_STANDARD}asyncio{os.sep}"
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_WRAPPERS = frozenset({"async_generator_asend", "async_generator_athrow", "coroutine_wrapper"})


class Spot(NamedTuple):
    file: str
    function: str
    line: int

    @classmethod
    def of(cls, frame: FrameType) -> "Spot":
        code = frame.f_code
        return cls(code.co_filename, code.co_qualname, frame.f_lineno or code.co_firstlineno)

    @classmethod
    def head(cls, code: CodeType) -> "Spot":
        return cls(code.co_filename, code.co_qualname, code.co_firstlineno)

    @property
    def label(self) -> str:
        """Names the line by its words, so that it keeps its name when it moves."""
        code = linecache.getline(self.file, self.line).partition("#")[0]
        words = [word for word in re.findall(r"[^\W\d]\w*", code) if word != "self"]
        function = ".".join(re.findall(r"\w+", self.function.rpartition("<locals>.")[2]))
        return f"{function}:{'-'.join(words[:4]) or 'line'}"

    def place(self) -> Place:
        first = max(1, self.line - NEIGHBOURS)
        lines = linecache.getlines(self.file)[first - 1 : self.line + NEIGHBOURS]
        source = [line.rstrip().expandtabs(4)[:LONGEST_LINE] for line in lines]
        file = relative(self.file)
        return Place(
            file=file, function=self.function, line=self.line, first_line=first, source=source
        )

    def __str__(self) -> str:
        return f"{relative(self.file)}:{self.line}"


def relative(file: str) -> str:
    return storable(Path(os.path.relpath(file)).as_posix())


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class OwnFiles(dict[str, bool]):
    """By file name: whether it is the user's. That is any but Python's and installed packages'."""

    def __init__(self, home: str) -> None:
        """`home` is the file of the user's class, whose package counts wherever it lies."""
        package = [folder for folder in Path(home).parents if folder.parent.name in _INSTALLED]
        self._package = tuple(f"{folder}{os.sep}" for folder in package)
        self[home] = True

    def __missing__(self, file: str) -> bool:
        foreign = file.startswith(("<", _OURS, _STANDARD)) or _INSTALLED & set(Path(file).parts)
        self[file] = not foreign or file.startswith(self._package)
        return self[file]

    def innermost(self, frames: Iterator[FrameType]) -> Spot | None:
        return next((Spot.of(frame) for frame in frames if self[frame.f_code.co_filename]), None)

    def caller(self) -> Spot | None:
        """The line that called asyncio, if it is the user's."""
        for frame in stack(sys._getframe()):
            if not (file := frame.f_code.co_filename).startswith((_OURS, _ASYNCIO)):
                return Spot.of(frame) if self[file] else None
        return None


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """From the inside out."""
    while frame:
        yield frame
        frame = frame.f_back


def awaiting(waiter: object) -> Iterator[FrameType]:
    """The frames of a suspended coroutine, from the inside out."""
    frames: list[FrameType] = []
    while waiter is not None:
        if type(waiter).__name__ in _WRAPPERS:  # These have no attribute for what they wrap.
            waiter = next(iter(gc.get_referents(waiter)), None)
            continue
        for own, inner in (
            ("cr_frame", "cr_await"),
            ("ag_frame", "ag_await"),
            ("gi_frame", "gi_yieldfrom"),
        ):
            if frame := getattr(waiter, own, None):
                frames.append(frame)
                waiter = getattr(waiter, inner, None)
                break
        else:
            break
    return reversed(frames)
