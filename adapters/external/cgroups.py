"""A run's cgroup: the one thing of ours that could outlive a killed run.

Its owner holds a lock on it, which the kernel drops when the owner dies. So a cgroup with our name
whose lock is free belongs to a dead run, and only such a one is cleared.
"""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ace.schemas.errors import AceError

_OURS = re.compile(r"ace-external-[0-9a-f]{16}")
_PATIENCE_SECONDS = 30


def find_mount() -> Path | None:
    """Where cgroup v2 is mounted, alone or beside v1."""
    with suppress(OSError):
        for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
            _, place, kind, *_ = line.split()
            if kind == "cgroup2":
                return Path(place.replace("\\040", " "))
    return None


@contextmanager
def own_cgroup(mount: Path) -> Iterator[Path]:
    """A new cgroup below this process's own, so that the limits set on ace hold there too."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    parent = mount / next((line[4:] for line in lines if line.startswith("0::/")), "")
    while True:
        cgroup = (parent if parent.is_dir() else mount) / f"ace-external-{secrets.token_hex(8)}"
        with ExitStack() as stack:
            lock = stack.enter_context(ExitStack())
            stack.callback(_remove, cgroup)
            cgroup.mkdir()
            # Until it is locked, another run may take it for a dead one's and clear it.
            if lock.enter_context(_locked(cgroup)):
                yield cgroup
                return


def clear_leftovers(mount: Path) -> int:
    """Remove what dead runs left, and return how many those were."""
    cleared = 0
    for folder, names, _ in os.walk(mount):
        for cgroup in [Path(folder, name) for name in names if _OURS.fullmatch(name)]:
            names.remove(cgroup.name)
            with _locked(cgroup) as abandoned:
                if abandoned:
                    _remove(cgroup)
                    cleared += 1
    return cleared


@contextmanager
def _locked(cgroup: Path) -> Iterator[bool]:
    """Whether the cgroup is there and its lock is now ours."""
    import fcntl  # Replay imports this module too, on any system.

    with ExitStack() as stack:
        try:
            descriptor = os.open(cgroup, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = cgroup.is_dir()
        except (FileNotFoundError, BlockingIOError):
            held = False
        yield held


def _remove(cgroup: Path) -> None:
    """End every process in it, and return when they are gone."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while cgroup.is_dir():
        with suppress(OSError):
            (cgroup / "cgroup.kill").write_text("1")
        try:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                Path(folder).rmdir()
        except OSError as error:
            if time.monotonic() > deadline:
                problem = f"{cgroup}: cannot be removed ({error.strerror})"
                raise AceError(problem, "the next run will try again") from None
            time.sleep(0.01)
