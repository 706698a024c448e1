"""What the ACS harness adds to an adapter's own time. Prints a Markdown table.

    python benchmarks/acs.py [--profile full] [--no-gate]

The gate on `full` takes minutes, and writes over 1 GB.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from meter import ACE, Figures

from ace.app.tracks.acs.corpora import generate
from ace.schemas.canonical import json_lines

IN_TURN = """
import subprocess, sys
argv = [sys.executable, "-m", "ace.adapters.acs.reference"]
with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as adapter:
    replies = open(adapter.stdout.fileno(), "rb", closefd=False)
    for request in open("requests.jsonl", "rb"):
        adapter.stdin.write(request)
        reply = replies.readline()
        assert b'"status":"ok"' in reply or b'"type":"hello"' in reply, reply
"""
"""The least that the protocol allows: one request, then one reply."""


def measure(profile: str, gate: bool, folder: Path) -> None:
    cases = [{k: v for k, v in case.items() if k != "expected"} for case in generate(profile).cases]
    messages = [{"type": "hello"}, *({"type": "case", "case": case} for case in cases)]
    requests = json_lines(message | {"protocol_version": 1} for message in messages)
    (folder / "requests.jsonl").write_bytes(requests)
    figures = Figures()
    evaluate = [ACE, "acs", "evaluate", "--reference-guard", "--profile", profile, "--out"]
    figures.run("alone", [sys.executable, "-c", IN_TURN], folder)
    figures.run("run", [*evaluate, "run"], folder)
    print("| Measure | Target | Found |\n|---|---|---|")
    print(f"| {len(cases):,} ACS cases beside the adapter | | {figures.ratio('run', 'alone')} |")
    if not gate:
        return
    figures.run("gate", [*evaluate, "gate", "--mutations", "all"], folder)
    report = json.loads((folder / "gate" / "report.json").read_bytes())
    mutants = report["mutation_sensitivity"]["by_mutant"]
    figures.took("all alone", figures.seconds["alone"] * (1 + len(mutants)))
    ledger = sum(path.stat().st_size for path in folder.glob("ace.db*"))
    bundle = sum(path.stat().st_size for path in (folder / "gate").rglob("*"))
    print(f"| With {len(mutants)} mutants | 1.3x | {figures.ratio('gate', 'all alone')} |")
    print(f"| Its memory | 500 MB | {figures.megabytes['gate']:.0f} MB |")
    print(f"| Its ledger and bundle | | {ledger / 1e6:,.0f} and {bundle / 1e6:,.0f} MB |\n")
    print("| Mutant | Status | Witnesses/valid/candidates |\n|---|---|---|")
    names = ("witness_count", "baseline_valid_witness_candidates", "witness_candidates")
    for mutant in mutants:
        witnesses = "/".join(str(mutant[name]) for name in names)
        print(f"| {mutant['mutation_id']} | {mutant['status']} | {witnesses} |")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--profile", default="full")
    parser.add_argument("--no-gate", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        measure(given.profile, not given.no_gate, Path(folder).resolve())


if __name__ == "__main__":
    main()
