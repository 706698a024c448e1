"""Python's hooks for tracing and profiling: stopping at lines, and noticing input and output."""

import asyncio
import io
import os
import queue
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from types import FrameType, ModuleType
from typing import Any
from weakref import WeakSet

from ace.adapters.calls.targets.python.connections import connection_of, has_file
from ace.adapters.calls.targets.python.gate import ROLE, Gate, Moment
from ace.adapters.calls.targets.python.older import trace_other_threads
from ace.adapters.calls.targets.python.parking import park_current_task
from ace.adapters.calls.targets.python.places import (
    OURS,
    OwnFiles,
    Spot,
    is_installed,
    is_wrapped,
    stack,
)

_DRIVERS = frozenset(
    [
        "psycopg",
        "psycopg2",
        "aiosqlite",
        "apsw",
        "MySQLdb",
        "mariadb",
        "pyodbc",
        "oracledb",
        "pymssql",
        "duckdb",
        "lmdb",
        "grpc",
        "zmq",
        "confluent_kafka",
        "pycurl",
        "dbm",
        "_dbm",
        "_gdbm",
        "_ssl",
        "subprocess",
        "_multiprocessing",
    ]
)
"""Packages whose input and output no call of Python's own shows."""
_FILE_CALLS = frozenset(
    [
        "open",
        "read",
        "write",
        "unlink",
        "remove",
        "rename",
        "replace",
        "mkdir",
        "rmdir",
        "link",
        "symlink",
        "utime",
        "truncate",
        "stat",
        "lstat",
        "access",
        "listdir",
        "scandir",
        "system",
        "fork",
        "posix_spawn",
    ]
)
_ASKS = frozenset({"stat", "lstat", "access", "listdir", "scandir"})
_WAITS = frozenset({"sleep", "recv", "recv_into", "select", "poll", "waitpid"})
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_SIGNALS = {
    id(method.__code__)  # To hash code is slow.
    for method in (
        threading.Event.set,
        threading.Event.clear,
        threading.Condition.__exit__,
        queue.Queue.put,
        queue.Queue.put_nowait,
    )
}
_WAIT, _START = threading.Condition.wait.__code__, threading.Thread.start.__code__
_SOCKET_CALLS = ("connect", "send", "recv")
_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
_NOT_THE_APPLICATION = frozenset(
    [
        "logging",
        "structlog",
        "loguru",
        "warnings",
        "traceback",
        "linecache",
        "importlib",
        "_frozen_importlib",
        "inspect",
        "_frozen_importlib_external",
        "zipimport",
    ]
)

Edge = tuple[Spot, int | None]
"""A line, and the one that followed it in the same function, if any did."""


@dataclass
class Watch:
    """What the hooks do during one run."""

    gate: Gate
    own: OwnFiles
    serving: set[Spot]
    """Lines that an older thread runs without `run`, as a server does for ace's own calls."""
    listens: bool = False
    edges: dict[Edge, None] | None = None
    """The ways that the user's code took, in order, if they are wanted."""
    cancelled: set[Spot] = field(default_factory=set)
    """Those of its lines at which a task was cancelled."""
    stops_after_waits: bool = False
    """ace can call the class only where it has stopped, so a library's waits are points too."""
    outside: set[str] = field(default_factory=set)
    """The methods that went through a database, a file or a socket."""
    reachable: bool = False
    """Another process could have learnt of the run."""
    threaded: bool = False
    """`revoke` used a lock or an event of threads, so it is meant to be called by another."""
    blocks: bool = False
    """The application's own thread made a blocking call."""
    inside: Callable[[FrameType, str, Any], None] | None = None
    """Gets the profiler's events while a thread is to be held within a line."""


current: Watch | None = None
taking: WeakSet[threading.Thread] = WeakSet()
"""Threads that wait on a `SimpleQueue`, which is written in C and so has no frame."""


def _forget() -> None:
    global current
    current = None


os.register_at_fork(after_in_child=_forget)


def follow() -> None:
    """Start both hooks on this thread. It may outlive its run, so they look for the current one."""
    sys.settrace(trace)
    sys.setprofile(listen)


@contextmanager
def everywhere() -> Iterator[None]:
    """Trace the threads that are there already, and those that they start."""
    before = threading.gettrace()
    trace_other_threads(trace)
    try:
        yield
    finally:
        trace_other_threads(before)


def join_running(own: OwnFiles) -> None:
    """Trace the functions that other threads are already in, such as a worker's endless loop."""
    for ident, top in sys._current_frames().items():
        for frame in stack(top) if ident != threading.get_ident() else ():
            if own[frame.f_code.co_filename]:
                frame.f_trace = _tracer(frame, -1)


def trace(frame: FrameType, event: str, _: object) -> Any:
    code = frame.f_code  # When a finaliser runs is up to the garbage collector.
    if not (watch := current) or not watch.own[code.co_filename] or code.co_name == "__del__":
        return None
    role, at_home = ROLE.get(), threading.current_thread() is watch.gate.home
    if role and role.tracer and role.pending and not at_home:
        return role.tracer(frame, event, None)
    if _on_older_loop(watch.gate) and len(watch.own.among(stack(frame))) == 1:
        _come_to(watch, frame, "step")
    return _tracer(frame, watch.gate.moves if code.co_name in _COMPREHENSIONS else -1)


def _tracer(frame: FrameType, moves: int) -> Any:
    code, last = frame.f_code, frame.f_lineno

    def within(frame: FrameType, event: str, value: Any) -> Any:
        nonlocal last, moves
        if not (watch := current) or is_aces_call():
            return within
        gate, line = watch.gate, frame.f_lineno if event == "line" else None
        if watch.edges is not None and event != "exception":
            watch.edges[Spot(code.co_filename, code.co_qualname, last), line] = None
        elif watch.edges is not None and value[0] is asyncio.CancelledError:
            watch.cancelled.add(Spot.of(frame))
        # A line that loops is one point.
        if line and (not gate.opened or ((line, gate.moves) != (last, moves) and splits(gate))):
            _come_to(watch, frame, "line")
        returns = event == "return" and value is not None and gate.opened
        if returns and splits(gate) and is_wrapped(frame, watch.own):
            _come_to(watch, frame, "step")  # A cache may store the value after it was cleared.
        last, moves = line or last, gate.moves
        return within

    return within


def _come_to(watch: Watch, frame: FrameType, moment: Moment) -> None:
    gate, role, spot = watch.gate, ROLE.get(), Spot.of(frame)
    at_home = threading.current_thread() is gate.home
    if is_aces_call() or (at_home and not (role and gate.opened)):
        return
    older = not role or role.gate is not gate or role.method == "__init__"
    if not gate.opened:
        watch.serving.add(spot)
    elif not (older and spot in watch.serving):
        spots = (spot,) if gate.stop and not gate.explains else watch.own.among(stack(frame))
        actor = (at_home and gate.loop and asyncio.current_task()) or threading.current_thread()
        gate.visit(moment, spots, actor if older else None)
        if _on_older_loop(gate):
            gate.parked = park_current_task(gate) or gate.parked


def is_aces_call() -> bool:
    return bool((role := ROLE.get()) and (role.pending or role.method == "effects"))


def _on_older_loop(gate: Gate) -> bool:
    elsewhere = threading.current_thread() is not gate.home and sys.getprofile() is not listen
    return elsewhere and asyncio._get_running_loop() is not None


def splits(gate: Gate) -> bool:
    """Async code is not split where the revocation could not come in its midst."""
    if threading.current_thread() is gate.home:
        return not gate.loop or (gate.splits_steps and gate.loop.stepping)
    return not _on_older_loop(gate)


def listen(frame: FrameType, event: str, function: Any) -> None:
    if (watch := current) and (inside := watch.inside):
        inside(frame, event, function)
    if event == "c_call":
        owner = function.__self__
        if type(owner) is queue.SimpleQueue and function.__name__ == "get":
            taking.add(threading.current_thread())
        elif (watch := current) and watch.listens:
            if kind := _kind(owner, function.__name__):
                _heard(watch, frame, *kind)
            elif type(owner) in _LOCKS:
                _synchronised(watch, frame)
    elif event == "call":
        if (watch := current) and watch.listens:
            gate = watch.gate
            if gate.visits and is_installed(frame.f_code.co_filename):
                stepped = gate.loop and threading.current_thread() is gate.home
                gate.visits[-1].installed |= not stepped
            if is_driver(frame):
                _heard(watch, frame, True, True, True)
            elif id(frame.f_code) in _SIGNALS and frame.f_back:
                _synchronised(watch, frame.f_back)
            elif frame.f_code is _WAIT and all(it.f_code is not _START for it in stack(frame)):
                _heard(watch, frame, True, False, False)
    elif event != "return" and type(function.__self__) is queue.SimpleQueue:
        taking.discard(threading.current_thread())
    elif event == "c_return" and (watch := current) and watch.stops_after_waits:
        waited = function.__name__ in _WAITS and not watch.own[frame.f_code.co_filename]
        mine = threading.current_thread() is watch.gate.home and not watch.gate.returned
        if waited and mine and (role := ROLE.get()) and not role.pending:
            callers = _callers(frame)
            if any(is_installed(it.f_code.co_filename) for it in callers):
                watch.gate.visit("step", watch.own.among(callers) or watch.gate.home_spots)


def is_wait(frame: FrameType, event: str, function: Any) -> bool:
    """Whether a profiler's event is a call that blocks or leaves the process, other than to log."""
    if event == "c_call":
        waits = _kind(function.__self__, function.__name__) is not None
    else:
        waits = event == "call" and is_driver(frame)
    return waits and _NOT_THE_APPLICATION.isdisjoint(map(_package, _callers(frame)))


def is_driver(frame: FrameType) -> bool:
    return _package(frame) in _DRIVERS


def _synchronised(watch: Watch, caller: FrameType) -> None:
    if watch.own[caller.f_code.co_filename] and (role := ROLE.get()):
        watch.threaded |= role.method == "revoke"


def _callers(frame: FrameType) -> list[FrameType]:
    return list(takewhile(lambda it: not it.f_code.co_filename.startswith(OURS), stack(frame)))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _kind(owner: object, name: str) -> tuple[bool, bool, bool] | None:
    """Whether a call of C blocks, whether it leaves the process, and whether another could tell."""
    kind = type(owner)
    if kind is ModuleType:
        module = owner.__name__  # type: ignore[attr-defined]
        if module in ("posix", "io", "_io") and name in _FILE_CALLS:
            return True, True, name not in _ASKS
        return (True, False, False) if (module, name) == ("time", "sleep") else None
    if kind.__module__ == "builtins":
        return None
    if connection := connection_of(owner):
        return True, True, name.startswith("execute") and has_file(connection)
    if issubclass(kind, socket.socket) and name.startswith(_SOCKET_CALLS):
        return owner.gettimeout() != 0, True, True  # type: ignore[attr-defined]
    if kind in (
        io.TextIOWrapper,
        io.BufferedWriter,
        io.BufferedReader,
        io.BufferedRandom,
        io.FileIO,
    ):
        standard = owner in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        return None if standard else (True, True, True)
    return (True, True, True) if kind.__module__.partition(".")[0] in _DRIVERS else None


def _heard(watch: Watch, frame: FrameType, blocks: bool, leaves: bool, tells: bool) -> None:
    role = ROLE.get()
    if not role or role.method == "__init__" or frame.f_code.co_name.endswith("_self"):
        return  # The last are the event loop's own wake-ups.
    callers = _callers(frame)
    files = [it.f_code.co_filename for it in callers]
    if not any(watch.own[file] or is_installed(file) for file in files):
        return
    if not _NOT_THE_APPLICATION.isdisjoint(map(_package, callers)):
        return
    if leaves:
        watch.outside.add(role.method)
    if role.method == "effects":
        return
    watch.reachable |= tells
    if blocks and (visit := watch.gate.latest.get(threading.current_thread())):
        visit.waits |= visit.moment == "line"
    if blocks and threading.current_thread() is watch.gate.home:
        watch.blocks |= role.method == "run"
        if watch.gate.visits:
            watch.gate.visits[-1].blocked = True
