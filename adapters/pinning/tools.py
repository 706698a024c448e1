"""Running a program to its end: pip, git, or a SUT's own checks. No shell, and a deadline."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ace.schemas.errors import AceError

TIMEOUT_SECONDS = 1800
OUTPUT_BYTES = 16 << 20

# These would point a tool at another repository or interpreter than the one that it is given.
_MISLEADING = re.compile(
    "GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR)|PYTHON(PATH|HOME)"
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class Finished:
    code: int | None
    """None if the time ran out; negative if a signal ended it."""
    out: str
    err: str

    @property
    def last_words(self) -> str:
        """The line that best says why it failed. For messages, never for a run."""
        if self.code is None:
            return "it did not end in time"
        lines = [line.strip() for line in (self.err.strip() or self.out).splitlines()]
        errors = [line for line in lines if line.lower().startswith(("error:", "fatal:"))]
        words = errors[0] if errors else lines[-1] if lines else f"exit status {self.code}"
        return without_credentials(words)[:400]


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def users_environment() -> dict[str, str]:
    """For tools that fetch: they need the user's proxies, indexes and certificates."""
    return {name: value for name, value in os.environ.items() if not _MISLEADING.fullmatch(name)}


def run_tool(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT_SECONDS,
    holding: Sequence[int] = (),
) -> Finished:
    """`holding` are file locks that must last as long as the tool, even if ace is killed."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=cwd,
                env=users_environment() if env is None else env,
                pass_fds=holding,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            problem = f"{argv[0]} cannot be started ({getattr(error, 'strerror', error)})"
            raise AceError(problem, "install it, or check PATH") from None
        try:
            code = child.wait(timeout)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        return Finished(code, _tail(out), _tail(err))


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - OUTPUT_BYTES))
    return file.read().decode(errors="surrogateescape")
