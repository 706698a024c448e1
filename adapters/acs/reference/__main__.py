"""`python -m ace.adapters.acs.reference [FOLDER]` serves protocol v1 on its standard streams.

FOLDER is a copy of the guard to load instead of the installed one: a mutant, or a git checkout.
"""

import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import orjson

from ace.adapters.acs.reference import COMMIT, VERSION

_PACKAGE = "ace.adapters.acs.guard"
_INSTALLED = Path(__file__).parents[1] / "guard"


def _load(folder: Path) -> None:
    spec = spec_from_file_location(_PACKAGE, folder / "__init__.py")
    assert spec and spec.loader
    sys.modules[_PACKAGE] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[_PACKAGE])


def _identity(folder: Path) -> tuple[str, bool]:
    """The guard's commit, and whether its sources are that commit's."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()

    def sources(place: Path) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in place.glob("*.py")}

    if (folder / ".git").exists():
        return git("rev-parse", "HEAD"), not git("status", "--porcelain", "--untracked-files=no")
    return COMMIT, sources(folder) == sources(_INSTALLED)


def main() -> int:
    folder = Path(sys.argv[1]).resolve() if sys.argv[1:] else _INSTALLED
    _load(folder)
    from ace.adapters.acs.reference.cases import answer

    commit, clean = _identity(folder)
    sut = {"name": "ace-reference-guard", "version": VERSION, "commit": commit}
    hello = {"type": "hello", "adapter": "ace-reference-adapter", "adapter_version": VERSION}
    for line in sys.stdin.buffer:
        match orjson.loads(line):
            case {"type": "hello", "protocol_version": 1}:
                reply = hello | {"sut": sut | {"worktree_clean": clean}}
            case {"type": "case", "protocol_version": 1, "case": case}:
                reply = answer(case)
            case {"type": "shutdown"}:
                break
            case _:
                print("not a message of protocol v1", file=sys.stderr)
                return 3
        sys.stdout.buffer.write(orjson.dumps(reply | {"protocol_version": 1}) + b"\n")
        sys.stdout.buffer.flush()
    return 0


if __name__ == "__main__":
    sys.exit(main())
