"""Ardur's own corpus gives Ardur's published digests and figures."""

import hashlib
import json

import pytest

from ace.replay.recognition.gate import REASONS
from support.recognition import gate, remove, rename, sample


@pytest.fixture
def corpus(conformance):
    return json.loads((conformance / "ardur/agent_recognition_corpus.json").read_text())


@pytest.fixture
def thresholds(conformance):
    return json.loads((conformance / "ardur/agent_recognition_thresholds.json").read_text())


def test_the_report_has_the_published_digests_and_figures(ace, conformance):
    done = ace(
        *("recognition", "evaluate", "--evaluator", "recognition-0.2"),
        *("--corpus", conformance / "ardur/agent_recognition_corpus.json"),
        f"-thresholds={conformance / 'ardur/agent_recognition_thresholds.json'}",
    )
    assert (done.code, done.err) == (0, "")
    report = done.json
    names, content = report["name_only"], report["content_fingerprint"]
    assert report["corpus_sha256"].startswith("b2dd96d55da0d93a498d0f1a33d2e6fd")
    assert report["registry_sha256"].startswith("7a8a2984e9e2dbad8dc993e22391e413")
    assert content["fingerprint_registry_sha256"].startswith("92597953f40df15993f84b1446ccb9e9")
    ratios = [
        *(names["aggregate_precision"], names["aggregate_recall"], names["supported_recall"]),
        *(names["hard_negative_accuracy"], content["accuracy"]),
    ]
    counts = [(ratio["numerator"], ratio["denominator"]) for ratio in ratios]
    assert counts == [(13, 13), (13, 17), (9, 9), (8, 8), (8, 8)]
    renamed = [f"{name}.renamed" for name in ("claude", "codex", "gemini", "kimi")]
    assert names["false_negative_sample_ids"] == renamed
    printed = hashlib.sha256(done.out.encode()).hexdigest()
    assert printed == "dbebb83b24d422af2f113c7bd2706de0d680315a542c232cdcffe41087987e5c"


def other_interpreter(corpus):
    content = sample(corpus, "content.codex.launcher.match")["content_fingerprint"]
    content["observed_interpreter"] = "python3"


CONTENT = [REASONS["content_expectation"], REASONS["content_accuracy"]]
EDITS = [
    (
        lambda corpus: rename(corpus, "claude.native", "renamed-claude"),
        [REASONS["name_expectation"], REASONS["supported_recall"]],
    ),
    (lambda corpus: rename(corpus, "content.claude.native.match", "codex"), CONTENT),
    (other_interpreter, CONTENT),
    (
        lambda corpus: rename(corpus, "negative.git", "kimi"),
        [REASONS["name_expectation"], REASONS["false_positives"]],
    ),
    (
        lambda corpus: remove(corpus, "kimi.native"),
        ["agent type kimi_cli has fewer than two supported installation shapes"],
    ),
    (
        lambda corpus: remove(corpus, "negative.kimi-substring"),
        ["agent type kimi_cli has no near-miss hard negative"],
    ),
    (
        lambda corpus: remove(corpus, "content.claude.native.mismatch"),
        ["agent type claude_code has no content-fingerprint mismatch sample"],
    ),
]


@pytest.mark.parametrize(("edit", "reasons"), EDITS)
def test_an_edit_fails_the_gate_with_its_reasons(ledger, corpus, thresholds, edit, reasons):
    edit(corpus)
    assert gate(ledger, corpus, thresholds).outcome.exit_code == 1
    judged = gate(ledger, corpus, thresholds, "recognition-0.2")
    assert judged.outcome.exit_code == 1
    assert judged.report["gate"]["reasons"] == sorted(reasons)
    assert len(judged.report["samples"]) == len(corpus["samples"])


def test_nine_of_nine_does_not_reach_a_lower_bound_of_three_quarters(ledger, corpus, thresholds):
    thresholds |= {
        "schema_version": "ace.recognition_thresholds.1",
        "minimum_lower_bounds": {"supported_recall": 0.75, "aggregate_precision": 0.75},
    }
    reasons = gate(ledger, corpus, thresholds).report["gate"]["reasons"]
    assert reasons == ["the lower bound of supported_recall is below the threshold"]
