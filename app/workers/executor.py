"""Spreading work. Results come back in the order of the work, so the bytes never depend on how."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from ace.app.workers.collector import collect_seldom
from ace.schemas.errors import AceError

T = TypeVar("T")
R = TypeVar("R")
Spread = Callable[[Callable[[Any], Any], Iterator[Any]], Iterator[Any]]


class Executor(Protocol):
    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Lazily and in order. The function, the items and the results must pickle."""


class Inline:
    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return map(function, items)


INLINE = Inline()


@dataclass(frozen=True)
class Workers:
    """Any pool that hands out futures, with a bounded amount of work in flight."""

    submit: Callable[..., Any]
    window: int

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        flying: deque[Any] = deque()
        try:
            for item in items:
                flying.append(self.submit(function, item))
                if len(flying) >= self.window:
                    yield flying.popleft().result()
            while flying:
                yield flying.popleft().result()
        finally:
            for future in flying:
                future.cancel()


def spreading(executor: Executor, together: int = 8, few: int = 2) -> Spread:
    """A `map` for items too small to be sent to a worker alone, such as spans.

    They go `together` at a time. Starting workers costs more than a `few` such batches do.
    """

    def spread(function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
        if executor is INLINE:
            yield from map(function, items)
            return
        # What is wrong with an earlier item must come out first, as it does in one process.
        refusals: list[AceError] = []
        rest = _until_refused(items, refusals)
        batches = iter(lambda: list(islice(rest, together)), [])
        first = list(islice(batches, few + 1))
        chosen = executor if len(first) > few else INLINE
        for results in chosen.map(partial(_each, function), chain(first, batches)):
            yield from results
        if refusals:
            raise refusals[0]

    return spread


def _until_refused(items: Iterator[T], refusals: list[AceError]) -> Iterator[T]:
    try:
        yield from items
    except AceError as error:
        refusals.append(error)


def _each(function: Callable[[T], R], batch: list[T]) -> list[R]:
    return list(map(function, batch))


@contextmanager
def open_executor(jobs: int = 1, scheduler: str | None = None) -> Iterator[Executor]:
    """This process alone, `jobs` processes, or the workers of a Dask scheduler."""
    if scheduler:
        from ace.app.workers.cluster import open_cluster

        with open_cluster(scheduler) as (submit, threads):
            yield Workers(submit, 4 * threads)
    elif jobs > 1:
        with _open_pool(jobs) as pool:
            yield pool
    else:
        yield INLINE


@contextmanager
def _open_pool(jobs: int) -> Iterator[Executor]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor

    import pebble

    # Not fork: this process has threads and open database connections.
    context: Any = multiprocessing.get_context("spawn")
    pool: Any = pebble.ProcessPool(jobs, initializer=_start_worker, context=context)
    try:
        yield Workers(lambda function, item: pool.schedule(_work, [function, item]), 4 * jobs)
    except (pebble.ProcessExpired, BrokenExecutor):
        raise AceError("a worker process died", "repeat the command with --jobs 1") from None
    finally:
        # Each worker is told to end, and is killed if it has not after three seconds.
        pool.stop()
        pool.join()


def _work(function: Callable[[T], R], item: T) -> R:
    try:
        return function(item)
    except SystemExit:
        # The pool would catch it, and hand the unwound worker its next item.
        os._exit(2)


def _start_worker() -> None:
    """A worker that is told to end unwinds, so that it leaves no adapter running."""

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise SystemExit(2)

    collect_seldom()
    # Ctrl-C is for its parent. Unlike SIG_IGN, a handler is not passed on to an adapter.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, unwind)
