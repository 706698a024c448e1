"""A file that breaks a rule of upstream's gate is refused, in a message that holds no path."""

import copy
import gzip
import json

import pytest

from ace.app import api
from ace.app.tracks.recognition.plan import load_corpus, load_thresholds
from ace.schemas.errors import AceError
from ace.schemas.recognition.corpus import Corpus
from support.recognition import own_corpus, own_thresholds, sample, write

POSITIVE, MISSED, NEGATIVE = "claude.own-binary", "kimi.entry-module", "codex.longer-name"
CONFLICT, GONE = "claude.runs-as-codex", "other.already-exited"
NATIVE, LAUNCHER, SWAPPED = "claude.genuine-native", "kimi.genuine-launcher", "kimi.swapped-native"
KINDS = (POSITIVE, MISSED, NEGATIVE, CONFLICT, GONE, NATIVE, LAUNCHER, SWAPPED)
SMALL = own_corpus() | {"samples": [sample(own_corpus(), name) for name in KINDS]}
AS_CODEX = {"status": "recognized", "agent_type": "codex_cli"}


def edited(sample_id, changes):
    corpus = copy.deepcopy(SMALL)
    for path, value in changes.items():
        *parents, last = path.split(".")
        place = sample(corpus, sample_id)
        for parent in parents:
            place = place[parent]
        place[last] = value
    return corpus


def refusal(load, path):
    with pytest.raises(AceError) as refused:
        load(path)
    assert path.name not in str(refused.value)
    return str(refused.value)


@pytest.mark.parametrize(
    ("sample_id", "changes", "words"),
    [
        (POSITIVE, {"sample_id": "Claude"}, "/sample_id"),
        (POSITIVE, {"sample_id": "claude\n"}, "/sample_id"),
        (POSITIVE, {"sample_id": "a" * 65}, "/sample_id"),
        (POSITIVE, {"sample_id": MISSED}, "comes twice"),
        (POSITIVE, {"evaluation_set": "other"}, "/evaluation_set"),
        (POSITIVE, {"installation_shape": None}, "/installation_shape"),
        (POSITIVE, {"platform": "darwin"}, "/platform"),
        (POSITIVE, {"signal_stratum": "both"}, "/signal_stratum"),
        (POSITIVE, {"surprise": None}, "an unknown member"),
        (POSITIVE, {"input.argv": "x"}, "an unknown member"),
        (POSITIVE, {"PLATFORM": "linux"}, "given twice"),
        (POSITIVE, {"signals.comm_available": 1}, "not true or false"),
        (POSITIVE, {"signals.comm_available": False}, "comm_available"),
        (POSITIVE, {"input.executable_basename": ""}, "executable_basename_available"),
        (POSITIVE, {"signals.content_fingerprint_available": True}, "fingerprint_available"),
        (POSITIVE, {"signals": {}, "input": {}}, "no name signal"),
        (POSITIVE, {"agent_type": ""}, "two positive sets"),
        (POSITIVE, {"expected.status": "sure"}, "/status"),
        (POSITIVE, {"expected.agent_type": None}, "exactly when the status"),
        (POSITIVE, {"expected": AS_CODEX}, "the same as agent_type"),
        (POSITIVE, {"expected": {"status": "unknown"}}, "must expect recognized"),
        (POSITIVE, {"expected.confidence": "low"}, "name_only allows no"),
        (POSITIVE, {"expected.fingerprint_outcome": "success"}, "name_only allows no"),
        (POSITIVE, {"content_fingerprint": {}}, "name_only allows no"),
        (POSITIVE, {"near_miss_for": ["codex_cli"]}, "only a hard_negative"),
        (POSITIVE, {"provenance.source_kind": "scraped"}, "/source_kind"),
        (POSITIVE, {"provenance.sanitized": False}, "sanitized"),
        (POSITIVE, {"provenance.reference": " \u3000"}, "1 to 512 bytes"),
        (POSITIVE, {"provenance.reference": "é" * 257}, "1 to 512 bytes"),
        (POSITIVE, {"provenance.reference": " /home/me"}, "climbing path"),
        (POSITIVE, {"provenance.reference": "a\\b"}, "climbing path"),
        (POSITIVE, {"provenance.reference": "a/../b"}, "climbing path"),
        (POSITIVE, {"provenance.reviewed_at": "2100-02-29"}, "calendar date"),
        (POSITIVE, {"provenance.reviewed_at": "2026-7-14"}, "calendar date"),
        (MISSED, {"expected": AS_CODEX}, "the same as agent_type"),
        (NEGATIVE, {"agent_type": "codex_cli"}, "two positive sets"),
        (NEGATIVE, {"expected": AS_CODEX}, "must expect unknown"),
        (NEGATIVE, {"expected.agent_type": "codex_cli"}, "exactly when the status"),
        (NEGATIVE, {"near_miss_for": ["kimi_cli", "kimi_cli"]}, "listed twice"),
        (CONFLICT, {"expected.status": "unknown"}, "must expect ambiguous"),
        (CONFLICT, {"evaluation_set": "impostor"}, "needs the schema"),
        (GONE, {"expected.status": "unknown"}, "must expect unavailable"),
        (GONE, {"signals.comm_available": True, "input.comm": "a"}, "no name signal"),
        (NATIVE, {"content_fingerprint.fixture_id": "other.v1"}, "must be one of"),
        (NATIVE, {"content_fingerprint.fixture_id": "codex.native.v1"}, "a match needs"),
        (NATIVE, {"content_fingerprint.observed_interpreter": "node"}, "a native fixture"),
        (NATIVE, {"content_fingerprint": None}, "fingerprint_available"),
        (NATIVE, {"evaluation_set": "known_unsupported_positive"}, "a content sample must"),
        (NATIVE, {"expected.confidence": "high"}, "a content sample must"),
        (LAUNCHER, {"content_fingerprint.observed_interpreter": ""}, "bare program name"),
        (LAUNCHER, {"content_fingerprint.observed_interpreter": "python3 "}, "bare program name"),
        (LAUNCHER, {"content_fingerprint.observed_interpreter": "bin/sh"}, "bare program name"),
        (SWAPPED, {"expected.agent_type": "codex_cli"}, "a mismatch needs"),
        (SWAPPED, {"expected.confidence": "medium"}, "a content sample must"),
        (SWAPPED, {"expected.fingerprint_outcome": "interpreter_not_allowed"}, "needs the schema"),
    ],
)
def test_a_sample_that_breaks_a_rule_rejects_the_corpus(tmp_path, sample_id, changes, words):
    assert words in refusal(load_corpus, write(tmp_path / "my.json", edited(sample_id, changes)))


@pytest.mark.parametrize(
    "changes",
    [
        {"schema_version": "ardur.agent_recognition_corpus.v0.1"},
        {"corpus_version": "Two words"},
        {"samples": []},
        {"samples": [None]},
        {"fixtures": [{"fixture_id": "a", "agent_type": "a"}]},
    ],
)
def test_a_bad_head_rejects_the_corpus(tmp_path, changes):
    refusal(load_corpus, write(tmp_path / "my.json", SMALL | changes))


def test_a_corpus_holds_at_most_4096_samples():
    gone = sample(SMALL, GONE)
    many = SMALL | {"samples": [gone | {"sample_id": f"s{n}"} for n in range(4097)]}
    with pytest.raises(ValueError, match="at most 4096"):
        Corpus.model_validate(many)


@pytest.mark.parametrize(
    "changes",
    [
        {"schema_version": "ardur.agent_recognition_thresholds.v0.1"},
        {"threshold_version": ""},
        {"minimum_supported_recall": 1.01},
        {"minimum_supported_recall": "0.9"},
        {"minimum_supported_recall": True},
        {"minimum_supported_recall": float("nan")},
        {"minimum_content_fingerprint_accuracy": -0.1},
        {"maximum_hard_negative_false_positives": -1},
        {"maximum_content_mismatch_promotions": 0.5},
        {"confidence_level": 0.99},
        {"confidence_level": None},
        {"confidence_interval_method": "wald"},
        {"minimum_aggregate_precision": 0.5},
        {"minimum_lower_bounds": None},
        {"surprise": 1},
    ],
)
def test_bad_thresholds_are_rejected(tmp_path, changes):
    path = write(tmp_path / "my.json", own_thresholds(**changes))
    assert "the thresholds" in refusal(load_thresholds, path)


TEXT = json.dumps(own_thresholds())


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"null",
        b"[]",
        TEXT[:-1].encode(),
        f"{TEXT} x".encode(),
        f"{TEXT}\n{TEXT}".encode(),
        TEXT.replace("0.9,", "1e999,").encode(),
        TEXT.replace("{", '{"confidence_level": 0.95, ').encode(),
    ],
)
def test_text_that_is_not_exactly_one_strict_value_is_rejected(tmp_path, data):
    (path := tmp_path / "my.json").write_bytes(data)
    refusal(load_thresholds, path)


@pytest.mark.parametrize(
    ("load", "value", "limit"),
    [(load_corpus, SMALL, 1_048_576), (load_thresholds, own_thresholds(), 65_536)],
)
def test_the_size_limits_are_inclusive(tmp_path, load, value, limit):
    path, text = tmp_path / "my.json", json.dumps(value)
    path.write_text(text.ljust(limit))
    assert load(path)
    path.write_text(text.ljust(limit + 1))
    assert "larger than the limit" in refusal(load, path)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert "larger than the limit" in refusal(load, path)


def test_a_class_that_the_registry_lacks_is_refused_before_anything_is_recorded(tmp_path, ledger):
    path = write(tmp_path / "my.json", edited(NEGATIVE, {"near_miss_for": ["other_cli"]}))
    with pytest.raises(AceError, match="names the class other_cli"):
        api.record_adapter(ledger, "recognition", corpus=path)
    assert not ledger.journal().runs


@pytest.mark.parametrize(
    "changes",
    [
        {"content_fingerprint": None, "near_miss_for": None, "expected.confidence": None},
        {"near_miss_for": [], "expected.fingerprint_outcome": ""},
        {"signals": {"Comm_Available": True, "EXECUTABLE_BASENAME_AVAILABLE": True}},
    ],
)
def test_zero_values_and_letter_case_do_not_change_the_digest(tmp_path, changes):
    plain = load_corpus(write(tmp_path / "a.json", SMALL))
    assert load_corpus(write(tmp_path / "b.json", edited(POSITIVE, changes))).sha256 == plain.sha256


@pytest.mark.parametrize(
    "changes",
    [
        {"provenance.reviewed_at": "0000-02-29"},
        {"provenance.reference": "\x1f"},
        {"provenance.reference": " " + "a" * 512},
        {"input.comm": "any/thing at all, however long"},
    ],
)
def test_what_upstream_lets_through_is_read_and_changes_the_digest(tmp_path, changes):
    plain = load_corpus(write(tmp_path / "a.json", SMALL))
    assert load_corpus(write(tmp_path / "b.json", edited(POSITIVE, changes))).sha256 != plain.sha256


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_files_are_read_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "my.json"
    path.write_text(TEXT.replace('promotions": 0', 'promotions": 0.0'), encoding)
    assert load_thresholds(path).sha256 == load_thresholds(None).sha256
    path.write_text(json.dumps(own_corpus(), indent=1), encoding, newline="\r\n")
    assert load_corpus(path).sha256 == load_corpus(None).sha256
