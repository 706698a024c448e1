"""Writing users' files: whole or not at all."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ace.app.files.scratch import scratch_folder
from ace.schemas.errors import AceError


def claim(stage: Path, place: Path) -> None:
    """Move to a place that is free, or an empty folder. Of two that try at once, one fails."""
    if stage.is_dir():
        stage.rename(place)
        return
    try:
        place.hardlink_to(stage)
    except OSError:
        # Not every file system has links. This too fails if the name is taken.
        place.touch(exist_ok=False)
        stage.replace(place)


@contextmanager
def staged(target: Path, move: Callable[[Path, Path], object] = claim) -> Iterator[Path]:
    """A path near `target`, which is moved there if the block succeeds, and else is removed."""
    place = target.resolve()
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(place) as folder:
            yield folder / "new"
            move(folder / "new", place)
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR) and os.path.lexists(place):
            raise AceError(f"{target}: already exists", "give --out a new path") from None
        problem = f"{target}: cannot be written ({error.strerror})"
        raise AceError(problem, "check the path and the disk's free space") from None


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


def write_file(target: Path, pieces: Iterable[bytes], *, new: bool = False) -> None:
    """`-` is standard output. A `new` file never takes the place of another."""
    if str(target) == "-":
        write_stream(sys.stdout, pieces)
    elif target.is_char_device() or target.is_fifo():
        with target.open("wb") as stream:
            stream.writelines(pieces)
    else:
        _spare_evidence(target)
        with staged(target, claim if new else Path.replace) as stage, stage.open("xb") as file:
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
