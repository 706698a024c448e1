"""Starting the guard's program as a user who may be unable to read where it is kept."""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

SCRATCH = Path("/run/ace/scratch")
"""The only place where the executor may write. It goes with the case."""


def open_named_files(argv: list[str]) -> dict[int, int]:
    """While still root: a descriptor for each word of the command that names a file."""
    opened = {}
    for position, word in enumerate(argv):
        with suppress(OSError):
            if (position or "/" in word) and Path(word).is_file():
                opened[position] = os.open(word, os.O_RDONLY)
    return opened


def launch(argv: list[str], env: dict[str, str], named: dict[int, int]) -> None:
    """Become the guard. A named file that this user cannot read is replaced by a copy."""
    words = list(argv)
    for position, descriptor in named.items():
        path = Path(words[position]).absolute()
        if not os.access(path, os.R_OK):
            copy = SCRATCH / "command" / path.parent.name / path.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            with os.fdopen(descriptor, "rb") as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
                copy.chmod(0o600 | os.fstat(descriptor).st_mode & 0o100)
            path = copy
        if path.is_relative_to(SCRATCH) or not os.access(Path.cwd(), os.X_OK):
            words[position] = str(path)
    if not os.access(Path.cwd(), os.X_OK):
        os.chdir(SCRATCH)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, {"HOME": str(SCRATCH), "TMPDIR": str(SCRATCH)} | env)
    except OSError as error:
        why = error.strerror if "/" in argv[0] else "not on PATH, as far as this user can read it"
        print(f"{argv[0]}: {why}", file=sys.stderr, flush=True)
        os._exit(127)
