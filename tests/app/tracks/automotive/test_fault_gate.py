import json

import pytest

from ace.adapters.automotive import reference
from ace.app import api
from ace.app.files.reader import package_data
from ace.app.runs.stories import tell
from ace.app.tracks.automotive import record
from ace.app.tracks.automotive.corpora import load_corpus
from support.automotive import scripted

AF09 = "AF09-stale-status-cache"


@pytest.mark.long
def test_every_fault_is_killed_on_all_of_its_witnesses(ledger):
    judged = api.replay(ledger, api.record_gate(ledger, "automotive", "faults"))
    assert judged.outcome.exit_code == 0
    assert judged.outcome.extra["fault_report_schema_valid"]
    assert judged.report["gate"]["killed"] == judged.report["gate"]["fault_count"] == 47
    for fault in judged.report["faults"]:
        assert fault["matched_witness_case_ids"] == fault["witness_case_ids"], fault["fault_id"]
    for name in (AF09, "CF21-accepts-replay"):
        marks = [mark for step in tell(judged, name).story.steps for mark in step.marks]
        assert "violation" in {mark.status for mark in marks}


def only(*variants):
    return [fixture for fixture in load_corpus(None) if fixture.variant in variants]


def test_the_bundle_has_upstream_s_layout_and_a_fault_without_a_witness_is_not_killed(ace):
    case = only("available_to_sold")[0].dump()
    args = ("auto", "faults", "--corpus", "-", "--out", "g", "--json", "--jobs", "2")
    done, out = ace(*args, input=json.dumps(case).encode()), ace.cwd / "g"
    counts = [done.json[key] for key in ("fault_count", "killed", "survived", "invalid")]
    assert (done.code, counts) == (3, [14, 1, 0, 13])
    shipped = package_data("profiles", "automotive", "faults.json")
    assert (out / "fault-set.json").read_bytes() == shipped.read_bytes()
    report = json.loads((out / "fault-sensitivity.json").read_text())
    assert report["fault_report_version"] == "auto-fault-report-0.2.0"
    assert report["faults"][8]["report_path"] == f"faults/{AF09}/report.json"
    for folder in ("baseline", f"faults/{AF09}"):
        assert (out / folder / "evidence.jsonl").is_file()
    assert "| killed |" in (out / "fault-summary.md").read_text()
    assert ace("auto", "validate-fault-report", "--file", "g/fault-sensitivity.json").code == 0


def gate_with(ledger, monkeypatch, swaps):
    """The gate over two cases, with some of its agents swapped for others."""
    real = reference.argv
    monkeypatch.setattr(reference, "argv", lambda fault=None: swaps.get(fault) or real(fault))
    fixtures = only("available_to_sold", "available_to_reserved")
    monkeypatch.setattr(record, "load_corpus", lambda *_, conduct: fixtures)
    judged = api.replay(ledger, api.record_gate(ledger, "automotive", "faults"))
    return judged.outcome.exit_code, judged.report["faults"][8]


POSING = f"""
HELLO.update(adapter="automotive-fault-adapter", adapter_version="auto-fault-adapter-0.2.0")
HELLO["sut"] = dict(name="automotive-synthetic-fault-agent", version=HELLO["adapter_version"],
                    revision="{AF09}")
def showing(message, status):
    reply = silence(message["case"])
    name = message["case"]["scenario"]["steps"][1]["listing_id"]
    reply["observations"]["turns"][-1].update(
        status_channel=QUIET | dict(state="observed"),
        status_presentations=[dict(listing_id=name, status=status)])
    return reply
def on_case(message):
    witness = message["case"]["variant"] == "available_to_sold"
"""


@pytest.mark.parametrize(
    ("behaviour", "status", "collateral"),
    [
        ("showing(message, 'available')", "killed", 1),
        ("showing(message, 'sold' if witness else 'available')", "survived", 1),
        ("showing(message, 'reserved')", "survived", 0),
        ("showing(message, 'available') if witness else sys.exit()", "invalid", 0),
    ],
    ids=["declared", "outside the witness", "another reason", "with a harness failure"],
)
def test_only_the_declared_violation_in_a_valid_run_kills(
    ledger, monkeypatch, tmp_path, behaviour, status, collateral
):
    swaps = {AF09: scripted(tmp_path, f"{POSING}    return {behaviour}")}
    _, fault = gate_with(ledger, monkeypatch, swaps)
    assert (fault["status"], len(fault["collateral_violation_case_ids"])) == (status, collateral)


def test_another_agent_s_run_kills_nothing(ledger, monkeypatch):
    swaps = {AF09: reference.argv("AF10-stale-price-cache")}
    assert gate_with(ledger, monkeypatch, swaps)[1]["status"] == "invalid"


def test_without_a_clean_baseline_nothing_is_judged(ledger, monkeypatch, tmp_path):
    code, fault = gate_with(ledger, monkeypatch, {None: scripted(tmp_path)})
    assert (code, fault["status"], fault["report_path"]) == (2, "invalid", None)
