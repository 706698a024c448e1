import pytest
from pydantic import ValidationError

from ace.schemas.recognition.forms import compact
from ace.schemas.recognition.registries import FingerprintRegistry, NameRegistry

A, B = "a" * 64, "b" * 64


def names(*rules):
    rules = [{"rule_id": f"r{n}", "agent_type": "x"} | rule for n, rule in enumerate(rules)]
    return NameRegistry.model_validate({"version": " v1 ", "rules": rules})


def fingerprints(*rules, schema="v0.2"):
    rules = [{"rule_id": f"r{n}", "agent_type": "x"} | rule for n, rule in enumerate(rules)]
    head = {"schema_version": f"ardur.agent_fingerprint_registry.{schema}", "registry_version": "v"}
    return FingerprintRegistry.model_validate(head | {"rules": rules})


def test_the_compact_form_escapes_as_go_does():
    assert compact({"z": "<é>&\u2028\n", "a": 1}) == (
        '{"z":"\\u003cé\\u003e\\u0026\\u2028\\n","a":1}'.encode()
    )


def test_order_padding_and_repeats_do_not_change_a_digest():
    first, second = (
        {"rule_id": "a", "exact_comms": ["p", "q"]},
        {"rule_id": "b", "exact_comms": ["r"]},
    )
    untidy = first | {"exact_comms": ["q ", "p", "q"]}
    assert names(first, second).sha256 == names(second, untidy).sha256 != names(first).sha256
    loud = fingerprints({"expected_sha256": [B, f" {A.upper()}"]})
    assert loud.sha256 == fingerprints({"expected_sha256": [A, B]}).sha256


@pytest.mark.parametrize(
    "rules",
    [
        [],
        [{}],
        [{"exact_comms": ["a" * 16]}],
        [{"exact_executable_basenames": ["a" * 63]}],
        [{"exact_comms": ["a/b"]}],
        [{"exact_comms": ["a"] * 17}],
        [{"exact_comms": ["a"]}, {"exact_comms": ["a "]}],
        [{"exact_comms": ["a"]}, {"exact_comms": ["b"], "rule_id": "r0"}],
        [{"exact_comms": [f"{rule}-{n}" for n in range(13)]} for rule in range(5)],
    ],
)
def test_a_bad_name_registry_is_refused(rules):
    with pytest.raises(ValidationError):
        names(*rules)


@pytest.mark.parametrize(
    "rules",
    [
        [{}],
        [{"expected_sha256": ["abc"]}],
        [{"expected_launcher_sha256": [A]}],
        [{"expected_sha256": [A], "allowed_interpreter_profiles": ["node"]}],
        [{"expected_sha256": [A]}, {"expected_sha256": [A], "agent_type": "y"}],
    ],
)
def test_a_bad_fingerprint_registry_is_refused(rules):
    with pytest.raises(ValidationError):
        fingerprints(*rules)


def test_the_older_schema_has_no_launchers():
    assert fingerprints({"expected_sha256": [A]}, schema="v0.1")
    launcher = {"expected_launcher_sha256": [A], "allowed_interpreter_profiles": ["node"]}
    with pytest.raises(ValidationError, match="need schema"):
        fingerprints(launcher, schema="v0.1")
