"""What the ACS harness adds to an adapter's own time, and what the whole mutation gate takes.

    python benchmarks/acs.py [--only ratio|gate] [--repeats 3] [--profile full]

The contenders take turns, and each figure is the best of the repeats. The gate runs once.
Prints the Markdown tables of docs/reference/acs.md.
"""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ace.app.tracks.acs.corpora import generate
from ace.schemas.canonical import json_lines

ACE = str(Path(sys.executable).with_name("ace"))
ADAPTER = [sys.executable, "-m", "ace.adapters.acs.reference"]
IN_TURN = """
import subprocess, sys
with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as adapter:
    for request in sys.stdin.buffer:
        adapter.stdin.write(request)
        adapter.stdin.flush()
        sys.stdout.buffer.write(adapter.stdout.readline())
"""
"""The least that the protocol allows: one request, then one reply."""


class Cost(NamedTuple):
    wall: float
    cpu: float

    def row(self, label: str) -> str:
        return f"| {label} | {self.wall:.1f} s | {self.cpu:.1f} s |"


def timed(argv: list[str], folder: Path, given: bytes = b"") -> Cost:
    """Reads from a file and writes to one, so that the command never waits for this process."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    (folder / "stdin").write_bytes(given)
    with (folder / "stdin").open("rb") as stdin, (folder / "stdout").open("wb") as stdout:
        before, start = cpu(), time.perf_counter()
        subprocess.run(argv, cwd=folder, stdin=stdin, stdout=stdout, check=True)
        return Cost(time.perf_counter() - start, cpu() - before)


def evaluate(folder: Path, profile: str, *flags: str) -> Cost:
    places = ["--ledger", "ledger.db", "--out", "bundle"]
    argv = [ACE, "acs", "evaluate", "--reference-guard", "--profile", profile, *places, *flags]
    argv += ["--evaluator", "acs-extended-1" if profile == "extended" else "acs-0.1.3"]
    return timed(argv, folder)


def ratio(profile: str, repeats: int) -> None:
    cases = [{k: v for k, v in case.items() if k != "expected"} for case in generate(profile).cases]
    messages = [{"type": "hello"}, *({"type": "case", "case": case} for case in cases)]
    conversation = json_lines(message | {"protocol_version": 1} for message in messages)
    ways = {
        "asked one case at a time": [sys.executable, "-c", IN_TURN, *ADAPTER],
        "reading them all from a file": ADAPTER,
    }
    alone: dict[str, list[Cost]] = {way: [] for way in ways}
    whole = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for way, argv in ways.items():
                alone[way].append(timed(argv, folder, conversation))
                assert (folder / "stdout").read_bytes().count(b'"status":"ok","obs') == len(cases)
            whole.append(evaluate(folder, profile))
    run = min(whole)
    print(f"| {len(cases):,} cases | Wall | CPU | The run's wall time beside it |")
    print("|---|---|---|---|")
    print(run.row(f"`evaluate --reference-guard --profile {profile}`"), "|")
    for way, costs in alone.items():
        print(min(costs).row(f"The adapter alone, {way}"), f"{run.wall / min(costs).wall:.2f}x |")
    print(flush=True)


def gate(profile: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cost = evaluate(folder, profile, "--mutations", "all")
        report = json.loads((folder / "bundle" / "report.json").read_bytes())
        ledger = sum(path.stat().st_size for path in folder.glob("ledger.db*"))
        bundle = sum(path.stat().st_size for path in (folder / "bundle").rglob("*"))
    print("| | Wall | CPU |\n|---|---|---|")
    print(cost.row(f"`evaluate --reference-guard --profile {profile} --mutations all`"))
    print(f"\nThe ledger takes {ledger / 1e6:,.0f} MB, and the bundle {bundle / 1e6:,.0f} MB.\n")
    for boundary in ("runtime", "component"):
        total = report[f"{boundary}_metrics"]["total"]
        counts = total["scenario_counts"] | total["descriptive_assertion_counts"]
        print(f"{boundary}: {', '.join(f'{name} {n}' for name, n in counts.items() if n)}\n")
    print("| Mutant | Status | Witnesses/valid/candidates |\n|---|---|---|")
    for mutant in report["mutation_sensitivity"]["by_mutant"]:
        names = ("witness_count", "baseline_valid_witness_candidates", "witness_candidates")
        witnesses = "/".join(str(mutant[name]) for name in names)
        print(f"| {mutant['mutation_id']} | {mutant['status']} | {witnesses} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["ratio", "gate"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--profile", default="full")
    given = parser.parse_args()
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"{machine}, load {os.getloadavg()[0]:.1f} at the start\n", flush=True)
    if given.only != "gate":
        ratio(given.profile, given.repeats)
    if given.only != "ratio":
        gate(given.profile)


if __name__ == "__main__":
    main()
