"""A runtime's own checks, run in a checkout of a local git repository."""

import hashlib
import json
import sys

import pytest

from ace.app import api
from ace.app.runs.stories import tell
from ace.schemas.errors import AceError
from ace.schemas.revocation.lock import RevocationLock
from ace.schemas.revocation.runtime_gates import GatedLock, MutationCheck, RegressionSet
from support.pins import git_repository

EVIDENCE = {
    "both": ["M1", "M2"],
    "containment_effect": [],
    "check_point": ["M3"],
    "component_check_point": [],
}
SUMMARY = EVIDENCE | {"recorded_gaps": ["M4 has no witness"], "seconds": 1.5}
MANIFEST = "[]\n"
# Its arguments are an exit status, the summary to write, and a file to spoil.
CHECK = """import json, pathlib, sys
if sys.argv[2] != "null":
    pathlib.Path("report.json").write_text(json.dumps({"summary": json.loads(sys.argv[2])}))
for name in sys.argv[3:]:
    pathlib.Path(name).write_text("spoilt")
sys.exit(int(sys.argv[1]))
"""


def mutation(code=0, summary=SUMMARY, *spoil):
    return {
        "command": [sys.executable, "-S", "check.py", str(code), json.dumps(summary), *spoil],
        "expected_exit": 0,
        "manifest": "manifest.json",
        "manifest_sha256": hashlib.sha256(MANIFEST.encode()).hexdigest(),
        "report": "report.json",
        "evidence": EVIDENCE,
        "recorded_gaps": SUMMARY["recorded_gaps"],
    }


def regressions(output):
    return {"command": ["printf", output], "expected_exit": 0, "cases": {"R1": 2, "R1-b": 0}}


def plain(*argv):
    return {"command": list(argv), "expected_exit": 0}


MATCHING = regressions("R1: expected exit 2, got exit 2\\nR1-b exit=0\\n")


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    files = {"check.py": CHECK, "manifest.json": MANIFEST}
    return git_repository(tmp_path_factory.mktemp("gates") / "toy", files)


@pytest.fixture
def run_gates(ledger, pinned, tmp_path):
    def run(gates, seconds=300, only=()):
        (lock := tmp_path / "lock.json").write_text(
            json.dumps(pinned | {"runtime_test_gates": gates})
        )
        chosen = {"lock": lock, "timeout_ms": seconds * 1000, "gates": only}
        return api.replay(ledger, api.record_gate(ledger, "revocation", "runtime-gates", **chosen))

    return run


def test_matching_checks_are_reported_alone_with_the_baseline(ace, pinned, tmp_path):
    gates = {"tenant": mutation(), "regressions": MATCHING, "other": plain("false")}
    lock = pinned | {"runtime_test_gates": gates, "baseline_at_pin": {"verify_command": "true"}}
    (tmp_path / "lock.json").write_text(json.dumps(lock))
    chosen = ("--gates", "tenant,regressions", "--verify-baseline", "--out", "out")
    done = ace("revocation", "runtime-gates", "--lock", "lock.json", *chosen)
    assert done.code == 0, done
    report = json.loads((tmp_path / "out" / "runtime-gates.json").read_text())
    assert (report["evidence_scope"], report["baseline"]) == ("runtime_own_tests", "`true` passed")
    assert [gate["verdict"] for gate in report["gates"]] == [None, "PASS", "PASS"]
    assert "seconds" not in report["gates"][2]["observed"]["summary"]
    assert ace("replay", "toy@1.0.0+runtime-gates").code == 0


@pytest.mark.parametrize(
    ("gate", "code", "reason"),
    [
        (mutation(1, SUMMARY | {"both": ["M1"]}), 1, "M2: the runtime's own tests missed"),
        (mutation(1, None), 2, "report_missing"),
        (mutation(0, None), 2, "report_missing"),
        (mutation(2), 2, "exit_differs"),
        (mutation(0, SUMMARY | {"both": ["M1"]}), 2, "the kind both"),
        (mutation(0, SUMMARY | {"lifecycle_effect": ["M9"]}), 2, "the kind lifecycle_effect"),
        (mutation(0, SUMMARY | {"recorded_gaps": []}), 2, "recorded_gaps"),
        (mutation(0, SUMMARY, "manifest.json"), 2, "manifest_differs"),
        (mutation(0, SUMMARY, "check.py"), 2, "tree_changed"),
        (mutation(0, SUMMARY, "report.json"), 2, "report_missing"),
        (regressions("R1 exit 0\\nR1-b exit 0"), 1, "R1: it exited 0, not 2"),
        (regressions("R1-b exit 0"), 2, "case_missing"),
        (plain("false"), 2, "exit_differs"),
    ],
)
def test_a_difference_from_the_lock_fails_the_gate(run_gates, gate, code, reason):
    judged = run_gates({"check": gate})
    assert judged.outcome.exit_code == code
    assert reason in " ".join(judged.outcome.cases[0].reasons)
    assert tell(judged, "check").story.steps


def test_an_earlier_checks_report_does_not_speak_for_a_later_one(run_gates):
    cases = run_gates({"a": mutation(), "b": mutation(0, None)}).outcome.cases
    assert [case.verdict for case in cases] == ["PASS", "HARNESS_ERROR"]


def test_a_check_that_overruns_is_exit_2(run_gates):
    outcome = run_gates({"slow": plain("sleep", "600")}, seconds=0.05).outcome
    assert (outcome.exit_code, outcome.cases[0].errors[0][:7]) == (2, "timeout")


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (plain("true") | {"command": "npm run a; true"}, "/command"),
        (mutation() | {"manifest_sha256": "0" * 64}, "the SHA-256 of manifest.json"),
        (mutation() | {"report": "../report.json"}, "/report"),
        (mutation() | {"evidence": {"both": ["M1"]}}, "evidence must have"),
        (mutation() | {"evidence": EVIDENCE | {"check_point": ["M1"]}}, "only once"),
        (mutation() | {"variants": {"M1": ["M9"]}}, "M9 is not listed"),
    ],
)
def test_a_bad_gate_is_refused_before_anything_runs(run_gates, ledger, gate, words):
    with pytest.raises(AceError, match=words):
        run_gates({"check": gate})
    assert not ledger.journal().runs


def test_a_package_lock_has_no_gates(ace):
    assert ace("revocation", "runtime-gates", "--lock", "mcp@2.0.0").refused("name a git lock")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda it: it["regressions"].update(command=["make"]), "npm run NAME"),
        (lambda it: it.update(tenant=it["lifecycle"]), "and no other"),
        (lambda it: it.update(lifecycle=it["tenant"]), "and no other"),
        (lambda it: it["lifecycle"].pop("counts"), "needs counts"),
    ],
)
def test_upstreams_lock_has_only_upstreams_kinds_of_gate(conformance, edit, words):
    lock = json.loads((conformance / "upstream" / "sut.revocation.lock.json").read_text())
    edit(lock["runtime_test_gates"])
    with pytest.raises(ValueError, match=words):
        RevocationLock.model_validate(lock)


def test_upstreams_gates_are_read(conformance):
    lock = json.loads((conformance / "upstream" / "sut.revocation.lock.json").read_text())
    gates = GatedLock.model_validate(lock).runtime_test_gates
    assert isinstance(gates["lifecycle"], MutationCheck)
    assert isinstance(gates["regressions"], RegressionSet)
    assert len(gates["lifecycle"].mutants) == gates["lifecycle"].counts["manifest_entries"]
