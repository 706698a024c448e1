"""Files that ace 0.1.0 wrote in format 1. Every later ace must read them to the same bytes.

They are never made again. A change that fails here needs a migration, or a new evaluator version.
"""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from ace.app import api
from support import outsider

FROZEN = Path(__file__).parents[1] / "frozen" / "format-1"
EXPECTED = json.loads((FROZEN / "expected.json").read_bytes())
KEYS = api.read_keys(FROZEN / "signer.pub")


@pytest.fixture
def frozen_ledger(tmp_path):
    """A copy, since opening a ledger may upgrade its schema."""
    with api.open_ledger(shutil.copy(FROZEN / "ledger.db", tmp_path)) as opened:
        yield opened


def replayed(audit):
    return {
        run.kept.record.digest: {
            one.report.evaluator: one.answer.report_sha256 for one in run.reports
        }
        for run in audit.runs
    }


def test_the_files_are_the_frozen_ones():
    found = {name: sha256((FROZEN / name).read_bytes()).hexdigest() for name in EXPECTED["files"]}
    assert found == EXPECTED["files"]


def test_the_ledger_verifies_replays_and_takes_more(frozen_ledger):
    found = api.verify(frozen_ledger, keys=KEYS, since=FROZEN / "checkpoint")
    assert (found.problems, len(found.interrupted), len(found.forgotten)) == ([], 1, 1)
    assert replayed(api.audit(frozen_ledger)) == EXPECTED["reports"]
    api.forget(frozen_ledger, found.interrupted[0], "given up")
    assert api.verify(frozen_ledger, keys=KEYS, since=FROZEN / "checkpoint").intact


def test_the_archive_verifies_replays_and_restores(ledger):
    archive = FROZEN / "archive.zip"
    assert outsider.check(archive, KEYS[0].line)
    assert api.verify(ledger, archive, KEYS, since=FROZEN / "checkpoint").intact
    audit = api.audit(ledger, [archive], KEYS)
    assert (audit.exit_code, replayed(audit)) == (0, EXPECTED["reports"])
    assert set(api.restore(ledger, archive, KEYS).restored) == EXPECTED["reports"].keys()
