import random
from dataclasses import replace

import pytest

from ace.adapters.recognition.built_in import recognise
from ace.adapters.recognition.names import Classifier, built_in_registry
from ace.app import api
from ace.app.runs.record import record
from ace.app.tracks.recognition.plan import Plan, load_corpus, load_thresholds
from ace.app.tracks.track import Recording
from ace.replay.recognition.ratios import ratio
from ace.schemas.events import Entry
from support.recognition import gate, own_corpus, own_thresholds, remove, rename, sample

UPSTREAMS = "recognition-0.2"


def codes(judged):
    return [(finding.code, finding.where) for finding in judged.outcome.run_findings]


def test_wilson_intervals_are_upstreams_doubles():
    assert ratio(0, 0) == {"numerator": 0, "denominator": 0, "value": None}
    assert ratio(13, 13)["wilson"]["lower"] == 0.7719046276458017
    interval = ratio(8, 30)["wilson"]
    assert (interval["lower"], interval["upper"]) == pytest.approx(
        (0.14182663319596317, 0.4444796169518888), abs=1e-12
    )


@pytest.mark.parametrize(
    ("extended", "digest"),
    [
        (False, "f6bee7795690d7dd2d006432f78da8aff522cf78ec2a083b3ce0f5ef3a6ab854"),
        (True, "29b4c7863f416534ce23bac5a7dc1ba60db2cfe0de036af6c608f113fb1c8a4e"),
    ],
)
def test_the_built_in_corpora_pass_and_never_change(ledger, extended, digest):
    corpus = own_corpus(extended)
    report = gate(ledger, corpus, own_thresholds(extended)).report
    assert (report["gate"]["passed"], report["corpus_sha256"]) == (True, digest)
    assert len({row["evaluation_set"] for row in report["samples"]}) == 5 + extended
    assert all("model-labelled" in one["provenance"]["reference"] for one in corpus["samples"])


def test_the_order_of_samples_changes_no_digest(ledger):
    corpus = own_corpus()
    sample(corpus, "other.build-tool")["near_miss_for"] = near = ["codex_cli", "kimi_cli"]
    first = gate(ledger, corpus)
    random.Random(1).shuffle(corpus["samples"])
    near.reverse()
    assert gate(ledger, corpus).digest == first.digest


def test_content_samples_enter_no_name_score(ledger):
    before = gate(ledger, own_corpus()).report
    after = gate(ledger, rename(own_corpus(), "claude.genuine-native", "bash")).report
    assert after["name_only"] == before["name_only"]
    row = sample(after, "claude.genuine-native")
    assert (row["fingerprint_outcome"], row["actual_confidence"]) == ("not_attempted", "none")


@pytest.mark.parametrize(
    ("sample_id", "name", "outcome"),
    [
        ("claude.genuine-native", "gemini", "digest_mismatch"),
        ("codex.genuine-launcher", "claude", "interpreter_not_allowed"),
    ],
)
def test_a_class_with_no_rule_of_that_kind_still_gets_an_outcome(ledger, sample_id, name, outcome):
    report = gate(ledger, rename(own_corpus(), sample_id, name)).report
    assert sample(report, sample_id)["fingerprint_outcome"] == outcome


def test_a_wrong_class_is_a_false_positive_of_one_and_a_false_negative_of_the_other(ledger):
    names = gate(ledger, rename(own_corpus(), "claude.own-binary", "kimi")).report["name_only"]
    scores = {one["agent_type"]: one for one in names["per_class"]}
    assert (scores["kimi_cli"]["false_positive"], scores["claude_code"]["false_negative"]) == (1, 4)
    assert names["false_positive_sample_ids"] == []


def test_a_corpus_without_content_fails_for_each_thing_it_lacks(ledger):
    corpus = own_corpus()
    remove(corpus, *(one["sample_id"] for one in corpus["samples"] if "content_fingerprint" in one))
    found = codes(gate(ledger, corpus, own_thresholds(minimum_content_fingerprint_accuracy=0)))
    assert len(found) == 10
    assert {
        ("no_content_match", "kimi_cli"),
        ("method_not_covered", ""),
        ("content_accuracy", ""),
    } < set(found)


@pytest.mark.parametrize(
    ("sample_id", "name", "limit", "loose", "tight", "code"),
    [
        ("kimi.own-binary", "x", "minimum_supported_recall", 0.95, 0.96, "supported_recall"),
        (
            "other.build-tool",
            "kimi",
            "maximum_hard_negative_false_positives",
            1,
            0,
            "false_positives",
        ),
        (
            "claude.genuine-native",
            "x",
            "minimum_content_fingerprint_accuracy",
            0.9,
            1,
            "content_accuracy",
        ),
    ],
)
def test_a_threshold_decides_as_it_never_does_upstream(
    ledger, sample_id, name, limit, loose, tight, code
):
    corpus = rename(own_corpus(), sample_id, name)
    assert gate(ledger, corpus, own_thresholds(**{limit: loose}), UPSTREAMS).outcome.exit_code == 1
    assert gate(ledger, corpus, own_thresholds(**{limit: loose})).outcome.exit_code == 0
    assert codes(gate(ledger, corpus, own_thresholds(**{limit: tight}))) == [(code, "")]


def test_strict_slack_in_accuracy_does_not_hide_foreign_content_taken_for_a_match(ledger):
    corpus = rename(own_corpus(), "kimi.swapped-native", "codex")
    lax = own_thresholds(minimum_content_fingerprint_accuracy=0.5)
    assert codes(gate(ledger, corpus, lax)) == [("promotions", "")]


def test_strict_fails_a_miss_that_no_threshold_counts_and_excuses_an_improvement(ledger):
    judged = gate(ledger, rename(own_corpus(), "kimi.runs-as-claude", "kimi"))
    assert codes(judged) == [("name_expectation", "")]
    judged = gate(ledger, rename(own_corpus(), "kimi.entry-module", "kimi"))
    assert judged.outcome.exit_code == 0
    assert {case.verdict for case in judged.outcome.cases} == {"PASS"}


def test_strict_binds_thresholds_by_digest_and_reads_no_missing_limit_as_zero(ledger):
    def digest(thresholds):
        return gate(ledger, own_corpus(), thresholds).report["threshold_sha256"]

    reordered = dict(reversed(own_thresholds().items()))
    assert digest(None) == digest(reordered) != digest(own_thresholds(minimum_supported_recall=0.1))
    silent = own_thresholds(minimum_supported_recall=None)
    assert (
        gate(ledger, own_corpus(), silent, UPSTREAMS).report["gate"]["minimum_supported_recall"]
        == 0
    )
    assert gate(ledger, own_corpus(), silent).outcome.exit_code == 2


def test_an_impostor_lowers_precision_and_a_threshold_on_that_decides(ledger):
    judged = gate(ledger, own_corpus(True), own_thresholds(True, minimum_aggregate_precision=0.9))
    precision = judged.report["name_only"]["aggregate_precision"]
    assert (precision["numerator"], precision["denominator"]) == (24, 28)
    assert codes(judged) == [("precision", "")]


def altered(ledger, alter):
    """The built-in recogniser's run, with its cases changed before they are recorded."""
    plan = Plan(load_corpus(None), load_thresholds(None))
    hello, *cases = recognise(Classifier(built_in_registry()), plan.corpus, plan.cases())
    digest = record(ledger, Recording(plan.opened("adapter"), [hello, *alter(cases)]))
    return api.replay(ledger, digest)


def with_fingerprint(change):
    def alter(cases):
        for case in cases:
            if case.id == "kimi.swapped-native":
                names, content = case.entries
                case = replace(case, entries=[names, *change(content)])
            yield case

    return alter


def test_a_promoted_mismatch_is_counted(ledger):
    promote = with_fingerprint(
        lambda seen: [seen._replace(body=seen.body | {"confidence": "medium"})]
    )
    assert ("promotions", "") in codes(altered(ledger, promote))


@pytest.mark.parametrize(
    ("alter", "code"),
    [
        (lambda cases: cases[1:], "corpus_digest"),
        (with_fingerprint(lambda seen: []), "missing_fingerprint"),
        (with_fingerprint(lambda seen: [seen, seen]), "missing_fingerprint"),
        (
            with_fingerprint(lambda seen: [seen._replace(body={"outcome": 1})]),
            "malformed_fingerprint",
        ),
    ],
)
def test_evidence_that_is_missing_or_malformed_is_no_verdict(ledger, alter, code):
    outcome = altered(ledger, alter).outcome
    errors = [*outcome.run_errors, *(error for case in outcome.cases for error in case.errors)]
    assert (outcome.exit_code, [error.partition(":")[0] for error in errors]) == (2, [code])
    assert not outcome.run_findings


@pytest.mark.parametrize(("misses", "code"), [(2, 2), (3, 1)])
def test_unanswered_samples_hide_no_failure_that_is_certain(ledger, misses, code):
    """Recall must reach 0.9 of 24, which two misses still allow if the unanswered are right."""

    def alter(cases):
        supported = [
            case.id
            for case in cases
            if (case.scenario["evaluation_set"], case.scenario["signal_stratum"])
            == ("supported_positive", "name_only")
        ]
        unknown = Entry("classification", {"status": "unknown", "confidence": "none"})
        for case in cases:
            if case.id in supported[:misses]:
                yield replace(case, entries=[unknown])
            else:
                yield replace(case, entries=[]) if case.id in supported[10:] else case

    judged = altered(ledger, alter)
    assert judged.outcome.exit_code == code
    assert codes(judged) == [("supported_recall", "")] * (code == 1)
    assert (
        api.replay(ledger, judged.digest, evaluator="recognition-strict-1").outcome.exit_code == 2
    )
