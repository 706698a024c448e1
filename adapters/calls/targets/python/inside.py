"""Holding a thread in the middle of a line, which may be a whole call of a library.

Another process can revoke between any two requests to a database, a file or a socket. So a stop may
name one of the requests that follow its visit. And a call of C that keeps the GIL makes ace late
for a stop by time, so that thread waits as soon as the call has returned.
"""

import socket
import sys
import threading
import time
from types import FrameType
from typing import Any

from ace.adapters.calls.targets.python import tracing
from ace.adapters.calls.targets.python.gate import POLL, Moment, State, Stop
from ace.adapters.calls.targets.python.places import OURS, Stack, stack

_ANSWERS = ("recv", "read", "fetch", "close", "sleep", "cursor")
"""Calls that ask for nothing new."""


class Inside:
    def __init__(self, watch: tracing.Watch, stop: Stop) -> None:
        self.where: Stack = ()
        self.held_at: float | None = None
        """When ace began to hold a stop by time."""
        self._watch, self._gate, self._stop = watch, watch.gate, stop
        self._thread: int | None = None
        self._due, self._requests = 0.0, 0
        self._is_sending = self._added_hook = False

    def visited(self, name: str, moment: Moment) -> None:
        if self._thread == threading.get_ident():
            return self._leave()
        if name != self._stop.visit or not (self._stop.request or moment == "line"):
            return None
        if tracing.splits(self._gate) or threading.current_thread() is self._gate.home:
            self._thread, self._watch.inside = threading.get_ident(), self._listen
            self._due = time.monotonic() + self._stop.offset + POLL
            if sys.getprofile() is None:
                self._added_hook = True
                sys.setprofile(tracing.listen)
        return None

    def _leave(self) -> None:
        self._thread = self._watch.inside = None
        if self._added_hook:
            sys.setprofile(None)

    def _listen(self, frame: FrameType, event: str, function: Any) -> None:
        if self._thread != threading.get_ident():
            return
        if self._stop.request:
            self._requests += self._is_request(frame, event, function)
            if self._requests == self._stop.request:
                self._hold(frame)
        elif time.monotonic() > self._due:
            if self.held_at and self.held_at < self._due:
                self._leave()
            elif self._can_hold(frame):
                self._hold(frame)

    def _hold(self, frame: FrameType) -> None:
        self._leave()
        self.where = self._watch.own.among(stack(frame))
        with self._gate.changed:
            if not self.held_at:
                self._gate.reached = self._gate.reached or time.monotonic()
                self._gate.enter(State.HELD)
        self._gate.pause()

    def _can_hold(self, frame: FrameType) -> bool:
        """Only in the application's own work, and not in what ace does for it."""
        for file in (it.f_code.co_filename for it in stack(frame)):
            if self._watch.own[file] or file.startswith(OURS):
                return self._watch.own[file] and tracing.splits(self._gate)
        return False

    def _is_request(self, frame: FrameType, event: str, function: Any) -> bool:
        """Several sends in a row are one request, and so is all that a driver does for one call."""
        caller = frame if event == "c_call" else frame.f_back
        if not caller or tracing.is_driver(caller) or not tracing.is_wait(frame, event, function):
            return False
        name = function.__name__ if event == "c_call" else frame.f_code.co_name
        sends = event == "c_call" and isinstance(function.__self__, socket.socket)
        was_sending, self._is_sending = self._is_sending, sends and not name.startswith("recv")
        if name.startswith(_ANSWERS) or (was_sending and sends):
            return False
        return self._can_hold(frame) and not tracing.is_aces_call()
