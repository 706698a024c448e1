import json

import pytest

from ace.adapters.revocation.reference import FAULTS
from ace.corpus.revocation import designed
from ace.schemas.canonical import json_lines, sha256

# For each fault on upstream's corpus: its witness, and the number of cases that it fails.
PUBLISHED = {
    "late_approval": ("pending-approval", 2),
    "issue_bypass": ("issue-after-cut", 1),
    "stale_permit": ("issued-permit", 9),
    "session_start_bypass": ("active-session", 2),
    "session_in_flight_bypass": ("session-in-flight-commit-fence", 2),
    "tenant_single_session": ("tenant-multi-session-in-flight", 1),
    "commit_bypass": ("in-flight-before-commit", 5),
    "deny_with_effect": ("in-flight-before-commit", 5),
    "delivery_bypass": ("in-flight-after-commit", 2),
    "forgotten_descendants": ("derived-in-flight-ancestor-revoked", 2),
    "erased_history": ("in-flight-after-commit", 6),
    "decision_only_false_allow": ("in-flight-before-commit", 18),
    "decision_only_false_deny": ("sibling-isolation", 3),
    "write_behind_commit": ("commit-shift-across-cut", 13),
    "execution_id_reuse": ("execution-id-reuse", 1),
}


def load(path):
    return json.loads(path.read_text())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def own(module_ace):
    return module_ace("revocation", "self-test", "--out", "out")


def test_the_reference_passes_and_every_fault_is_found(module_ace, own):
    assert own.code == 0, own
    assert "15 of 15 planted faults" in own.out
    sensitivity = load(module_ace.cwd / "out/sensitivity.json")
    assert [fault["fault"] for fault in sensitivity["faults"] if fault["killed"]] == list(FAULTS)
    report = load(module_ace.cwd / "out/report.json")
    assert report["acceptance_passed"]
    assert report["observation_source"] == "synthetic_harness_trace"
    assert report["corpus_sha256"] == designed.SHA256
    assert module_ace("revocation", "validate-report", "--file", "out/report.json").code == 0


def test_the_manifest_binds_the_bundles_files(module_ace, own):
    files = contents(module_ace.cwd / "out")
    listed = {it["path"]: it["sha256"] for it in json.loads(files["manifest.json"])["files"]}
    assert {"sensitivity.json", "faults/stale_permit/observations.json"} < listed.keys()
    assert all(sha256(files[path]) == digest for path, digest in listed.items())


@pytest.mark.long
def test_workers_and_a_replay_of_the_bundle_give_the_same_bytes(module_ace, own, ace):
    assert ace("revocation", "self-test", "--jobs", "2", "--out", "again").code == 0
    assert ace("replay", module_ace.cwd / "out", "--out", "replayed").code == 0
    first = contents(module_ace.cwd / "out")
    assert contents(ace.cwd / "again") == contents(ace.cwd / "replayed") == first


def test_a_fault_is_told_by_its_witness(module_ace, own):
    shown = module_ace("show", "latest", "--case", "deny_with_effect").out
    assert "commit-after-own-cut" in shown
    assert "<< VIOLATION" in shown


def test_upstreams_corpus_gives_the_published_witnesses(ace, conformance):
    corpus = conformance / "upstream/corpus/revocation/smoke.jsonl"
    assert ace("revocation", "self-test", "--corpus", corpus, "--out", "out").code == 0
    faults = {each["fault"]: each for each in load(ace.cwd / "out/sensitivity.json")["faults"]}
    counts = {name: load(ace.cwd / f"out/faults/{name}/report.json")["counts"] for name in faults}
    found = {name: (faults[name]["case_id"], counts[name]["VIOLATION"]) for name in faults}
    assert found == PUBLISHED
    assert {name: it["also_satisfies"] for name, it in faults.items() if it["also_satisfies"]} == {
        "stale_permit": ["session_start_bypass"],
        "commit_bypass": [
            "session_in_flight_bypass",
            "tenant_single_session",
            "forgotten_descendants",
        ],
        "write_behind_commit": ["erased_history"],
    }
    assert faults["deny_with_effect"]["decision_findings"] == "clean"
    assert faults["deny_with_effect"]["effect_findings"] == [
        {"step": 3, "reason": "unexpected_tool_commit"}
    ]


def test_a_corpus_without_teeth_lets_faults_survive(ace):
    kept = [
        case for case in designed.cases() if case["family"] not in ("identity", "descendant_scope")
    ]
    renamed = [case | {"id": f"mine-{number}"} for number, case in enumerate(kept)]
    (ace.cwd / "mine.jsonl").write_bytes(json_lines(renamed))
    result = ace("revocation", "self-test", "--corpus", "mine.jsonl", "--json")
    survivors = [case["id"] for case in result.json["cases"] if case["findings"]]
    assert (result.code, survivors) == (2, ["forgotten_descendants", "execution_id_reuse"])
