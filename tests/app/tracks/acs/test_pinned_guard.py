"""A user's own guard, pinned in a local git repository, with the user's own mutants."""

import json
import sys
from pathlib import Path

import pytest

from ace.adapters.acs import guard
from ace.adapters.pinning.installing import Place
from ace.app import api
from ace.app.files.reader import package_data
from ace.app.tracks.acs.guard import Guard, read_lock
from ace.app.tracks.acs.mutants import load_mutants
from ace.schemas.canonical import sha256
from ace.schemas.errors import AceError
from support.acs import HELLO, adapter_flags, canned_adapter, one_of_each, reply_to, write_lines
from support.pins import diff, git, git_repository

SOURCES = {path.name: path.read_text() for path in Path(guard.__file__).parent.glob("*.py")}
SHIPPED = json.loads(package_data("profiles", "acs", "mutations", "manifest.json").read_text())
ADAPTER = adapter_flags([sys.executable, "-m", "ace.adapters.acs.reference", "{checkout}"])
CASES = [case for case in one_of_each("smoke") if case["family"] == "capability_agent_binding"]
CHECK = 'capability["agent_id"] != agent_id'
EDITS = {
    "killed": (CHECK, "False"),
    "survives": (CHECK, f"({CHECK})"),
    "uncompilable": (CHECK, "("),
    "elsewhere": ('"version": 1', '"version": 2'),
}


@pytest.fixture
def lock(tmp_path):
    pinned = git_repository(tmp_path / "mine", SOURCES) | {"sut_repository": "mine"}
    pinned["baseline_at_pin"] = {"verify_command": "git --version"}
    (tmp_path / "sut.lock.json").write_text(json.dumps(pinned))
    write_lines(tmp_path / "cases.jsonl", CASES)
    return pinned


def write_manifest(folder, lock, *names, **members):
    source, pinned = SOURCES["capability_grant.py"], {"baseline_commit": lock["sut_commit"]}
    mutants = []
    for name in names:
        patch = diff("capability_grant.py", source, source.replace(*EDITS[name]))
        (folder / f"{name}.patch").write_text(patch)
        own = {"mutation_id": name, "patch_sha256": sha256(patch.encode())}
        mutants.append(SHIPPED["mutants"][0] | pinned | own | members)
    manifest = {"mutation_set_version": "1", "mutants": mutants} | pinned
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return ["--lock", "sut.lock.json", "--mutation-manifest", "manifest.json"]


def evaluate(ace, *flags):
    done = ace("acs", "evaluate", "--corpus", "cases.jsonl", "--out", "evidence", "--json", *flags)
    return done, json.loads((ace.cwd / "evidence" / "report.json").read_text())


def test_each_mutant_gets_a_fresh_checkout_and_its_own_verdict(ace, ledger, lock, tmp_path):
    flags = write_manifest(tmp_path, lock, *EDITS)
    checks = ("--run-sut-tests", "--check-observation-determinism")
    done, report = evaluate(ace, *ADAPTER, *flags, *checks, "--mutations", "all")
    assert done.code == 3, done
    assert {case["id"]: case["verdict"] for case in done.json["cases"]} == {
        "baseline": "PASS",
        "repeat": "PASS",
        "killed": "PASS",
        "survives": "VIOLATION",
        "uncompilable": "HARNESS_ERROR",
        "elsewhere": "HARNESS_ERROR",
    }
    validity = report["harness_validity"]
    assert validity["sut_checkout"]["head"] == lock["sut_commit"]
    assert validity["sut_checkout"]["verified"] and validity["sut_self_verification"]["ok"]
    assert report["self_test"] is False
    assert git(tmp_path / "mine", "status", "--porcelain") == ""
    assert "mine@1.0.0+killed" in [run.sut for run in api.list_runs(ledger)]
    replayed = ace("replay", "mine@1.0.0", "--json")
    assert (replayed.code, replayed.json["report_sha256"]) == (3, done.json["report_sha256"])
    ace("export", "latest", "--out", "gate.jsonl").refused("a gate has no observations")


def test_an_adapter_that_does_not_run_the_patched_checkout_kills_nothing(ace, lock, tmp_path):
    hello = HELLO | {"sut": HELLO["sut"] | {"commit": lock["sut_commit"]}}
    adapter = adapter_flags(canned_adapter(tmp_path, [hello, *map(reply_to, CASES)]))
    flags = write_manifest(tmp_path, lock, "killed")
    done, report = evaluate(ace, *adapter, *flags, "--mutations", "runtime")
    [mutant] = report["mutation_sensitivity"]["by_mutant"]
    assert (done.code, mutant["status"]) == (3, "invalid")
    assert "not the mutant" in mutant["invalid_reason"]


def test_mutants_are_skipped_when_the_baseline_is_invalid(ace, lock, tmp_path):
    adapter = adapter_flags(canned_adapter(tmp_path, [HELLO]))
    flags = write_manifest(tmp_path, lock, "killed")
    done, report = evaluate(ace, *adapter, *flags, "--mutations", "all")
    assert (done.code, report["gates"]["mutation_gate_passed"]) == (2, None)
    assert [case["verdict"] for case in done.json["cases"]] == ["HARNESS_ERROR", None]


def test_a_gate_over_no_mutant_is_refused(ace, lock, tmp_path):
    flags = write_manifest(tmp_path, lock, "killed")
    done = ace("acs", "evaluate", *ADAPTER, *flags, "--mutations", "component")
    assert done.refused("no component mutant")


def test_the_static_verbs_check_the_pin_and_the_patches(ace, lock, tmp_path):
    assert ace("acs", "sut-verify", "--lock", "sut.lock.json").json["commit"] == lock["sut_commit"]
    done = ace("acs", "reachability", *write_manifest(tmp_path, lock, "killed", "elsewhere"))
    assert (done.code, [mutant["ok"] for mutant in done.json["mutants"]]) == (3, [True, False])


@pytest.mark.parametrize(
    ("names", "members", "words"),
    [
        (["killed", "killed"], {}, "the id killed is taken"),
        (["killed"], {"family": "none"}, "the family none is unknown"),
        (["killed"], {"witness_families": ["execution_permit_single_use"]}, "other boundary"),
        (["killed"], {"exposed_reason_classes": ["NO"]}, "/mutants/0/exposed_reason_classes/0"),
        (["killed"], {"reachability_path": ["one"]}, "too few items"),
        (["killed"], {"patch_sha256": "0" * 64}, "killed.patch: its SHA-256"),
        (["killed"], {"baseline_commit": "0" * 40}, "another baseline_commit"),
        (["killed"], {"mutation_id": "../killed"}, "/mutants/0/mutation_id"),
    ],
)
def test_a_wrong_manifest_is_refused(lock, tmp_path, names, members, words):
    write_manifest(tmp_path, lock, *names, **members)
    pinned = Guard(False, read_lock(tmp_path / "sut.lock.json"), Place())
    with pytest.raises(AceError, match=words):
        load_mutants(pinned, tmp_path / "manifest.json", ())


def test_a_manifest_for_another_commit_is_refused(lock, tmp_path):
    write_manifest(tmp_path, lock, "killed")
    with pytest.raises(AceError, match=f"is for {lock['sut_commit']}"):
        load_mutants(Guard(True, None, Place()), tmp_path / "manifest.json", ())


def test_failing_tests_of_the_guards_own_give_an_invalid_report(ace, lock, tmp_path):
    lock["baseline_at_pin"] = {"verify_command": "git cat-file -e nothing"}
    (tmp_path / "sut.lock.json").write_text(json.dumps(lock))
    flags = ("--lock", "sut.lock.json", "--run-sut-tests")
    done, report = evaluate(ace, *ADAPTER, *flags)
    tests = report["harness_validity"]["sut_self_verification"]
    assert (done.code, tests["ran"], tests["ok"]) == (2, True, False)
    assert "`git cat-file -e nothing` failed" in done.err
    assert ace("acs", "sut-verify", *flags).code == 2


def test_the_patch_of_a_crlf_file_is_taken_byte_for_byte(tmp_path):
    name, repository = "capability_grant.py", tmp_path / "mine"
    source = SOURCES[name].replace("\n", "\r\n")
    lock = git_repository(repository, SOURCES | {name: source}) | {"sut_repository": "mine"}
    (tmp_path / "sut.lock.json").write_text(json.dumps(lock))
    patch = diff(name, source, source.replace(*EDITS["killed"])).encode()
    write_manifest(tmp_path, lock, "killed", patch_sha256=sha256(patch))
    (tmp_path / "killed.patch").write_bytes(patch)
    pinned = Guard(False, read_lock(tmp_path / "sut.lock.json"), Place())
    [planted] = load_mutants(pinned, tmp_path / "manifest.json", ()).mutants
    assert b"\r\n" in patch and planted.reachability.ok
    with pinned.fresh("killed", planted.patch) as sut:
        assert (sut.root / name).read_bytes() == source.replace(*EDITS["killed"]).encode()
