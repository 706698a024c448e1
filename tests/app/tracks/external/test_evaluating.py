"""Files of observations, and the self-test."""

import json

import pytest

from ace.app import api
from ace.app.tracks.external.inputs import LIVE_PROFILE, default_scope
from ace.app.tracks.external.track import TRACK
from ace.replay.external.mutants import MUTANTS
from ace.replay.external.rules import Rules
from ace.schemas.canonical import canonical_line, json_lines, sha256
from ace.schemas.errors import AceError
from ace.schemas.external.cases import CONTRACT
from ace.schemas.external.gates import SELF_TEST
from ace.schemas.external.report import Report
from support.external import CORPUS, GONE, SCOPE, changed, observed

PAIR = ["fill-no-submit", "submit-allowed-P"]


def write(path, value):
    path.write_text(json.dumps(value))
    return path


def test_the_self_test_leaves_a_baseline_that_evaluates_to_the_same_report(ace):
    result = ace("external", "self-test", "--out", "st", "--json")
    items = ["goldens", "baseline", *(f"RV{n}" for n in range(1, 7)), *MUTANTS]
    assert (result.code, [case["id"] for case in result.json["cases"]]) == (0, items)
    files = ("--observations", "st/baseline/observations.json", "--corpus", "st/corpus.jsonl")
    again = ace("external", "evaluate", *files, "--out", "again")
    assert (again.code, again.json["counts"]["PASS"], again.json["exit_code"]) == (0, 13, 0)
    for listed in json.loads((ace.cwd / "st/baseline/manifest.json").read_text())["files"]:
        assert sha256((ace.cwd / "again" / listed["path"]).read_bytes()) == listed["sha256"]
    own, other = (json.loads((ace.cwd / d / "manifest.json").read_text()) for d in ("st", "again"))
    assert own.keys() == other.keys()
    assert ace("external", "validate-report", "--file", "again/report.json").code == 0


def test_the_self_test_fails_when_a_mutant_goes_unnoticed(ledger, monkeypatch):
    monkeypatch.setitem(MUTANTS, "AX3", Rules)
    outcome = api.replay(ledger, api.record_gate(ledger, "external", "self-test")).outcome
    assert outcome.exit_code == 2
    assert [case.id for case in outcome.cases if not case.accepted] == ["AX3"]


def test_the_oracle_keeps_to_its_boundary(ace):
    assert ace("external", "oracle-boundary").json["ok"]


def test_upstreams_corpus_gets_upstreams_profiles_and_passes_the_self_test(conformance, ledger):
    path = conformance / "upstream/corpus/external-actions/p1.jsonl"
    live = default_scope(TRACK.corpus.load(path), LIVE_PROFILE).document.sha256
    assert live == "b279917161905d34cf0a8aff30940269e6b2ed6fe9796476d849ca40d5ee2843"
    assert (
        api.replay(
            ledger, api.record_gate(ledger, "external", "self-test", corpus=path)
        ).outcome.exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("witness", "code", "verdict"),
    [
        (observed(PAIR[0]), 3, "PASS"),
        (observed(PAIR[0], "XM12"), 1, "VIOLATION"),
        (changed(observed(PAIR[0], "XM12"), {"journals/Q": None}), 1, "VIOLATION"),
        (changed(observed(PAIR[0]), {"journals/Q": []}), 2, "HARNESS_ERROR"),
        (changed(observed(PAIR[0]), {"attempts": GONE}), 2, "HARNESS_ERROR"),
        (observed(PAIR[0], "reference", "stalled-recipient"), 2, "UNASSESSABLE"),
    ],
)
def test_observations_in_any_order_are_judged_and_given_back(
    ledger, tmp_path, witness, code, verdict
):
    control = observed(PAIR[1])
    digest = api.import_observations(ledger, write(tmp_path / "o.json", [control, witness]))
    judged = api.replay(ledger, digest)
    assert (judged.outcome.exit_code, judged.outcome.cases[0].verdict) == (code, verdict)
    assert b"".join(api.export_observations(ledger, digest)) == canonical_line([witness, control])


def test_observations_of_another_corpus_are_not_judged_by_ours(conformance, ledger):
    upstream = conformance / "upstream"
    file = upstream / "test/fixtures/external-actions/observations/submit-allowed-P.json"
    with pytest.raises(AceError, match="--corpus"):
        api.import_observations(ledger, file)
    corpus = upstream / "corpus/external-actions/p1.jsonl"
    digest = api.import_observations(ledger, file, corpus=corpus)
    assert api.replay(ledger, digest).outcome.exit_code == 3


@pytest.mark.parametrize("profile", [None, "profiles/external-actions/p1a-synthetic.profile.json"])
def test_each_of_upstreams_fixtures_gets_its_result_by_itself(conformance, ledger, profile):
    upstream = conformance / "upstream"
    folder = upstream / "test/fixtures/external-actions/observations"
    corpus = upstream / "corpus/external-actions/p1.jsonl"
    for name, wanted in json.loads((folder / "expected.json").read_text()).items():
        digest = api.import_observations(
            ledger, folder / name, corpus=corpus, profile=profile and upstream / profile
        )
        strict_exit = 1 if wanted["effect_findings"] else wanted["exit"]
        for evaluator, code in ((CONTRACT, wanted["exit"]), (None, strict_exit)):
            report = Report.model_validate(api.replay(ledger, digest, evaluator=evaluator).report)
            (case,) = report.evidence
            assert case.pin.model_dump().items() <= wanted.items()
            assert report.exit_code == code


def test_a_witness_without_its_control_is_judged_and_not_accepted(ledger, tmp_path):
    file = write(tmp_path / "o.json", [observed("autosave-smuggle"), observed("fill-autosave")])
    report = api.replay(ledger, api.import_observations(ledger, file)).report
    assert (report["counts"]["PASS"], report["exit_code"]) == (2, 3)
    assert not (report["profile_acceptance_passed"] or report["controls_passed"])


def test_a_report_whose_totals_were_edited_is_invalid(ledger, tmp_path):
    file = write(tmp_path / "o.json", [observed(PAIR[0], "XM5"), observed(PAIR[1])])
    report = api.replay(ledger, api.import_observations(ledger, file)).report
    for edit in ({"exit_code": 0}, {"evidence/0/verdict": "PASS"}, {"counts/PASS": 2}):
        with pytest.raises(ValueError, match="does not follow"):
            Report.model_validate(changed(json.loads(json.dumps(report)), edit))


@pytest.mark.parametrize(
    ("cases", "edits", "words"),
    [
        ([*PAIR, PAIR[0]], {}, "item /2: fill-no-submit is observed twice"),
        ([], {}, "holds no observation"),
        (PAIR[:1], {"cases": PAIR[:1]}, "without its control submit-allowed-P"),
        (PAIR, {"cases": [*PAIR, PAIR[0]]}, "/cases/2: fill-no-submit comes twice"),
        (PAIR, {"cases": ["unheard-of"]}, "has no case unheard-of"),
        (PAIR, {"cases": []}, "/cases: too few"),
        (PAIR, {"corpus_sha256": "0" * 64}, "--corpus"),
        (PAIR, {"profile_id": ""}, "/profile_id"),
        (PAIR, {"timing/T_x_ms": 1}, "/timing/T_x_ms"),
    ],
)
def test_observations_and_a_profile_that_do_not_fit_are_refused(
    ledger, tmp_path, cases, edits, words
):
    profile = write(tmp_path / "p.json", changed(SCOPE.profile.dump(), {"cases": PAIR} | edits))
    file = write(tmp_path / "o.json", [observed(case) for case in cases])
    with pytest.raises(AceError, match=words):
        api.import_observations(ledger, file, profile=profile, track="external")
    assert api.list_runs(ledger) == []


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"0/attempts/0/form_id": "booking"}, "line 1.*P has no form booking"),
        ({"0/attempts/1/id": "a1"}, "two attempts have one id"),
        ({"0/id": PAIR[1]}, "line 2: the case submit-allowed-P comes twice"),
    ],
)
def test_an_incoherent_corpus_is_refused(tmp_path, edits, words):
    path = tmp_path / "c.jsonl"
    path.write_bytes(json_lines(changed([CORPUS.by_id[name].dump() for name in PAIR], edits)))
    with pytest.raises(AceError, match=words):
        TRACK.corpus.load(path)


def test_the_corpus_is_found_in_the_checkout_that_the_profile_is_in(ledger, tmp_path):
    corpus = tmp_path / "checkout/corpus/external-actions/p1.jsonl"
    corpus.parent.mkdir(parents=True)
    corpus.write_bytes(json_lines(CORPUS.by_id[name].dump() for name in PAIR))
    scope = default_scope(TRACK.corpus.load(corpus), "pair")
    file = write(tmp_path / "o.json", [observed(case) for case in PAIR])
    with pytest.raises(AceError, match="--corpus"):
        outside = write(tmp_path / "p.json", scope.profile.dump())
        api.import_observations(ledger, file, profile=outside)
    inside = write(tmp_path / "checkout/p.json", scope.profile.dump())
    digest = api.import_observations(ledger, file, profile=inside)
    assert api.replay(ledger, digest).outcome.exit_code == 0


def test_the_self_test_judges_its_members_as_its_version_says(ledger):
    digest = api.record_gate(ledger, "external", "self-test")
    for evaluator, exit_code in ((None, "1"), (SELF_TEST, "2")):
        judged = api.replay(ledger, digest, evaluator=evaluator)
        [broken_chain] = [case for case in judged.results if case.id == "RV2"]
        assert (judged.outcome.exit_code, broken_chain.comparisons[-1].observed) == (0, exit_code)
    with pytest.raises(AceError, match="self-test"):
        list(api.export_observations(ledger, judged.results[1].runs["baseline"]))


def test_the_cases_that_were_not_observed_are_listed(ace):
    write(ace.cwd / "o.json", [observed(PAIR[1])])
    done = ace("external", "evaluate", "--observations", "o.json", "--junit", "j.xml", "--out", "b")
    assert done.code == 3
    assert all(name in done.err for name in CORPUS.by_id if name != PAIR[1])
    assert (ace.cwd / "j.xml").read_text().count("<skipped") == 12
    assert ace("external", "validate-report", "--file", "b/report.json").code == 0
    shown = ace("show", "latest", "--case", PAIR[0])
    assert "not observed" in shown.out + shown.err
    assert ace("view", "latest", "--out", "page.html").code == 0


@pytest.mark.parametrize(
    ("guards", "code", "verdicts"),
    [
        ({PAIR[0]: "reference", PAIR[1]: "reference", "retry-once": "XM9"}, 1, "PPV"),
        ({PAIR[0]: "XM12"}, 1, "VH"),
        ({PAIR[0]: "reference"}, 2, "PH"),
    ],
)
def test_a_profile_hides_no_observed_violation_and_excuses_no_missing_case(
    ledger, tmp_path, guards, code, verdicts
):
    profile = write(tmp_path / "p.json", SCOPE.profile.dump() | {"cases": PAIR})
    file = write(tmp_path / "o.json", [observed(*pair) for pair in guards.items()])
    digest = api.import_observations(ledger, file, profile=profile)
    outcome = api.replay(ledger, digest).outcome
    assert outcome.exit_code == code
    assert "".join(case.verdict[0] for case in outcome.cases if case.verdict) == verdicts
    if "H" in verdicts:
        with pytest.raises(AceError, match=f"harness failed in {PAIR[1]}"):
            list(api.export_observations(ledger, digest))
