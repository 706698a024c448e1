"""How many schedules `ace revocation explore` needs for each fault. Prints a Markdown table.

    python benchmarks/explore.py [--seeds 20] [--whole]

Each fault gets the installed command with --fail-fast, one job and a new ledger. Its time is the
CPU time of ace and of its adapter processes together: what one idle core would take. Beside it
stands a search by random schedules alone, counted in this process.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from ace.adapters.revocation.reference import FAULTS, observe
from ace.corpus.revocation.generated import random_case
from ace.replay.markdown import table
from ace.replay.revocation.judgement import judge_observation
from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.case import RevocationCase

ACE = str(Path(sys.executable).with_name("ace"))


def explore(*options: str) -> tuple[JsonObject, float]:
    """The report, and the CPU seconds that it took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as folder:
        command = [ACE, "revocation", "explore", "--reference-runtime", "--no-record", *options]
        done = subprocess.run(
            [*command, "--out", "out"], cwd=folder, capture_output=True, text=True
        )
        if done.returncode not in (0, 1):
            raise SystemExit(done.stderr or done.stdout)
        report = json.loads(Path(folder, "out", "report.json").read_text())
    return report, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def by_chance(fault: str, seed: int) -> int:
    def shows(case: JsonObject) -> bool:
        evidence = judge_observation(RevocationCase.model_validate(case), observe(case, fault))
        return evidence.confirmed_violation

    return next(index + 1 for index in count() if shows(random_case(seed, index)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="for the random search")
    parser.add_argument("--whole", action="store_true", help="also explore the conforming runtimes")
    options = parser.parse_args()
    rows, total = [], 0.0
    for fault in FAULTS:
        report, seconds = explore("--fault", fault, "--fail-fast")
        failures = report["failures"]
        if not failures:
            raise SystemExit(f"{fault} was not found")
        shrinking = sum(it["schedules"] for it in report["phases"] if it["phase"] == "shrinking")
        chance = [by_chance(fault, seed) for seed in range(options.seeds)]
        first = min(failure["first_seen_in_schedule"] for failure in failures)
        steps = len(failures[0]["case"]["steps"])
        luck = f"{statistics.median(chance):.0f} / {max(chance)}"
        rows.append((fault, first, luck, shrinking, steps, f"{seconds:.1f}"))
        total += seconds
    header = ("Fault", "Schedules to find", "Random alone: median / worst", "Schedules to shrink")
    print(table((*header, "Steps left", "CPU s"), rows))
    print(f"\nAll {len(FAULTS)} faults: {total:.0f} s of CPU.")
    for variant in ((), ("--fault", "terminate_on_revoke")) if options.whole else ():
        report, seconds = explore(*variant)
        schedules = sum(phase["schedules"] for phase in report["phases"])
        print(
            f"{variant[-1] if variant else 'reference'}: {len(report['failures'])} failures in "
            f"{schedules} schedules, coverage {report['coverage']}, {seconds:.0f} s of CPU."
        )


if __name__ == "__main__":
    main()
