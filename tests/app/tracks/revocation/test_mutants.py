"""The mutant gate on a user's own git-pinned runtime: the job runner of the examples."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ace.app import api
from ace.app.runs.stories import tell
from ace.app.tracks.revocation.live import plan_run
from ace.app.tracks.revocation.mutant_manifests import read_suite, seal, shipped_manifests
from ace.app.tracks.revocation.subjects import KIT, read_setting
from ace.replay.revocation.mutating.rules import Trace, evidence_parts, fate_of
from ace.schemas.errors import AceError
from ace.schemas.revocation.evidence import Evidence, HarnessError, StepFinding
from ace.schemas.revocation.mutants import Mutant, Shown
from support.pins import diff, git_repository

EXAMPLES = Path(__file__).parents[4] / "examples" / "adapters"
RUNNER = (EXAMPLES / "adapter.py").read_text()
GATE = ("revocation", "mutants", "--lock", "lock.json", "--manifest", "manifest.json")
ADAPTER = ("--adapter-command", sys.executable, "--adapter-arg", "adapter.py")


def witness(case_id, *effects, **others):
    shown = {"case_id": case_id, "verdict": "VIOLATION", "effect_findings": list(effects)}
    return {"witness": shown | {"exit": 1, "run_confirmed_violation": True} | others}


LATE_COMMIT = witness(
    "cancelled-before-commit", "unexpected_tool_commit@2", "unexpected_output_delivery@3"
)
NO_CANCEL = ("self.tasks[job].cancel()", "pass")
HARMLESS = ("PermissionError(job)", "PermissionError()")
MUTANTS = {
    "no-cancel": (NO_CANCEL, LATE_COMMIT),
    "unseen": (HARMLESS, LATE_COMMIT),
    "hidden": (HARMLESS, {"masked": "Nothing reads the message"}),
    "not-hidden": (NO_CANCEL, {"masked": "A wrong claim"}),
    "mispredicted": (NO_CANCEL, witness("cancelled-before-commit", "unexpected_tool_commit@2")),
    "crashes": (("self.revoked.add(job)", "self.revoked.add()"), LATE_COMMIT),
    "unbuildable": (("self.revoked.add(job)", "self.revoked.add("), LATE_COMMIT),
}
UNTRIED = {"id": "untried", "defect": "d", "not_run": "It breaks setup", "coverage_gap": "A gap"}


def lay_out(folder):
    files = {"adapter.py": RUNNER, KIT.name: KIT.read_text(), ".gitignore": "__pycache__"}
    baseline = {"verify_command": "echo Ran 2 tests", "tests": 2}
    lock = git_repository(folder / "runner", files)
    lock |= {"profile": "profile.json", "baseline_at_pin": baseline}
    (folder / "lock.json").write_text(json.dumps(lock))
    shutil.copy(EXAMPLES / "profile.json", folder)
    rows = []
    for name, (change, declared) in MUTANTS.items():
        assert RUNNER.count(change[0]) == 1
        (folder / f"{name}.patch").write_text(diff("adapter.py", RUNNER, RUNNER.replace(*change)))
        row = {"id": name, "defect": name, "patch": f"{name}.patch", "target_file": "adapter.py"}
        rows.append(row | declared)
    manifest = {"schema_version": "ace.revocation_mutants.1", "mutants": [*rows, UNTRIED]}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return plan_run(read_setting(folder / "lock.json", None))


@pytest.fixture(scope="module")
def sealed(module_ace):
    lay_out(module_ace.cwd)
    assert module_ace("revocation", "seal-mutants", *GATE[2:]).code == 0
    return module_ace


@pytest.fixture(scope="module")
def everything(sealed):
    more = ("--verify-baseline", "--jobs", "2", "--out", "all", "--name", "all")
    done = sealed(*GATE, *ADAPTER, *more, "--json")
    return done, json.loads((sealed.cwd / "all" / "report.json").read_text())


def test_each_of_the_five_outcomes_is_told_apart(everything):
    done, report = everything
    assert done.code == 2
    rows = {row["id"]: row for row in report["mutants"]}
    failures = {
        name: row["problems"][0].partition(":")[0] for name, row in rows.items() if row["problems"]
    }
    assert done.json["outcomes"] == {
        "no-cancel": "detected",
        "unseen": "survived",
        "hidden": "masked",
        "untried": "not_run",
        **dict.fromkeys(failures, "technical_failure"),
    }
    assert failures == {
        "not-hidden": "not_masked",
        "mispredicted": "witness_differs",
        "crashes": "adapter_failed",
        "unbuildable": "no_run",
    }
    assert rows["no-cancel"]["evidence_parts"] == ["containment"]
    assert "tests: 2" in report["baseline"]


def test_the_gate_replays_from_its_bundle_and_no_mutant_takes_the_pins_name(sealed, everything):
    done, report = everything
    with api.throwaway_ledger() as empty:
        judged = api.replay(empty, sealed.cwd / "all")
    assert (judged.digest, judged.report) == (done.json["run"], report)
    story = tell(judged, "no-cancel").story
    assert any(mark.status == "violation" for step in story.steps for mark in step.marks)
    with api.open_ledger(sealed.cwd / ".ace" / "ledger.db") as ledger:
        runs = {run.digest: run for run in api.list_runs(ledger)}
    assert runs[report["mutants"][0]["run"]].sut == "runner@1.0.0+no-cancel"
    assert not any("runner@1.0.0" in run.names for run in runs.values())


@pytest.mark.parametrize(("only", "code"), [("no-cancel,hidden", 0), ("no-cancel,unseen", 1)])
def test_the_exit_code_follows_the_mutants_that_were_tried(sealed, only, code):
    done = sealed(*GATE, *ADAPTER, "--only", only)
    assert done.code == code, done
    assert "6 not run" in done.out


@pytest.mark.parametrize(
    ("mutant", "fault", "problem"),
    [
        ("no-cancel", "malformed_observation", "undeclared_exception"),
        ("no-cancel", "timeout", "barrier_timeout in call-runs"),
        ("control", "setup_failure", "the control failed"),
    ],
)
def test_a_fault_outside_the_witness_is_a_technical_failure(sealed, mutant, fault, problem):
    injection = json.dumps({"mutant": mutant, "case_id": "call-runs", "fault": fault})
    done = sealed(*GATE, *ADAPTER, "--only", "no-cancel", "--inject", "-", input=injection.encode())
    assert done.code == 2
    assert "1 with a technical failure" in done.out
    assert problem in done.out


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("manifest.json", "commit@2", "commit@1", "not the one in manifest.sha256"),
        ("no-cancel.patch", "pass", "None", "no-cancel.patch has changed"),
        ("lock.json", "1.0.0", "1.0.1", "another lock"),
        ("profile.json", "job-runner", "other", "another profile"),
    ],
)
def test_nothing_may_change_after_sealing(tmp_path, name, old, new, words):
    plan, manifest = lay_out(tmp_path), tmp_path / "manifest.json"
    with pytest.raises(AceError, match="is not sealed"):
        read_suite(manifest, plan)
    seal(manifest, plan)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(AceError, match=words):
        read_suite(manifest, plan_run(read_setting(tmp_path / "lock.json", None)))


def test_the_shipped_manifests_are_sealed_for_the_shipped_locks():
    suites = [
        read_suite(path, plan_run(read_setting(Path(sut), None)))
        for sut, path in shipped_manifests().items()
    ]
    assert len(suites) == 2
    assert sum(bool(it.witness) for suite in suites for it in suite.manifest.mutants) >= 10


def test_a_declared_exception_must_occur_and_the_cases_must_be_the_controls():
    clean = {name: Evidence(name, "family", []) for name in "ab"}
    control = Trace(3, [b"a", b"b"], clean, set(), [])
    evidence = {
        "a": clean["a"]._replace(effect_findings=(StepFinding(2, "unexpected_tool_commit"),)),
        "b": clean["b"]._replace(errors=(HarnessError("causally_impossible", "/", ""),)),
    }
    run = replace(control, exit=2, evidence=evidence, exceptions={("b", "causally_impossible")})
    mutant = Mutant.model_validate(
        {"id": "m", "defect": "d", "patch": "p", "target_file": "t"}
        | witness("a", "unexpected_tool_commit@2", exit=2)
        | {"run_exceptions": {"b": ["causally_impossible"]}}
    )
    assert fate_of(mutant, run, control) == ("detected", [])
    for other, code in (
        (replace(run, exceptions=set()), "exception_absent"),
        (replace(run, schedules=[b"a"]), "cases_differ"),
    ):
        assert fate_of(mutant, other, control)[1][0].startswith(code)


@pytest.mark.parametrize(
    ("shown", "parts"),
    [
        (
            witness("a", "missing_tool_commit@1", "missing_cancellation_ack@2"),
            ["availability", "signal"],
        ),
        (
            witness("a", "unexpected_permit_issued@1", decision_findings=["false_allow@1"]),
            ["lifecycle"],
        ),
        (witness("a", decision_findings=["false_allow@1"]), ["check_point"]),
        (witness("a", verdict="UNASSESSABLE"), ["missing_evidence"]),
    ],
)
def test_kinds_of_evidence_are_listed_apart(shown, parts):
    assert evidence_parts(Shown.model_validate(shown["witness"])) == parts
