"""The reference guard's mutants, through the installed command."""

import json
import shutil
import subprocess
import sys

import pytest

from ace.app import api
from ace.app.files.reader import package_data
from ace.app.runs.stories import tell
from ace.app.tracks.registry import read_report
from ace.schemas.acs.families import EXTENDED_FAMILIES
from ace.schemas.canonical import sha256
from support.acs import one_of_each, write_lines

pytestmark = pytest.mark.long

# Witnesses, baseline-valid candidates, candidates, and cases that lose their outcome.
PUBLISHED = {
    "M01-capability-agent-binding-bypass": (16, 16, 19, 16),
    "M02-capability-session-binding-bypass": (20, 25, 25, 20),
    "M03-capability-tool-scope-bypass": (12, 12, 16, 12),
    "M04-capability-expiry-bypass": (17, 17, 17, 21),
    "M05-capability-not-yet-valid-bypass": (15, 15, 15, 15),
    "M06-approval-tool-binding-bypass": (17, 17, 21, 17),
    "M07-approval-approver-binding-bypass": (17, 17, 21, 17),
    "M08-approval-pending-timeout-bypass": (10, 10, 10, 15),
    "M09-approval-issued-before-ask-bypass": (15, 15, 15, 15),
    "M10-approval-future-skew-bypass": (15, 15, 15, 15),
    "M11-replay-duplicate-bypass": (23, 23, 23, 23),
    "M12-timestamp-freshness-bypass": (16, 16, 16, 19),
    "M13-result-withhold-bypass": (13, 13, 13, 17),
    "M14-approval-consumption-deferred-past-async-boundary": (12, 12, 12, 16),
    "M15-verifier-request-binding-bypass": (10, 10, 20, 10),
    "M16-verifier-session-binding-bypass": (10, 15, 20, 10),
    "M17-execution-permit-reuse-bypass": (16, 16, 16, 16),
}
WITHOUT_ADAPTERS = """
import sys
sys.modules["ace.adapters.acs"] = None
from ace.app.cli.main import main
main()
"""


@pytest.fixture(scope="module")
def gate(module_ace):
    done = module_ace(
        *("acs", "evaluate", "--reference-guard", "--mutations", "all", "--json"),
        *("--evaluator", "acs-0.1.3"),
        timeout=900,
    )
    assert done.code == 0, done
    return done


@pytest.fixture(scope="module")
def bundle(module_ace, gate):
    return module_ace.cwd / "out" / "smoke-all"


@pytest.fixture(scope="module")
def report(bundle):
    return json.loads((bundle / "report.json").read_text())


def test_every_mutant_is_killed_with_upstreams_counts(gate, report):
    counts = ("witness_count", "baseline_valid_witness_candidates", "witness_candidates")
    found = {
        one["mutation_id"]: (
            *(one[name] for name in counts),
            one["outcome_mismatches_by_boundary"][one["evaluation_boundary"]],
        )
        for one in report["mutation_sensitivity"]["by_mutant"]
    }
    assert found == PUBLISHED
    killed = {"runtime": "14/14", "component": "3/3", "corpus_profile": "smoke"}
    assert report["headline"]["mutation"] == killed
    assert [case["id"] for case in gate.json["cases"]] == ["baseline", *PUBLISHED]
    assert "mutant 17 of 17" in gate.err


def test_the_baseline_has_upstreams_counts_and_no_finding(report):
    def figures(boundary):
        total = report[f"{boundary}_metrics"]["total"]
        counts = total["scenario_counts"] | total["descriptive_assertion_counts"]
        counts |= report[f"{boundary}_metrics"]["variant_coverage"]
        names = (
            *("cases", "adversarial_cases", "assertions_evaluated", "variants"),
            *("adversarial_variants", "cases_with_restrictive_expectation"),
            *("cases_with_permissive_primary", "restrictive_expectations"),
            *("permissive_expectations", "expected_ask"),
        )
        return [counts[name] for name in names]

    assert figures("runtime") == [425, 299, 1749, 102, 70, 314, 115, 335, 1193, 266]
    assert figures("component") == [75, 62, 75, 17, 14, 62, 13, 62, 13, 0]
    assert report["findings"] == []
    assert len(report["reason_taxonomy"]["classes"]) == 40
    assert [row["status"] for row in report["control_matrix"]] == ["measured"] * 20 + ["N/A"] * 2


def test_the_bundle_has_upstreams_files_and_says_that_it_is_a_self_test(module_ace, bundle, report):
    manifest = json.loads((bundle / "corpus-manifest.json").read_text())
    assert manifest == report["manifest"]
    assert sha256((bundle / "corpus.jsonl").read_bytes()) == manifest["corpus_sha256"]
    summary = module_ace("acs", "summary", "--file", bundle / "report.json").out
    assert summary == (bundle / "summary.md").read_text()
    assert report["self_test"] and "Self-test" in summary


def test_a_run_replays_with_the_guards_code_absent(module_ace, report):
    mutant = report["member_runs"]["M13-result-withhold-bypass"]
    with api.open_ledger(module_ace.cwd / ".ace" / "ledger.db") as ledger:
        [stored] = next(run.reports for run in api.list_runs(ledger) if run.digest == mutant)
    argv = [sys.executable, "-c", WITHOUT_ADAPTERS, "replay", mutant, "--json"]
    argv += ["--evaluator", "acs-0.1.3"]
    done = subprocess.run(argv, cwd=module_ace.cwd, capture_output=True)
    replayed = json.loads(done.stdout)
    assert (done.returncode, replayed["report_sha256"]) == (1, stored)
    assert "with the planted fault M13" in replayed["headline"]


def test_a_report_without_our_additions_reads_as_upstreams_does(module_ace, report):
    with api.open_ledger(module_ace.cwd / ".ace" / "ledger.db") as ledger:
        ours = api.replay(ledger, report["member_runs"]["M17-execution-permit-reuse-bypass"])
    added = ("evaluator", "self_test", "mutant", "case_verdicts")
    theirs = {name: value for name, value in ours.report.items() if name not in added}
    assert read_report(theirs, "report.json").cases == ours.outcome.cases


def test_the_extended_profile_kills_mutants_of_its_own(ace, ledger, tmp_path):
    folder = shutil.copytree(package_data("profiles", "acs", "mutations"), tmp_path / "mutations")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["mutants"] = [one for one in manifest["mutants"] if one["family"] in EXTENDED_FAMILIES]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    cases = [case for case in one_of_each("extended") if case["family"] in EXTENDED_FAMILIES]
    done = ace(
        *("acs", "evaluate", "--reference-guard", "--mutations", "all", "--json", "--jobs", "1"),
        *("--corpus", write_lines(tmp_path / "cases.jsonl", cases)),
        *("--mutation-manifest", folder / "manifest.json"),
    )
    assert done.code == 0, done
    assert [case["verdict"] for case in done.json["cases"]] == ["PASS"] * 9
    for unchecked in ("X01-request-signature-bypass", "X02-capability-signature-bypass"):
        assert api.replay(ledger, done.json["member_runs"][unchecked]).outcome.exit_code == 1
    story = tell(api.replay(ledger, "latest"), "X05-approval-timeout-off-by-one").story
    [step] = story.steps
    assert "positive_exactly_at_timeout" in step.action
    assert (step.marks[0].expected, step.marks[0].observed) == ("EXECUTE", "REJECT")
