"""A Dask cluster as an executor.

Workers are sent bytes and return values. They need the same version of ace, but no access to the
ledger. The scheduler gives the work of a worker that dies to another.
"""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from ace.ledger.journal import harness_version
from ace.schemas.errors import AceError

WAIT_SECONDS = 30


@contextmanager
def open_cluster(address: str) -> Iterator[tuple[Callable[..., Any], int]]:
    """A function that hands out futures, and the number of the workers' threads."""
    try:
        import distributed
    except ImportError:
        raise AceError("--scheduler needs Dask", "install ace with its [dask] extra") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask: Any = distributed
    remedy = "check that the scheduler and its workers are running, with this version of ace"
    try:
        client = dask.Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AceError(f"no Dask scheduler answers at {address} ({error})", remedy) from None

    def submit(function: Callable[[Any], Any], item: Any) -> Any:
        task = _Task(harness_version(), function, item)
        return _Watched(client, client.submit(_Task.run, task, key=f"ace-{secrets.token_hex(16)}"))

    with client:
        try:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
            yield submit, sum(client.nthreads().values())
        except (
            TimeoutError,
            CancelledError,
            dask.KilledWorker,
            dask.comm.CommClosedError,
        ) as error:
            raise AceError(f"the cluster at {address} failed ({error})", remedy) from None


class _Watched:
    """A future that gives up when no worker is left. Dask's own would wait for one for ever."""

    def __init__(self, client: Any, future: Any) -> None:
        self.client, self.future, self.cancel = client, future, future.cancel

    def result(self) -> Any:
        manned = time.monotonic()
        while not self.future.done():
            with suppress(TimeoutError):
                return self.future.result(timeout=1)
            if self.client.nthreads():
                manned = time.monotonic()
            elif time.monotonic() - manned > WAIT_SECONDS:
                raise TimeoutError(f"it has had no worker for {WAIT_SECONDS} seconds")
        return self.future.result(timeout=WAIT_SECONDS)


class _Task:
    """Opaque to Dask, which would otherwise look inside tuples for work of its own."""

    def __init__(self, harness: str, function: Callable[[Any], Any], item: Any) -> None:
        self.harness, self.function, self.item = harness, function, item

    def run(self) -> Any:
        if harness_version() != self.harness:
            problem = f"a worker has ace {harness_version()}, and this is {self.harness}"
            raise AceError(problem, "install the same version on every worker")
        return self.function(self.item)
