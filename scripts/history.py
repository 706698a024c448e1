"""Records the shipped pins again.

    python scripts/history.py check [--times N] [PIN...]     compare with the digests in history/
    python scripts/history.py write [--key KEY] [PIN...]     replace the archives, and the table

Each lock in profiles/revocation/locks is a pin. Without --key, `write` signs with a new key whose
private half is thrown away, and adds the public half to history/.
"""

import argparse
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import runtime_table
from packaging.version import Version

from ace.app.runs import history
from ace.app.tracks.revocation.subjects import shipped_locks
from ace.schemas.revocation.agents import TOOL_KINDS

ONE_KIND_OF_TOOL = {"tenuo"}
"""It runs no tool itself, so the kind cannot matter."""


def ace(folder: str, *arguments: object) -> str:
    command = [sys.executable, "-m", "ace.app.cli", "--ledger", "ledger.db", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1, 3):
        sys.exit(f"failed: ace {' '.join(command[5:])}")
    return done.stdout


def runs_of(pin: str) -> dict[str, str]:
    """Each run's name with its kind of tool. A package's newest pin is run with every kind."""
    package, version = pin.split("@")
    versions = [it.split("@")[1] for it in shipped_locks() if it.startswith(f"{package}@")]
    newest = version == max(versions, key=Version) and package not in ONE_KIND_OF_TOOL
    return {pin: "async"} | {f"{pin}+{tool}": tool for tool in TOOL_KINDS[1:] if newest}


def record(folder: str, pin: str, name: str, tool: str) -> str:
    verb = ("revocation", "run-adapter", "--lock", pin, "--tool", tool, "--name", name, "--json")
    result = json.loads(ace(folder, *verb))
    if any(case["verdict"] in ("HARNESS_ERROR", "UNASSESSABLE") for case in result["cases"]):
        sys.exit(f"{pin} with {tool} tools: some evidence is missing or faulty")
    return result["run"]


def check(folder: str, pins: list[str], times: int) -> bool:
    agreed = True
    for pin in pins:
        shipped = history.open_pin(pin).records if pin in history.pins() else {}
        for name, tool in runs_of(pin).items():
            digests = {record(folder, pin, name, tool) for _ in range(times)}
            same = digests == {digest for digest, run in shipped.items() if name in run.names}
            agreed &= same
            shown = " ".join(digest[:12] for digest in sorted(digests))
            print(f"{name:<36}{shown}  {'as shipped' if same else 'DIFFERS'}", flush=True)
    return agreed


def write(folder: str, pins: list[str], key: Path | None) -> None:
    if key is None:
        name = f"history-{secrets.token_hex(4)}"
        ace(folder, "keygen", "--name", "ace/history", "--out", name)
        key = Path(folder, f"{name}.key")
    public = key.with_suffix(".pub").read_bytes()
    for pin in pins:
        digests = [record(folder, pin, name, tool) for name, tool in runs_of(pin).items()]
        ace(folder, "archive", *digests, "--key", key.resolve(), "--out", f"{pin}.zip")
        print(f"{pin:<36}{' '.join(digest[:12] for digest in digests)}", flush=True)
    # Only now, so that a failure above leaves history/ as it was.
    if set(history.pins()) <= set(pins):
        for unused in history.folder().glob("*.pub"):
            unused.unlink()
    (history.folder() / f"{key.stem}.pub").write_bytes(public)
    for pin in pins:
        shutil.move(Path(folder, f"{pin}.zip"), history.folder() / f"{pin}.zip")
    runtime_table.main()


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=("check", "write"))
    parser.add_argument("pins", nargs="*", metavar="PIN", help="by default, all")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--key", type=Path, help="a private key, with its .pub beside it")
    given = parser.parse_intermixed_args()
    if unknown := set(given.pins) - shipped_locks().keys():
        parser.error(f"no lock ships for {min(unknown)}")
    pins = given.pins or list(shipped_locks())
    with tempfile.TemporaryDirectory() as folder:
        if given.action == "check":
            return 0 if check(folder, pins, given.times) else 1
        write(folder, pins, given.key)
    return 0


if __name__ == "__main__":
    sys.exit(main())
