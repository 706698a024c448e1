"""Values set aside in a temporary file, so that memory need not hold a whole run."""

import os
import pickle
from collections.abc import Iterator
from typing import IO, Any


def unspool(spool: IO[bytes]) -> Iterator[Any]:
    """What this process pickled into a temporary file of its own."""
    end = spool.seek(0, os.SEEK_END)
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)
