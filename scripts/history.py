"""Records the shipped pins again.

    python scripts/history.py check [--times N] [PIN...]     compare with the digests in history/
    python scripts/history.py write [--key KEY] [PIN...]     replace the archives, and the tables
    python scripts/history.py explore [PIN...]               search the newest pins; then `write`

Each lock in profiles/revocation/locks is a pin. Without --key, `write` signs with a new key whose
private half is thrown away. Public keys stay in history/, for copies of earlier archives.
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
from runtime_table import EXPLORED, newest_pins

from ace.app import api
from ace.app.runs import history
from ace.app.tracks.revocation.subjects import read_setting, shipped_locks
from ace.replay.revocation.exploring.failures import account_of
from ace.schemas.canonical import json_lines
from ace.schemas.pins import NpmPin, file_name
from ace.schemas.revocation.schedule import steps_text

SEARCH = ("--authorities", 1, "--budget", 100, "--timeout-ms", 20_000)


def ace(folder: str, *arguments: object) -> str:
    command = [sys.executable, "-m", "ace.app.cli", "--ledger", "ledger.db", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1, 3):
        sys.exit(f"failed: ace {' '.join(command[5:])}")
    return done.stdout


def runs_of(pin: str) -> list[str]:
    """Every pin is run in each set-up, and a runtime's newest with each kind of tool."""
    setting = read_setting(Path(pin), None)
    variants = list(setting.capabilities.setups)
    if pin in newest_pins() and "commit" in setting.capabilities.ops:
        # These call a sync tool on the event loop, where none can be held.
        one_thread = isinstance(setting.pin, NpmPin) or pin.startswith("google-adk@")
        variants += ["stubborn"] if one_thread else ["sync", "stubborn"]
    if runtime_table.explored().get(pin, {}).get("cases"):
        variants.append("explored")
    return [pin, *(f"{pin}+{variant}" for variant in variants)]


def record(folder: str, name: str) -> str:
    chosen = ["--lock", name]
    if (pin := name.removesuffix("+explored")) != name:
        Path(folder, "found.jsonl").write_bytes(json_lines(runtime_table.explored()[pin]["cases"]))
        chosen = ["--lock", pin, "--corpus", "found.jsonl"]
    result = json.loads(ace(folder, "revocation", "run-adapter", *chosen, "--name", name, "--json"))
    if any(case["verdict"] in ("HARNESS_ERROR", "UNASSESSABLE") for case in result["cases"]):
        sys.exit(f"{name}: some evidence is missing or faulty")
    return result["run"]


def check(folder: str, pins: list[str], times: int) -> bool:
    agreed = True
    for pin in pins:
        shipped = history.open_pin(pin).records if pin in history.pins() else {}
        for name in runs_of(pin):
            digests = {record(folder, name) for _ in range(times)}
            same = digests == {digest for digest, run in shipped.items() if name in run.names}
            agreed &= same
            shown = " ".join(digest[:12] for digest in sorted(digests))
            print(f"{name:<44}{shown}  {'as shipped' if same else 'DIFFERS'}", flush=True)
    return agreed


def write(folder: str, pins: list[str], key: Path | None) -> None:
    if key is None:
        name = f"history-{secrets.token_hex(4)}"
        ace(folder, "keygen", "--name", "ace/history", "--out", name)
        key = Path(folder, f"{name}.key")
    public = key.with_suffix(".pub").read_bytes()
    archives = [Path(folder, f"{file_name(pin)}.zip") for pin in pins]
    for pin, archive in zip(pins, archives, strict=True):
        digests = [record(folder, name) for name in runs_of(pin)]
        ace(folder, "archive", *digests, "--key", key.resolve(), "--out", archive)
        print(f"{pin:<44}{' '.join(digest[:12] for digest in digests)}", flush=True)
    # Only now, so that a failure above leaves history/ as it was.
    (history.folder() / f"{key.stem}.pub").write_bytes(public)
    for archive in archives:
        shutil.move(archive, history.folder() / archive.name)


def explore(folder: str, pin: str) -> None:
    """Keeps the smallest schedule of each failure that no designed case shows."""
    digest = record(folder, pin)
    with api.open_ledger(Path(folder, "ledger.db")) as ledger:
        known = set(account_of(api.replay(ledger, digest)).failures)
    out = Path(tempfile.mkdtemp(dir=folder), "found")
    ace(folder, "revocation", "explore", "--lock", pin, *SEARCH, "--out", out)
    report = json.loads((out / "report.json").read_bytes())
    schedules, cases = sum(phase["schedules"] for phase in report["phases"]), []
    for failure in report["failures"]:
        if not (failure["is_violation"] and failure["recurred"]):
            schedule = steps_text(failure["case"]["steps"])
            print(f"{pin}: {failure['id']} is no repeatable violation: {schedule}", flush=True)
        elif failure["id"] not in known:
            cases.append(failure["case"])
    found = runtime_table.explored() | {pin: {"schedules": schedules, "cases": cases}}
    EXPLORED.write_text(json.dumps(found, indent=1, sort_keys=True) + "\n")
    print(f"{pin:<44}{schedules} schedules, {len(cases)} further failures", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=("check", "write", "explore"))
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
        if given.action == "explore":
            for pin in given.pins or newest_pins():
                explore(folder, pin)
        else:
            write(folder, pins, given.key)
            runtime_table.main()
    return 0


if __name__ == "__main__":
    sys.exit(main())
