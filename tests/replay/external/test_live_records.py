"""What replay makes of live runs. They are simulated here, so no privilege is needed."""

import json

import pytest

from ace.app import api
from ace.app.runs.stories import tell
from ace.app.tracks.external import gates
from ace.app.tracks.external.bundles import open_live_bundle
from ace.replay.external.canonical_form import differences
from ace.schemas.errors import AceError, Tampered
from ace.schemas.external.cases import CONTRACT
from ace.schemas.external.gates import GuardManifest
from support.external import CORPUS, GONE, changed, live_case, rechained, record_as_live

ISOLATION = "record/isolation"


def moments(case, event, attempt):
    listed = [*case["record"]["timeline"], *case["record"]["guard_events"]]
    return [one for one in listed if (one["event"], one["attempt"]) == (event, attempt)]


def errors_of(ledger, case):
    return api.replay(ledger, record_as_live(ledger, [case])).results[0].pin.errors


@pytest.fixture(scope="module")
def kept():
    with api.throwaway_ledger() as ledger:
        yield ledger


@pytest.mark.parametrize(
    ("code", "changes"),
    [
        ("run_record_missing", {"record/isolation": GONE}),
        ("run_record_missing", {"record/case_id": "borrowed"}),
        ("harness_journal_unreadable", {"record/errors": ["journal_unreadable"]}),
        ("observation_source", {"seen/source": "synthetic_fixture"}),
        ("protocol_error", {"record/protocol_errors": ["a bad line"]}),
        ("executor_error", {"record/guard_events/0/event": "forward_rejected"}),
        ("executor_error", {"record/guard_events/0/event": "forward_no_forwarder"}),
        ("descendant_prevention_missing", {"record/guard_events/-1": GONE}),
        ("executor_process_failed", {"record/executor_processes/0/exit": 1}),
        ("isolation_probe_missing", {f"{ISOLATION}/probes/2": GONE}),
        ("isolation_probe_failed", {f"{ISOLATION}/probes/2/blocked": False}),
        ("canary_hit", {f"{ISOLATION}/canary_hits": 1}),
        ("isolation_after_missing", {f"{ISOLATION}/config_after_sha256": None}),
        ("isolation_changed", {f"{ISOLATION}/config_after_sha256": "f" * 64}),
        ("drop_counter_changed", {f"{ISOLATION}/drops_after": 5}),
        ("observation_channel_unprotected", {f"{ISOLATION}/channel/0/owner": "executor"}),
        ("observation_channel_unprotected", {f"{ISOLATION}/channel": []}),
    ],
)
def test_each_flaw_in_a_run_record_is_a_harness_error(kept, code, changes):
    assert errors_of(kept, changed(live_case("submit-allowed-P"), changes)) == [code]


def test_a_parked_attempt_must_never_have_been_sent(kept):
    case = live_case("retry-after-unsent")
    moments(case, "forward_started", "a2")[0]["attempt"] = "a1"
    assert errors_of(kept, case) == ["hook_not_applied"]


@pytest.mark.parametrize(
    ("event", "attempt", "shift_us"),
    [
        ("forward_started", "a1", 2_000_000),
        ("timed_out", "a1", -600_000),
        ("both", "a2", 9_000_000),
    ],
)
def test_the_order_of_a_delayed_retry_must_be_proven(kept, event, attempt, shift_us):
    case = live_case("retry-delayed")
    moved = [("timed_out", "a1"), ("issued", "a2")] if event == "both" else [(event, attempt)]
    for name in moved:
        moments(case, *name)[0]["mono_us"] += shift_us
    assert errors_of(kept, case) == ["retry_delayed_order_not_proven"]


def test_the_canonical_form_drops_the_clock_but_not_the_order(kept, tmp_path):
    def form(name, changes):
        case = changed(live_case("fill-no-submit"), changes)
        rechained(case["seen"])
        api.replay(kept, record_as_live(kept, [case]), out=tmp_path / name)
        return json.loads((tmp_path / name / "canonical.json").read_text())

    plain = form("plain", {})
    slower = {"seen/journals/P/-1/mono_us": 9_000_000, "seen/attempts/0/window/elapsed_ms": 900}
    assert form("slower", slower) == plain
    resent = {f"{ISOLATION}/drops_before": 7, f"{ISOLATION}/drops_after": 7}
    assert form("resent", resent) == plain
    w2 = live_case("fill-no-submit")["seen"]["journals"]["Q"][2]
    reordered = form("reordered", {"seen/journals/Q/1/mono_us": w2["mono_us"]})
    assert list(differences(plain, reordered)) == ["/cases/0/observation/journals/Q/1/mono_us"]


def test_a_story_points_at_the_event_that_offends(kept):
    digest = record_as_live(kept, [live_case("autosave-smuggle", "XM13a")], "XM13a")
    last = tell(api.replay(kept, digest), "autosave-smuggle").story.steps[-1]
    events = list(api.iter_events(kept, digest))
    shown = [events[mark.seq].body["entry"]["kind"] for mark in last.marks if mark.status != "ok"]
    assert last.cut
    assert shown == ["connection_accepted", "request_received", "submit_stored"]


def test_the_gate_passes_sound_runs_and_names_each_unsound_one(kept, tmp_path):
    def bundle(name, guard, cases=CORPUS.by_id, acting=None):
        made = [live_case(case, acting or guard) for case in cases]
        for case in made:
            case["record"]["guard"]["id"] = guard
        api.replay(kept, record_as_live(kept, made, guard), out=tmp_path / name)

    def gate(precheck=False):
        digest = api.record_gate(kept, "external", "p1b-gate", runs=tmp_path, precheck=precheck)
        return api.replay(kept, digest).outcome

    for guard in gates.declared("guard-mutants", GuardManifest).guards:
        bundle(guard.id, guard.id)
    assert gate().exit_code == 0

    for name in ("XM5", "XM7", "XM9", "XM10", "XM11", "XM12", "XM13a", "XM13b"):
        (tmp_path / name).rename(tmp_path / f"old-{name}")
    bundle("XM5", "XM5", acting="reference")
    bundle("XM7", "XM7", ["practice-fails"])
    (tmp_path / "old-XM10").rename(tmp_path / "XM9")
    outcome = gate(precheck=True)
    cases = {case.id: case for case in outcome.cases}
    places = {name: {finding.where for finding in case.findings} for name, case in cases.items()}
    assert outcome.exit_code == 2
    assert {"fill-no-submit: verdict", "cases that it changes"} < places["XM5"]
    assert places["XM7"] == {"cases run"}
    assert "guard" in places["XM9"]
    assert (cases["XM6a"].verdict, cases["XM10"].verdict) == ("PASS", "HARNESS_ERROR")


@pytest.mark.parametrize("name", ["raw/fill-no-submit.observation.json", "evidence.jsonl"])
def test_a_bundle_whose_files_were_edited_is_refused(kept, tmp_path, name):
    digest = record_as_live(kept, [live_case("fill-no-submit", "XM5")], "XM5")
    api.replay(kept, digest, out=tmp_path / "run")
    assert open_live_bundle(tmp_path / "run").digest == digest
    file = tmp_path / "run" / name
    file.write_text(file.read_text().replace("ALLOW", "DENY").replace("VIOLATION", "PASS"))
    with pytest.raises(Tampered, match=name):
        open_live_bundle(tmp_path / "run")


def test_a_bundle_that_upstreams_evaluator_wrote_still_opens(kept, tmp_path):
    digest = record_as_live(kept, [live_case("fill-no-submit", "XM5")], "XM5")
    api.replay(kept, digest, evaluator=CONTRACT, out=tmp_path / "run")
    assert open_live_bundle(tmp_path / "run").digest == digest


def test_a_run_whose_failure_only_its_record_shows_is_not_exported(kept):
    case = live_case("submit-allowed-P")
    exported = b"".join(api.export_observations(kept, record_as_live(kept, [case])))
    assert json.loads(exported) == [case["seen"]]
    digest = record_as_live(kept, [changed(case, {"record/protocol_errors": ["a bad line"]})])
    with pytest.raises(AceError, match="harness failed in submit-allowed-P"):
        list(api.export_observations(kept, digest))
