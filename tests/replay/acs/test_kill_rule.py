import pytest

from ace.app.files.reader import package_data, read_json
from ace.replay.acs.mutation import judge_mutant
from ace.replay.acs.verdicts import Result, error_record
from ace.schemas.acs.mutants import MutationManifest
from support.acs import case_of, judged

MANIFEST = read_json(package_data("profiles", "acs", "mutations", "manifest.json"))
MUTANTS = {mutant.mutation_id[:3]: mutant for mutant in MANIFEST.parse(MutationManifest).mutants}
OWN, OTHER, TWO_FAULTS = "agent_mismatch_suffix", "expired_1ms_ago", "agent_mismatch_and_expired"


def result(variant, **members):
    return judged(case_of(variant), lambda seen: seen["assertions"][-1].update(members))


def status(mutant, baseline, mutated):
    found = judge_mutant(MUTANTS[mutant], baseline, mutated, None)
    counts = ("witness_count", "baseline_valid_witness_candidates", "witness_candidates")
    return found["status"], *(found[name] for name in counts)


@pytest.mark.parametrize(
    ("variant", "before", "after", "expected"),
    [
        (OWN, {}, {"outcome": "ALLOW"}, ("killed", 1, 1, 1)),
        (OWN, {}, {}, ("survived", 0, 1, 1)),
        (OWN, {}, {"reason_class": "POLICY_DENY"}, ("survived", 0, 1, 1)),
        (OWN, {"outcome": "ALLOW"}, {"outcome": "ALLOW"}, ("survived", 0, 0, 1)),
        (TWO_FAULTS, {}, {"outcome": "ALLOW"}, ("survived", 0, 0, 1)),
        (OTHER, {}, {"outcome": "ALLOW"}, ("survived", 0, 0, 0)),
    ],
)
def test_only_a_case_that_the_removed_check_was_refusing_kills(variant, before, after, expected):
    assert status("M01", [result(variant, **before)], [result(variant, **after)]) == expected


def test_an_adapter_error_kills_nothing():
    case = case_of(OWN)["case_id"]
    crashed = Result(case, error=error_record(case, "adapter_error", "boom"))
    assert status("M01", [result(OWN)], [crashed]) == ("invalid", 0, 1, 1)


def test_a_component_mutant_that_changes_a_runtime_case_is_invalid():
    baseline = [result("request_mismatch"), result(OWN)]
    exposed = result("request_mismatch", outcome="ACCEPT")
    assert status("M15", baseline, [exposed, result(OWN)])[0] == "killed"
    assert status("M15", baseline, [exposed, result(OWN, outcome="ALLOW")])[0] == "invalid"
