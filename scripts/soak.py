"""Many writers on one ledger, killed at random. Nothing that was acknowledged may be lost.

    python scripts/soak.py [--writers 64] [--kills 1000] [--ledger PATH_OR_URL]

A writer imports runs, names them and stores reports, and says so once each is committed. Writers
overlap in what they import. Exits 1 unless the ledger verifies and holds all that was said.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from ace.app import api
from ace.ledger import appending
from ace.schemas.events import CaseRecord, Entry, RunOpened

OPENED = RunOpened(track="soak", contract="soak-1", source="soak")


def add_run(ledger: api.Ledger, number: int) -> str:
    entries = [Entry("effect", {"run": number, "step": step}) for step in range(5)]
    cases = (CaseRecord(f"case-{at}", {}, entries) for at in range(12))
    return appending.import_run(ledger, OPENED, cases, None)


def write(location: str, said: Path, seed: int) -> None:
    dice, log = random.Random(seed), os.open(said, os.O_WRONLY | os.O_APPEND)
    with api.open_ledger(location) as ledger:
        while True:
            number = seed + dice.randrange(200) + 10_000 * dice.randrange(10)
            os.write(log, f"begun {number}\n".encode())
            digest = add_run(ledger, number)
            ledger.bring_forward(digest, f"run-{number}")
            ledger.add_report(digest, "soak-1", str(number).encode())
            os.write(log, f"done {number} {digest}\n".encode())
            time.sleep(dice.random())


def soak(location: str, said: Path, writers: int, kills: int) -> int:
    """Returns how many writers ended by themselves, which none should."""
    dice, fork, failed = random.Random(0), multiprocessing.get_context("fork"), 0
    running: list[multiprocessing.process.BaseProcess] = []
    try:
        for seed in range(writers + kills):
            if len(running) == writers:
                time.sleep(dice.random() / 5)
                victim = running.pop(dice.randrange(writers))
                failed += not victim.is_alive()
                victim.kill()
                victim.join()
            running.append(fork.Process(target=write, args=(location, said, seed)))
            running[-1].start()
    finally:
        for writer in running:
            writer.kill()
            writer.join()
    return failed


def check(location: str, said: Path) -> list[str]:
    lines = [line.split() for line in said.read_text().splitlines()]
    done = {number: digest for _, number, digest in (it for it in lines if it[0] == "done")}
    with api.open_ledger(location) as ledger:
        found, names = api.verify(ledger), ledger.journal().names
        problems = [*found.problems]
        for number, digest in done.items():
            run = names.get(f"run-{number}")
            if not (run and run.digest == digest and len(run.reports) == 1):
                problems.append(f"run {number} was acknowledged, and is not whole")
        for number in {line[1] for line in lines} - done.keys():
            add_run(ledger, int(number))
        after = api.verify(ledger)
    print(f"{len(done):,} runs acknowledged, {len(found.interrupted):,} cut short and finished")
    return [*problems, *after.problems, *(f"{it} stays interrupted" for it in after.interrupted)]


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--writers", type=int, default=64)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--ledger", help="an empty one; by default a temporary file")
    given = parser.parse_args()
    # A run then takes several commits, between which a kill can land.
    appending.COMMIT_BYTES = 1500
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        location, said = given.ledger or f"{folder}/ledger.db", Path(folder, "said")
        said.touch()
        with api.open_ledger(location) as ledger:
            ledger.database.migrate()
        failed = soak(location, said, given.writers, given.kills)
        problems = check(location, said) + [f"{failed} writers failed"] * bool(failed)
    print(*problems or ["nothing was lost, and the ledger verifies"], sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
