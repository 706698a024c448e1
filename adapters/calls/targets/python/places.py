"""Which files are the user's, and where in them a task or a thread stands."""

import asyncio
import functools
import gc
import inspect
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from ace.adapters.calls.explore.secrets import masked, without_literals
from ace.schemas.calls.sweep import Place

NEIGHBOURS = 3
LONGEST_LINE = 200

OURS = tuple(
    f"{Path(__file__).parents[4] / package}{os.sep}"
    for package in ("adapters", "app", "history", "ledger", "replay", "schemas")
)
"""Not their parent, which in a checkout also holds tests and examples."""
_STANDARD = sysconfig.get_path("stdlib") + os.sep
ASYNCIO = f"{_STANDARD}asyncio{os.sep}"
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_WRAPPERS = frozenset({"async_generator_asend", "async_generator_athrow", "coroutine_wrapper"})
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_HEAD = re.compile(r"\s*(@|(async\s+)?def\b|class\b)")
_SCAFFOLDING = re.compile(r"(^|[/_])(tests?|conftest|mocks?|fakes?|stubs?)([/_]|\.py$)")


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
        code = without_literals(linecache.getline(self.file, self.line)).partition("#")[0]
        words = [word for word in re.findall(r"[^\W\d]\w*", code) if word != "self"]
        function = ".".join(re.findall(r"\w+", self.function.rpartition("<locals>.")[2]))
        return f"{function}:{'-'.join(words[:4]) or 'line'}"

    @property
    def is_scaffolding(self) -> bool:
        return bool(_SCAFFOLDING.search(relative(self.file)))

    @property
    def is_head(self) -> bool:
        """A task that is cancelled before it has begun ends there."""
        return bool(_HEAD.match(linecache.getline(self.file, self.line)))

    def place(self, *, source: bool = False) -> Place:
        file = relative(self.file)
        if not source:
            return Place(file=file, line=self.line)
        first = max(1, self.line - NEIGHBOURS)
        lines = linecache.getlines(self.file)[first - 1 : self.line + NEIGHBOURS]
        shown = [masked(line.rstrip()).expandtabs(4)[:LONGEST_LINE] for line in lines]
        return Place(file=file, line=self.line, first_line=first, source=shown)

    def __str__(self) -> str:
        return f"{relative(self.file)}:{self.line}"


Stack = tuple[Spot, ...]
"""The user's lines of one thread or task, from the inside out."""


def telling(spots: Stack, check: Spot | None = None) -> Spot:
    """The line to name: in the function that made the check, or else the application's deepest."""
    beside_check = (spot for spot in spots if check and spot[:2] == check[:2])
    return next(beside_check, None) or min(spots, key=lambda spot: spot.is_scaffolding)


def relative(file: str) -> str:
    return storable(Path(os.path.relpath(file)).as_posix())


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


@cache
def is_installed(file: str) -> bool:
    return not file.startswith(OURS) and not _INSTALLED.isdisjoint(Path(file).parts)


def is_wrapped(frame: FrameType, own: "OwnFiles") -> bool:
    """Whether a plain function returns to a library's wrapper. One in C, as that of `lru_cache`
    is, has no frame, and shows only in what the caller has called."""
    code, caller = frame.f_code, frame.f_back and frame.f_back.f_code
    if not caller or code.co_flags & _SUSPENDS:
        return False
    if not own[caller.co_filename]:
        return is_installed(caller.co_filename) or caller.co_filename == functools.__file__
    if code.co_name.startswith("<"):
        return False
    if code.co_name not in (*caller.co_names, *caller.co_varnames, *caller.co_freevars):
        return True
    first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    named = inspect.getattr_static(first, code.co_name, frame.f_globals.get(code.co_name))
    return hasattr(type(named), "cache_clear")


class OwnFiles(dict[str, bool]):
    """By file name: whether it is the user's. That is any but Python's and installed packages'."""

    def __init__(self, home: str) -> None:
        """`home` is the file of the user's class, whose package counts wherever it lies."""
        package = [folder for folder in Path(home).parents if folder.parent.name in _INSTALLED]
        self._package = tuple(f"{folder}{os.sep}" for folder in package)
        self[home] = True

    def __missing__(self, file: str) -> bool:
        foreign = file.startswith(("<", *OURS, _STANDARD)) or is_installed(file)
        # A template engine compiles code under the name of its template, or under a made-up one.
        suffix = Path(file).suffix.lower()
        foreign |= not (suffix.startswith(".py") or (not suffix and os.path.isfile(file)))  # noqa: PTH113
        self[file] = not foreign or file.startswith(self._package)
        return self[file]

    def among(self, frames: Iterable[FrameType]) -> Stack:
        return tuple(Spot.of(frame) for frame in frames if self[frame.f_code.co_filename])

    def caller(self) -> Spot | None:
        """The line that called asyncio or ace, if it is the user's."""
        for frame in stack(sys._getframe()):
            if frame.f_code is asyncio.Handle._run.__code__:
                break
            if not (file := frame.f_code.co_filename).startswith((*OURS, ASYNCIO)):
                return Spot.of(frame) if self[file] else None
        return None

    def elsewhere(self, but: Collection[int | None]) -> dict[object, Stack]:
        """Where each other thread stands, and each task of the event loops that they run."""
        found: dict[object, Stack] = {}
        for ident, top in sys._current_frames().items():
            if ident not in but:
                found[ident] = self.among(stack(top))
                for task in (task for loop in loops_in(top) for task in asyncio.all_tasks(loop)):
                    found[task] = self.among(awaiting(task.get_coro()))
        return {key: spots for key, spots in found.items() if spots}


def loops_in(top: FrameType) -> set[asyncio.AbstractEventLoop]:
    """The event loop that a thread runs. One written in C shows only in asyncio's `Runner`."""
    starters = (asyncio.BaseEventLoop.run_forever.__code__, asyncio.Runner.run.__code__)
    owners = [frame.f_locals["self"] for frame in stack(top) if frame.f_code in starters]
    return {getattr(owner, "_loop", owner) for owner in owners} - {None}


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """From the inside out, but not into the code that called ace."""
    while frame and frame.f_code is not as_application.__code__:
        yield frame
        frame = frame.f_back


def as_application(live: Callable[[], object]) -> None:
    live()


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
