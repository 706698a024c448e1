"""Values set aside in a temporary file, so that memory need not hold a whole run."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypeVar

from ace.schemas.errors import AceError

K = TypeVar("K")
V = TypeVar("V")

_IN_MEMORY_BYTES = 4 << 20


def unspool(spool: IO[bytes]) -> Iterator[Any]:
    """What this process pickled into a temporary file of its own."""
    end = spool.seek(0, os.SEEK_END)
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


def spooled() -> "tempfile.SpooledTemporaryFile[bytes]":
    """A temporary file that reaches the disk only if it grows large."""
    return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)


def no_room(error: OSError) -> AceError:
    problem = f"{error.filename or tempfile.gettempdir()}: {error.strerror}"
    return AceError(problem, "free some space, or set TMPDIR to another folder")


class Shelf(Mapping[K, V]):
    """A dict of which only the keys stay in memory. Each look-up gives a new copy."""

    def __init__(self) -> None:
        self._file = spooled()
        self._places: dict[K, tuple[int, int]] = {}
        self._turn = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __setitem__(self, key: K, value: V) -> None:
        data = pickle.dumps(value)
        try:
            with self._turn:
                self._places[key] = self._file.seek(0, os.SEEK_END), len(data)
                self._file.write(data)
        except OSError as error:
            raise no_room(error) from None

    def __getitem__(self, key: K) -> V:
        start, size = self._places[key]
        with self._turn:
            self._file.seek(start)
            value: V = pickle.loads(self._file.read(size))
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[K]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
