"""From a file of observations to a verdict, a bundle, and the same file again."""

import codecs
import gzip
import json
import shutil
from pathlib import Path

import pytest

from ace.adapters.revocation.reference import observe
from ace.app import api
from ace.app.tracks.registry import read_report
from ace.app.tracks.revocation.inputs import CHECKOUT_CORPUS
from ace.corpus.revocation import designed
from ace.schemas.canonical import canonical_line, json_lines, sha256
from ace.schemas.errors import AceError
from ace.schemas.revocation.report import ContractReport, ProfileReport
from support.revocation_recordings import (
    LOCKS,
    S4,
    UPSTREAM,
    lock_path,
    plain,
    recording_path,
    whole_run,
)

FENCE = plain("start a e1; revoke a; commit a e1").scenario


@pytest.fixture(autouse=True)
def outside_any_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def observations(fault=None):
    return [observe(case, fault) for case in designed.cases()]


def judge(ledger, value, out=None, **inputs):
    Path("seen.json").write_bytes(canonical_line(value))
    return api.replay(ledger, api.import_observations(ledger, "seen.json", **inputs), out=out)


def exported(ledger, judged):
    return b"".join(api.export_observations(ledger, judged.digest))


def refusal(ledger, value, **inputs):
    with pytest.raises(AceError) as caught:
        judge(ledger, value, **inputs)
    assert api.list_runs(ledger) == []
    return str(caught.value)


def test_the_headline_says_when_a_case_is_counted_twice(ledger):
    seen = observations("issue_bypass")
    seen[1]["decisions"].append(None)
    assert "(1 with both a violation and an error)" in judge(ledger, seen).outcome.headline


@pytest.mark.parametrize(
    ("pin", "passing", "unassessed", "extras"),
    [("a682e44", 14, 34, 4), ("a9deab6", 17, 43, 10), ("ef775db", 23, 57, 14)],
)
def test_a_pin_replays_to_its_published_result(
    conformance, ledger, pin, passing, unassessed, extras
):
    path = recording_path(conformance, pin)
    digest = api.import_observations(ledger, path, lock=lock_path(conformance, pin))
    judged = api.replay(ledger, digest, out="out")
    report = ProfileReport.model_validate(judged.report)
    assert (report.counts.PASS, report.counts.out_of_scope) == (passing, 27 - passing)
    assert report.counts.not_assessed_requirements == unassessed
    assert (report.supplement.counts.matching, report.supplement.counts.total) == (extras, extras)
    assert report.profile_acceptance_passed and not report.contract_acceptance_passed
    assert judged.outcome.exit_code == 3
    assert (
        exported(ledger, judged) == Path("out/observations.json").read_bytes() == path.read_bytes()
    )
    assert sha256(Path("out/corpus.jsonl").read_bytes()) == report.corpus_sha256
    assert len(Path("out/supplement-evidence.jsonl").read_bytes().splitlines()) == extras
    assert Path("out/summary.md").read_text().startswith("Under the profile")


def test_a_supplement_case_that_does_better_than_declared_is_not_accepted(conformance):
    def invent_a_terminal(sample):
        if sample.scenario["id"] == S4:
            end = {"execution_id": "exec-1", "outcome": "completed"}
            for state in sample.states(sample.probe(1)):
                state["executions"][0].update(state="terminal", terminal=end)
                state["terminals"] = [end]
            sample.add(1, "execution_terminal", seq=sample.probe(1), provenance=["sut_state"])

    report, outcome = whole_run(conformance, "a682e44", UPSTREAM, invent_a_terminal)
    assert report["technically_valid"] and outcome.exit_code == 2
    mismatches = report["supplement"]["cases"][3]["mismatches"]
    assert mismatches[0] == "verdict: declared UNASSESSABLE; found PASS"


def test_a_violation_in_the_supplement_alone_exits_1(conformance):
    def write_after_the_end(sample):
        if sample.scenario["id"] == "sup-commit-after-terminal-no-revocation":
            sample.write(3)

    report, outcome = whole_run(conformance, "a682e44", UPSTREAM, write_after_the_end)
    assert (report["counts"]["confirmed_violation_cases"], outcome.exit_code) == (0, 1)
    assert "1 with a violation" in outcome.headline


@pytest.mark.parametrize(
    ("fault", "complete", "code"),
    [(None, True, 0), ("commit_bypass", True, 1), (None, False, 2), ("commit_bypass", False, 1)],
)
def test_the_exit_code_under_the_whole_contract(ledger, fault, complete, code):
    seen = observations(fault)
    seen[0]["complete"] = complete
    judged = judge(ledger, seen)
    report = ContractReport.model_validate(judged.report)
    assert judged.outcome.exit_code == read_report(judged.report, "report").exit_code == code
    assert (report.technically_valid, report.has_confirmed_violation) == (complete, bool(fault))
    assert (report.all_required_assessed, report.acceptance_passed) == (complete, code == 0)


def test_the_bundle_lists_its_files_and_replays_alone(ledger):
    judged = judge(ledger, observations("commit_bypass"), out="out")
    listed = {
        it["path"]: it["sha256"]
        for it in json.loads(Path("out/manifest.json").read_text())["files"]
    }
    names = ["corpus.jsonl", "evidence.jsonl", "observations.json", "report.json", "summary.md"]
    assert listed == {name: sha256(Path("out", name).read_bytes()) for name in names}
    assert listed["corpus.jsonl"] == designed.SHA256
    assert api.replay(ledger, "out").report_bytes == judged.report_bytes
    assert (
        "`@1 authority:agent: agent=consumed revoked [x:running]`"
        in Path("out/summary.md").read_text()
    )


def test_digests_do_not_depend_on_how_the_file_was_saved(ledger):
    seen = observations("commit_bypass")
    clean = judge(ledger, seen)
    shuffled = [dict(reversed(item.items())) for item in reversed(seen)]
    text = json.dumps(shuffled, indent=2)
    for number, data in enumerate(
        [
            text.encode(),
            codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
            text.encode("utf-16"),
            gzip.compress(text.encode()),
            "\n\n".join(map(json.dumps, shuffled)).encode(),
            text.replace('"step": 1,', '"step": 1.0,').encode(),
        ]
    ):
        Path(f"{number}.txt").write_bytes(data)
        assert api.import_observations(ledger, f"{number}.txt") == clean.digest
    assert len(api.list_runs(ledger)) == 1


def test_the_command_gives_one_result_in_any_environment(ace, ledger):
    clean = judge(ledger, observations("commit_bypass"))
    env = {"PYTHONHASHSEED": "7", "LC_ALL": "C", "TZ": "Asia/Kathmandu"}
    args = "revocation", "evaluate", "--observations", "-", "--json", "--no-record"
    result = ace(*args, env=env, input=Path("seen.json").read_bytes())
    assert result.code == 1
    assert result.json["run"] == clean.digest
    assert result.json["report_sha256"] == sha256(clean.report_bytes)


def test_people_get_the_finding_in_plain_words_and_the_case_step_by_step(ace):
    Path("corpus.jsonl").write_bytes(json_lines([FENCE]))
    Path("seen.json").write_bytes(canonical_line([observe(FENCE, "deny_with_effect")]))
    result = ace("replay", "--observations", "seen.json", "--corpus", "corpus.jsonl")
    assert result.code == 1
    assert "the tool committed a side effect when it should not" in " ".join(result.out.split())
    story = ace("show", "latest", "--case", "case").out
    assert story.index("revoke a") < story.rindex("e1 had its side effect") < story.index("<< V")


@pytest.mark.parametrize(
    "change",
    [
        {"decisions": [None, 1.5, "x", [{}], {"step": -1}]},
        {"effects": {"step": 0}},
        {"effects": [{"member": "decisions", "value": 1}], "decisions": []},
        {"complete": None, "note": "\N{GRINNING FACE}"},
        {"identity": 3, "probes": [7, {}], "calls": [[]], "diagnostics": None},
    ],
)
def test_a_malformed_observation_is_recorded_judged_and_given_back(ledger, change):
    seen = observations()
    seen[3] |= change
    del seen[5]["effects"]
    judged = judge(ledger, seen)
    broken = [at for at, case in enumerate(judged.outcome.cases) if case.verdict != "PASS"]
    assert broken == [3, 5] and judged.report["counts"]["HARNESS_ERROR"] == 2
    assert exported(ledger, judged) == canonical_line(seen)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda seen: seen.pop(), "missing"),
        (lambda seen: seen.append(seen[0]), "observed twice"),
        (lambda seen: seen[0].update(case_id="stranger"), "unknown stranger"),
        (lambda seen: seen[0].update(case_id="stranger"), "--corpus"),
        (lambda seen: seen.append(5), "not an observation"),
    ],
)
def test_each_case_needs_exactly_one_observation(ledger, edit, words):
    seen = observations()
    edit(seen)
    assert words in refusal(ledger, seen)


def test_the_default_corpus_is_the_surrounding_checkouts_or_else_our_own(ledger, monkeypatch):
    Path(CHECKOUT_CORPUS).parent.mkdir(parents=True)
    Path(CHECKOUT_CORPUS).write_bytes(json_lines([FENCE]))
    monkeypatch.chdir("corpus")
    assert judge(ledger, [observe(FENCE)]).report["corpus_sha256"] == sha256(json_lines([FENCE]))
    assert judge(ledger, observations()).report["corpus_sha256"] == designed.SHA256


A, [START, CUT, COMMIT, FINISH, SEAL] = FENCE["authorities"][0], FENCE["steps"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "line 2: the case case comes twice"),
        ({"authorities": [A, A]}, "declared twice"),
        ({"authorities": [A | {"parent": "b"}]}, "the parent b is an unknown authority"),
        ({"authorities": [A | {"parent": "a"}]}, "cycle"),
        ({"authorities": [A | {"id": "b"}]}, "step 0 names the unknown authority a"),
        ({"authorities": [], "steps": [CUT, SEAL]}, "step 0 names the unknown authority a"),
        ({"steps": [CUT]}, "not a seal"),
        ({"steps": [SEAL, SEAL]}, "step 0 is a seal"),
        ({"steps": [FINISH, START, SEAL]}, "step 1 has no later finish"),
        ({"steps": [COMMIT | {"op": "launch"}, SEAL]}, "line 2, at /steps/0"),
    ],
)
def test_an_unsound_corpus_is_refused(ledger, change, words):
    Path("corpus.jsonl").write_bytes(json_lines([FENCE, FENCE | change]))
    assert words in refusal(ledger, [observe(FENCE)], corpus="corpus.jsonl")


def test_a_corpus_must_have_the_digest_beside_it(ledger):
    Path("corpus.jsonl").write_bytes(json_lines([FENCE]))
    Path("corpus.sha256").write_text("0" * 64 + "\n")
    assert "corpus.sha256" in refusal(ledger, [observe(FENCE)], corpus="corpus.jsonl")


LOCK = LOCKS["a682e44"]
PROFILE = "profiles/revocation/acs-guardrail-demo-a682e44.profile.json"
SUPPLEMENT = PROFILE.replace(".profile.", ".supplement.")


@pytest.fixture
def recording(conformance):
    """The oldest pin's, with a writable copy of its checkout as the working directory."""
    for name in (LOCK, PROFILE, SUPPLEMENT, CHECKOUT_CORPUS):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(conformance / "upstream" / name, name)
        Path(name).with_suffix(".sha256").write_text(sha256(Path(name).read_bytes()))
    return json.loads(recording_path(conformance, "a682e44").read_bytes())


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        (LOCK, lambda it: it.update(follow_upstream=True), "follow_upstream"),
        (LOCK, lambda it: it.update(follow_upstream=0), "follow_upstream"),
        (LOCK, lambda it: it.update(runtime_test_gates={"tenant": {}}), "the gate tenant"),
        (LOCK, lambda it: it.update(sut_tree="main"), "/sut_tree"),
        (LOCK, lambda it: it.update(sut_commit="0" * 40), "/sut_lock/sut_commit"),
        (LOCK, lambda it: it.update(sut_runtime_mode="tenancy"), "max_chain_length"),
        (LOCK, lambda it: it.update(sut_lifecycle_mode="permit"), "needs sut_runtime_mode"),
        (LOCK, lambda it: it.update(sut_tag={"name": "v9", "object": "0" * 40}), "v0.4.0"),
        (LOCK, lambda it: it.update(runtime_test_gates={}), "must have ancestor"),
        (LOCK, lambda it: it.update(profile="gone.json"), "in no folder above"),
        (PROFILE, lambda it: it.update(corpus_sha256="0" * 64), "--corpus"),
        (PROFILE, lambda it: it.update(control_ops=["seal"]), "control_ops"),
        (PROFILE, lambda it: it.update(observation_format=3), "supported.lifecycle"),
        (PROFILE, lambda it: it["cases"].reverse(), "in their order"),
        (PROFILE, lambda it: it["cases"][2].update(family="other"), "/cases/2/family"),
        (PROFILE, lambda it: it["cases"][2].pop("tested_property"), "tested_property"),
        (PROFILE, lambda it: it["cases"][2].update(applicability="OUT_OF_SCOPE"), "lacks nothing"),
        (PROFILE, lambda it: it["cases"][0]["out_of_scope"].pop(), "/cases/0/out_of_scope"),
        (PROFILE, lambda it: it["cases"][2]["not_assessed_requirements"].append(1), "finish and"),
        (PROFILE, lambda it: it["supported"]["revoke"]["scopes"].append("tenant"), "applicability"),
        (SUPPLEMENT, lambda it: it["cases"].append(it["cases"][0]), "is repeated"),
        (SUPPLEMENT, lambda it: it["cases"][0].update(id="issued-permit"), "the corpus has a case"),
        (SUPPLEMENT, lambda it: it["cases"][3]["expected"]["effects"].pop(), "the oracle expects"),
        (SUPPLEMENT, lambda it: it["cases"][3].pop("declared_incomplete"), "declared_incomplete"),
        (SUPPLEMENT, lambda it: it["cases"][1].pop("runtime_specific_reason"), "needs runtime_"),
    ],
)
def test_a_lock_profile_or_supplement_that_does_not_fit_is_refused(
    ledger, recording, name, edit, words
):
    value = json.loads(Path(name).read_bytes())
    edit(value)
    Path(name).write_bytes(canonical_line(value))
    Path(name).with_suffix(".sha256").write_text(sha256(canonical_line(value)))
    assert words in refusal(ledger, recording, lock=LOCK)


def test_unknown_members_of_a_lock_and_a_supplement_are_ignored(ledger, recording):
    lock, supplement = (json.loads(Path(name).read_bytes()) for name in (LOCK, SUPPLEMENT))
    Path(LOCK).write_bytes(canonical_line(lock | {"adapter": {"a": 1}, "packages": ["x"]}))
    for member in ("steps", "authorities"):
        supplement["cases"][0][member][0]["note"] = "for people"
    Path(SUPPLEMENT).write_bytes(canonical_line(supplement))
    Path(SUPPLEMENT).with_suffix(".sha256").write_text(sha256(canonical_line(supplement)))
    Path("recording.json").write_bytes(canonical_line(recording))
    digest = api.import_observations(ledger, "recording.json", lock=LOCK)
    assert api.replay(ledger, digest).outcome.exit_code == 3


def test_a_profile_is_bound_by_its_digest_and_its_path(ledger, recording):
    assert "is not the profile of" in refusal(ledger, recording, lock=LOCK, profile=SUPPLEMENT)
    assert "--lock" in refusal(ledger, [observe(FENCE)], profile=PROFILE)
    Path(PROFILE).write_bytes(Path(PROFILE).read_bytes() + b"\n")
    assert "profile.sha256" in refusal(ledger, recording, lock=LOCK, profile=PROFILE)


def test_a_recording_must_hold_the_cases_in_scope_and_none_that_is_unknown(ledger, recording):
    corpus, supplement = recording["corpus"], recording["supplement"]
    assert "--lock" in refusal(ledger, recording)
    for value, words in [
        (corpus, '"corpus"'),
        (recording | {"note": 1}, '"corpus"'),
        (recording | {"corpus": [*corpus, {"case_id": "other"}]}, "unknown other"),
        ({"corpus": corpus + supplement, "supplement": []}, "unknown sup-"),
        (recording | {"supplement": supplement[:3]}, f"missing {S4}"),
    ]:
        assert words in refusal(ledger, value, lock=LOCK)
