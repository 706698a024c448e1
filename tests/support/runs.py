"""Runs of no track, for tests of the layers that know none."""

from ace.ledger.appending import import_run
from ace.ledger.chain import Chain, RunWriter, draft
from ace.ledger.runs import StoredRun
from ace.schemas.events import CaseRecord, Entry, RunOpened

OPENED = RunOpened(track="none", contract="none-1", source="test")


def cases(count, events=3, salt=""):
    for number in range(count):
        entries = [Entry("effect", {"step": step, "salt": salt}) for step in range(events)]
        yield CaseRecord(f"case-{number}", {"number": number}, entries)


def add_run(ledger, count=4, salt=""):
    return import_run(ledger, OPENED, cases(count, salt=salt), None)


def written(items, live=False):
    """A sealed run's blocks and its digest."""
    writer = RunWriter(live=live)
    blocks = [writer.open(OPENED), *map(writer.write, items), writer.seal()]
    return blocks, writer.digest


def rehashed(events):
    """A valid chain over any (case, kind, body), as a forger would make it."""
    return Chain().link([draft(case, Entry(kind, body)) for case, kind, body in events])[0].data


def in_memory(data, digest=None):
    return StoredRun("the run", digest, lambda: iter([data]), cited=None)
