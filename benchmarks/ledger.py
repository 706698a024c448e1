"""The evidence layer beside its peers, on real revocation runs. Prints a Markdown table.

    python benchmarks/ledger.py [--events 100000 1000000] [--repeats N]

Every figure is the best of the repeats, and the contenders take turns within each repeat, so
that a busy moment cannot favour one of them. docs/reference/performance.md explains each row.
"""

import argparse
import gc
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import orjson
import rfc8785
from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore
from pymerkle import SqliteTree

from ace.adapters.revocation.reference import observe
from ace.corpus.revocation.generated import random_case
from ace.ledger.appending import COMMIT_BYTES, import_run
from ace.ledger.chain import RunWriter
from ace.ledger.journal import Opened
from ace.ledger.ledger import Ledger
from ace.schemas.events import CaseRecord
from ace.schemas.revocation import layout

ACE = str(Path(sys.executable).with_name("ace"))
OPENED = layout.open_run("0" * 64, layout.SELF_TEST)
SCHEDULES = 2003
"""Long ones are rare, so this many serve in turn. Nothing caches by schedule."""
FLOOR = """
import hashlib, json, sys
with open(sys.argv[1], "rb") as log:
    for line in log:
        json.loads(line)
        hashlib.sha256(line).digest()
"""
# A child's peak memory starts at its parent's, so a small process stands in between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(code, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def workload(events: int) -> list[CaseRecord]:
    """Long random schedules, about 45 events each; every tenth is run by a faulty runtime."""
    long = (case for case in map(partial(random_case, 1), count()) if len(case["steps"]) >= 28)
    cases: list[CaseRecord] = []
    for number, schedule in enumerate(cycle(islice(long, SCHEDULES))):
        case = schedule | {"id": f"case-{number}"}
        entries = layout.entries_of(observe(case, None if number % 10 else "commit_bypass"))
        cases.append(CaseRecord(case["id"], case, entries))
        if (events := events - len(entries) - 2) <= 0:
            break
    return cases


def events_of(case: CaseRecord) -> Iterator[dict[str, object]]:
    framed = [("case_opened", {"scenario": case.scenario}), *case.entries, ("case_closed", {})]
    return ({"body": body, "case": case.id, "kind": kind} for kind, body in framed)


Commits = list[list[CaseRecord]]


def ace_import(path: Path, commits: Commits) -> Callable[[], object]:
    ledger = Ledger(path)
    ledger.database.migrate()

    def append() -> None:
        with ledger:
            import_run(ledger, OPENED, (case for cases in commits for case in cases), None)

    return append


def ace_each_case(path: Path, commits: Commits) -> Callable[[], object]:
    ledger, writer = Ledger(path), RunWriter(live=True)
    note = Opened(stream="s", track="t", contract="c", mode="live", self_test=True, sut=None)
    ledger.append("s", [writer.open(OPENED)], [note])

    def append() -> None:
        with ledger:
            for cases in commits:
                ledger.append("s", [writer.write(case) for case in cases], ())

    return append


def eventsourcing(path: Path, commits: Commits) -> Callable[[], object]:
    """Its defaults are a write-ahead log and synchronous=FULL, as ours. It gets orjson too."""
    recorder = SQLiteApplicationRecorder(SQLiteDatastore(str(path)))
    recorder.create_table()
    stream, seq = uuid.uuid4(), count()

    def append() -> None:
        for cases in commits:
            stored = (event for case in cases for event in events_of(case))
            recorder.insert_events(
                [StoredEvent(stream, next(seq), "event", orjson.dumps(event)) for event in stored]
            )

    return append


def pymerkle(path: Path, commits: Commits) -> Callable[[], object]:
    tree = SqliteTree(str(path))
    tree.con.execute("PRAGMA journal_mode = WAL")
    tree.con.execute("PRAGMA synchronous = FULL")

    def append() -> None:
        for cases in commits:
            events = [event for case in cases for event in events_of(case)]
            tree.append_entries([rfc8785.dumps(event) for event in events])  # type: ignore[arg-type]
        tree.get_root()

    return append


@dataclass
class Figures:
    events: int
    seconds: dict[str, float]
    megabytes: dict[str, float]
    disk: float = 0

    def took(self, name: str, seconds: float) -> None:
        self.seconds[name] = min(seconds, self.seconds.get(name, seconds))


def measure(target: int, repeats: int, folder: Path) -> Figures:
    cases = workload(target)
    # The workload is no contender's garbage.
    gc.freeze()
    figures = Figures(sum(len(case.entries) + 2 for case in cases) + 2, {}, {})
    together = COMMIT_BYTES // len(RunWriter(live=False).write(cases[0]).data)
    batched = [cases[start : start + together] for start in range(0, len(cases), together)]
    singly = [[case] for case in cases]
    appenders = {
        "ace": (ace_import, batched),
        "eventsourcing": (eventsourcing, batched),
        "pymerkle": (pymerkle, batched),
        "ace, each case": (ace_each_case, singly),
        "eventsourcing, each case": (eventsourcing, singly),
        "pymerkle, each case": (pymerkle, singly),
    }
    for repeat in range(repeats):
        here = folder / f"{target}-{repeat}"
        here.mkdir()
        for name, (prepare, commits) in appenders.items():
            append = prepare(here / f"{name}.db", commits)
            start = time.perf_counter()
            append()
            figures.took(name, time.perf_counter() - start)
        measure_commands(figures, here)
        shutil.rmtree(here)
    return figures


def measure_commands(figures: Figures, folder: Path) -> None:
    env = os.environ | {"ACE_LEDGER": "ace.db"}
    size = (folder / "ace.db").stat().st_size
    subprocess.run(
        [ACE, "keygen", "--name", "b", "--out", "b"], cwd=folder, check=True, capture_output=True
    )
    replay = [ACE, "replay", "latest"]
    floor = [sys.executable, "-c", FLOOR, "bundle/events.jsonl"]
    # The floor gets three turns, since one slow turn of it would flatter two rows.
    commands = [
        ("replay --out", [*replay, "--jobs", "1", "--out", "bundle"]),
        ("floor", floor),
        ("verify", [ACE, "verify"]),
        ("floor", floor),
        ("verify, 1 job", [ACE, "verify", "--jobs", "1"]),
        ("floor", floor),
        ("replay --out, 2 jobs", [*replay, "--jobs", "2", "--out", "second"]),
        ("archive", [ACE, "archive", "latest", "--key", "b.key", "--out", "archive.zip"]),
    ]
    for name, argv in commands:
        meter = [sys.executable, "-c", METER, *argv]
        code, seconds, peak = subprocess.check_output(meter, cwd=folder, env=env).split()
        if int(code) != name.startswith("replay"):
            raise SystemExit(f"{name} exited {int(code)}")
        figures.took(name, float(seconds))
        figures.megabytes[name] = max(int(peak) / 1024, figures.megabytes.get(name, 0))
    start = time.perf_counter()
    for process in [subprocess.Popen(floor, cwd=folder) for _ in range(2)]:
        process.wait()
    figures.took("floor, 2 at once", (time.perf_counter() - start) / 2)
    figures.disk = size / (folder / "bundle/events.jsonl").stat().st_size


def rows(figures: Figures, smallest: Figures) -> Iterator[tuple[str, str, str]]:
    took = figures.seconds

    def faster(ours: str, theirs: str) -> str:
        rates = " and ".join(
            f"{figures.events / took[name] / 1000:.0f}k" for name in (ours, theirs)
        )
        return f"{took[theirs] / took[ours]:.2f}x ({rates} events/s)"

    def ratio(first: str, second: str) -> str:
        return f"{took[first] / took[second]:.2f}x ({took[first]:.2f} and {took[second]:.2f} s)"

    for way, told in (("", "as an import commits"), (", each case", "a commit for each case")):
        for peer, target in (("eventsourcing", "at least 1x"), ("pymerkle", "at least 2x")):
            yield f"Append beside {peer}, {told}", target, faster(f"ace{way}", f"{peer}{way}")
    yield "`ace verify` beside the floor", "at most 1.5x", ratio("verify", "floor")
    yield "`ace verify --jobs 1` beside the floor", "", ratio("verify, 1 job", "floor")
    yield "`ace replay --out` beside the floor", "at most 6x", ratio("replay --out", "floor")
    jobs = ratio("replay --out", "replay --out, 2 jobs")
    yield "`ace replay --out`, 1 job beside 2", "at least 1.6x", jobs
    yield (
        "The floor, 1 at a time beside 2: the machine's limit",
        "",
        ratio("floor", "floor, 2 at once"),
    )
    yield "Ledger on disk beside JSON Lines", "at most 0.5x", f"{figures.disk:.2f}x"
    scaled = ("verify", "replay --out", "archive")
    peaks = ", ".join(f"{figures.megabytes[name]:.0f}" for name in scaled)
    yield "Peak memory of verify, replay, archive", "300 MB", f"{peaks} MB"
    growth = ", ".join(f"{took[name] / smallest.seconds[name]:.1f}x" for name in ("ace", *scaled))
    yield (
        "Growth of append, verify, replay, archive",
        "at most 11x",
        growth * (figures is not smallest),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    # Not the temporary folder, which may be in memory, where syncing costs nothing.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        runs = [
            measure(size, arguments.repeats, Path(folder).resolve()) for size in arguments.events
        ]
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| Measure | Target |", *(f"{run.events:,} events |" for run in runs))
    print("|---" * (2 + len(runs)) + "|")
    for cells in zip(*(rows(run, runs[0]) for run in runs), strict=True):
        print(f"| {cells[0][0]} | {cells[0][1]} |", *(f"{cell[2]} |" for cell in cells))


if __name__ == "__main__":
    main()
