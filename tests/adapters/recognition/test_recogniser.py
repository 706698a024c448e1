import pytest

from ace.adapters.recognition.fingerprints import Claim, Matcher
from ace.adapters.recognition.names import Classifier, built_in_registry
from ace.schemas.errors import AceError
from ace.schemas.recognition.forms import compact

A, B = "a" * 64, "b" * 64
REGISTRY = {
    "schema_version": "ardur.agent_fingerprint_registry.v0.2",
    "registry_version": "v1",
    "rules": [
        {
            "rule_id": interpreter,
            "agent_type": "codex_cli",
            "expected_launcher_sha256": [digest],
            "allowed_interpreter_profiles": [interpreter],
        }
        for interpreter, digest in (("node", A), ("bun", B))
    ],
}


def record(comm, basename, **lists):
    classifier = Classifier(built_in_registry(), **lists)
    return classifier.record(classifier.classify(comm, basename))


@pytest.mark.parametrize("name", ["kimi", " kimi\n", "\u3000kimi\x85"])
def test_space_around_a_name_is_trimmed(name):
    found = record(name, "")
    assert (found["agent_type"], found["confidence"]) == ("kimi_cli", "low")
    assert found["matched_signal_kinds"] == ["comm"]


@pytest.mark.parametrize("name", ["Kimi", "kimi\x1f", "kimi\0", "bin/kimi", "kimi2", "ki mi", ""])
def test_only_the_exact_name_matches(name):
    assert record(name, name)["status"] == "unknown"


def test_two_classes_are_ambiguous_and_name_both_rules():
    found = record("kimi", "codex")
    assert (found["status"], found["confidence"]) == ("ambiguous", "none")
    assert found["matched_rule_ids"] == ["agent.codex_cli.exact_name", "agent.kimi_cli.exact_name"]
    assert not {"agent_type", "matched_signal_kinds"} & found.keys()


def test_denial_wins_and_leaves_the_digest_alone():
    found = record("kimi", "codex", allow=["kimi_cli", " ", "codex_cli"], deny=["kimi_cli"])
    assert found["agent_type"] == "codex_cli"
    assert found["registry_sha256"] == record("", "")["registry_sha256"]
    with pytest.raises(AceError, match="no class other"):
        record("", "", deny=["other"])


@pytest.mark.parametrize(
    ("kind", "interpreter", "digest", "outcome", "confidence"),
    [
        ("launcher", "node", A, "success", "medium"),
        ("launcher", "node", B, "digest_mismatch", "low"),
        ("launcher", "deno", A, "interpreter_not_allowed", "low"),
        ("native", "", A, "digest_mismatch", "low"),
    ],
)
def test_one_rule_must_hold_both_digest_and_interpreter(
    kind, interpreter, digest, outcome, confidence
):
    matcher, claim = (
        Matcher.load(compact(REGISTRY), ["codex_cli"]),
        Claim("codex_cli", kind, interpreter),
    )
    seen = matcher.observation(claim, matcher.match(claim, digest))
    assert (seen["outcome"], seen["confidence"]) == (outcome, confidence)
    assert (seen["identity_assurance"] == "heuristic_process_metadata") == (outcome != "success")


def test_a_fingerprint_registry_is_bounded_and_names_active_classes():
    with pytest.raises(AceError, match="names the class codex_cli"):
        Matcher.load(compact(REGISTRY), ["kimi_cli"])
    with pytest.raises(AceError, match="larger than"):
        Matcher.load(compact(REGISTRY).ljust(65_537), ["codex_cli"])
