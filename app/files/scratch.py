"""Folders for unfinished work, which go even if the process is killed.

The owner holds a lock on its folder, and the system frees that when the owner dies. So a folder
with such a name and a free lock is left over, and only such a one is swept. Where there are no
such locks, as on Windows, none is.
"""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_OURS = re.compile(r"(?:.*\.)?ace-[0-9a-f]{16}\.part", re.S)


@contextmanager
def scratch_folder(beside: Path | None = None) -> Iterator[Path]:
    """A private folder: among the temporary files, or `beside` a path, on its file system."""
    sweep(beside and beside.parent)
    with ExitStack() as undo:
        while True:
            name = f"ace-{secrets.token_hex(8)}.part"
            folder = (
                beside.with_name(f".{beside.name[:50]}.{name}") if beside else _temporary() / name
            )
            folder.mkdir(0o700)
            with suppress(ImportError, OSError):
                undo.enter_context(_locked(folder, wait=True))
            # Until it was locked, another command could take it for left over.
            if folder.exists():
                break
        if beside:
            # By this link the next command finds it, wherever that runs.
            with suppress(OSError):
                (link := _temporary() / name).symlink_to(folder)
                undo.callback(link.unlink, missing_ok=True)
        undo.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def sweep(place: Path | None = None) -> None:
    """Remove what this user's killed commands left there, by default among the temporary files."""
    with suppress(ImportError, OSError):
        place = place or _temporary()
        for name in filter(_OURS.fullmatch, os.listdir(place)):  # noqa: PTH208 (no Path for each)
            with suppress(OSError):
                _remove(place / name)


def _remove(path: Path) -> None:
    folder = path.readlink() if path.is_symlink() else path
    if not (folder.is_absolute() and folder.name.endswith(path.name)):
        return
    with suppress(FileNotFoundError), _locked(folder, wait=False):
        if path.lstat().st_uid == folder.lstat().st_uid == os.geteuid():
            shutil.rmtree(folder)
    if path.is_symlink() and not folder.exists():
        path.unlink()


def _temporary() -> Path:
    return Path(tempfile.gettempdir())


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
