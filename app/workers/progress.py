"""Progress bars for long work: on standard error, only on a terminal, and only in the command."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 0.5
"""Work that ends sooner shows no bar."""

_wanted = ContextVar("progress wanted", default=False)


@contextmanager
def showing_progress(wanted: bool = True) -> Iterator[None]:
    token = _wanted.set(wanted and sys.stderr.isatty())
    try:
        yield
    finally:
        _wanted.reset(token)


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """`items`, counted on a bar. Work inside it shows no bar of its own while this one is up."""
    if not _wanted.get():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=len(items) if isinstance(items, Sized) else total)
    start = time.monotonic()
    with ExitStack() as shown:
        for item in items:
            if _wanted.get() and time.monotonic() - start > QUIET_SECONDS:
                shown.enter_context(bar)
                shown.callback(_wanted.set, True)
                _wanted.set(False)
            yield item
            bar.advance(task)
