"""Writing users' files: whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ace.schemas.errors import AceError


@contextmanager
def staged(target: Path, move: Callable[[Path, Path], object] = Path.replace) -> Iterator[Path]:
    """A path beside `target`, which takes its place if the block succeeds, and else is removed."""
    place = target.resolve()
    stage = place.with_name(f".{place.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        yield stage
        move(stage, place)
    except OSError as error:
        problem = f"{target}: cannot be written ({error.strerror})"
        raise AceError(problem, "check the path and the disk's free space") from None
    finally:
        if os.path.isdir(stage):  # noqa: PTH112 (Path.is_dir raises where the folder is unreadable)
            shutil.rmtree(stage, ignore_errors=True)
        elif os.path.lexists(stage):
            stage.unlink()


def write_stream(stream: TextIO | None, pieces: Iterable[bytes]) -> None:
    """If the reader has gone, as `head` does, the command still ends with its own exit code."""
    if stream is None:
        raise AceError("standard output is closed", "redirect it to a file instead")
    try:
        stream.flush()
        stream.buffer.writelines(pieces)
        stream.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write_file(target: Path, pieces: Iterable[bytes]) -> None:
    """`-` is standard output."""
    if str(target) == "-":
        write_stream(sys.stdout, pieces)
    elif target.is_char_device() or target.is_fifo():
        with target.open("wb") as stream:
            stream.writelines(pieces)
    else:
        _spare_evidence(target)
        with staged(target) as stage, stage.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            # Without this, a crash could leave the new name on an empty file.
            os.fsync(file.fileno())


def _spare_evidence(target: Path) -> None:
    """A slip of the hand must not put a page or an export in the place of what cannot be remade."""
    with suppress(OSError), target.open("rb") as file:
        start = file.read(256)
        if start.startswith((b"SQLite format 3", b"PK\x03\x04")) or b"PRIVATE KEY" in start:
            raise AceError(f"{target}: is a ledger, an archive or a key", "name another file")
