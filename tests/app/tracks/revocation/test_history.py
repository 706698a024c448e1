import subprocess
import sys
from pathlib import Path

import pytest

from ace.app import api
from ace.app.runs import history
from ace.app.tracks.revocation.subjects import read_setting, shipped_adapters, shipped_locks
from ace.corpus.revocation import agents

SCRIPTS = Path(__file__).parents[4] / "scripts"


def violations(ledger, pin):
    return {it.id for it in api.replay(ledger, pin).outcome.cases if it.verdict == "VIOLATION"}


@pytest.mark.parametrize(
    ("before", "after", "fixed"),
    [
        ("openai-agents@0.19.4", "openai-agents@0.20.0", "call-id-reused-with-other-arguments"),
        ("openai-agents@0.21.0", "openai-agents@0.21.1", "rejected-after-standing-approval"),
        ("pydantic-ai-slim@2.41.0", "pydantic-ai-slim@2.42.0", "malformed-approval"),
        ("mcp@1.30.0", "mcp@2.0.0", "cancelled-before-commit"),
    ],
)
def test_adjacent_pins_show_a_public_fix(ledger, before, after, fixed):
    old, new = violations(ledger, before), violations(ledger, after)
    assert new < old
    assert old - new == {fixed} or (fixed in old and not new)


def test_each_lock_has_its_archive_made_under_todays_files(ledger):
    assert sorted(history.pins()) == sorted(shipped_locks())
    assert sum(path.stat().st_size for path in history.folder().glob("*.zip")) < 2_000_000
    for pin in history.pins():
        run, setting = api.replay(ledger, pin).evaluator.run, read_setting(Path(pin), None)
        assert (run.lock, run.profile) == (setting.lock, setting.profile)
        assert run.settings["corpus_sha256"] == agents.SHA256


def test_no_adapter_can_pick_a_result_by_version():
    for path in shipped_adapters().values():
        code = [line.strip() for line in path.read_text().splitlines() if "#" not in line]
        assert [line for line in code if "version" in line and "self.revoked" not in line] == [
            "from importlib.metadata import version",
            "version = version(name)",
        ]


def test_the_tables_in_the_docs_are_those_of_the_archives(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    import runtime_table

    assert runtime_table.page() == runtime_table.PAGE.read_text()


@pytest.mark.long
def test_a_real_pair_records_live_to_the_shipped_digests():
    pair = "pydantic-ai-slim@2.41.0", "pydantic-ai-slim@2.42.0"
    command = [sys.executable, SCRIPTS / "history.py", "check", *pair]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert (done.returncode, done.stdout.count("as shipped")) == (0, 2), done


def test_an_exported_pin_is_judged_alike_when_it_is_imported(ledger, tmp_path):
    pin, file = "mcp@1.30.0", tmp_path / "observations.json"
    file.write_bytes(b"".join(api.export_observations(ledger, pin)))
    shipped = api.replay(ledger, pin)
    for inputs in ({"lock": pin}, {"profile": "mcp"}):
        again = api.replay(ledger, api.import_observations(ledger, file, **inputs))
        assert again.report["evidence"] == shipped.report["evidence"]
        assert again.report["observation_source"] != shipped.report["observation_source"]
