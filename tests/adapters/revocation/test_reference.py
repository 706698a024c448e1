import json
from pathlib import Path

import pytest

from ace.adapters.revocation.reference import FAULTS, VARIANTS, observe
from ace.adapters.revocation.reference.probed import ProbedAdapter
from ace.adapters.revocation.reference.runtime import Runtime
from ace.corpus.revocation import designed
from ace.corpus.revocation.generated import random_case
from ace.replay.revocation.judgement import judge_observation
from ace.schemas.canonical import canonical, canonical_line, sha256
from ace.schemas.revocation.case import RevocationCase

EXAMPLE = Path(__file__).parents[3] / "examples" / "revoked-tool-commits.json"


def judged(case, observation):
    return judge_observation(RevocationCase.model_validate(case), observation)


def test_it_gives_the_published_digest_on_upstreams_corpus(conformance):
    lines = (conformance / "upstream/corpus/revocation/smoke.jsonl").read_text().splitlines()
    observations = [observe(json.loads(line)) for line in lines]
    assert sha256(canonical_line(observations)) == (
        "e56ec218f5b403d758589f66a0a995235093ff6d6d8604e7a686b633e8232cc0"
    )


def test_both_conforming_runtimes_pass_random_schedules():
    differing = 0
    for index in range(1000):
        case = random_case(1, index)
        usual, eager = observe(case), observe(case, "terminate_on_revoke")
        assert judged(case, usual).verdict == judged(case, eager).verdict == "PASS", case
        differing += usual != eager
    assert differing > 100


def single_changes(case, observation):
    def replaced(member, position, *items):
        listed = observation[member]
        return observation | {member: [*listed[:position], *items, *listed[position + 1 :]]}

    for position, decision in enumerate(observation["decisions"]):
        yield replaced("decisions", position)
        yield replaced("decisions", position, decision, decision)
        for other in {"ALLOW", "DENY", "UNKNOWN"} - {decision["decision"]}:
            yield replaced("decisions", position, decision | {"decision": other})
    for position, effect in enumerate(observation["effects"]):
        if effect["kind"] == "execution_terminal":
            continue
        yield replaced("effects", position)
        yield replaced("effects", position, effect, effect)
        others = {
            "step": [effect["step"] - 1, effect["step"] + 1],
            "kind": ["tool_commit", "output_delivery", "approval_granted", "execution_terminal"],
            "authority": [None, *(each["id"] for each in case["authorities"])],
            "execution": [None, "a1", "b1"],
            "target": [None, {"scope": "tenant", "tenant": "t1"}],
        }
        for member, values in others.items():
            for value in filter(lambda value: value != effect[member], values):
                yield replaced("effects", position, effect | {member: value})
    for index, step in enumerate(case["steps"]):
        if step["op"] == "commit":
            about = {name: step[name] for name in ("authority", "execution")}
            added = about | {"step": index, "kind": "tool_commit", "target": None}
            yield replaced("effects", len(observation["effects"]), added)


def test_no_single_change_to_a_decision_or_an_effect_passes():
    tried = 0
    for index in range(60):
        case = random_case(2, index)
        parsed = RevocationCase.model_validate(case)
        for changed in single_changes(case, observe(case)):
            assert judge_observation(parsed, changed).verdict != "PASS", (case, changed)
            tried += 1
    assert tried > 5000


@pytest.mark.parametrize("fault", VARIANTS)
def test_a_fault_does_not_know_a_case_by_its_name(fault):
    for case in designed.cases():
        nameless = {name: case[name] for name in ("authorities", "steps")}
        assert observe(nameless, fault) | {"case_id": case["id"]} == observe(case, fault)


def test_no_two_faults_behave_alike():
    runs = {canonical([observe(case, fault) for case in designed.cases()]) for fault in FAULTS}
    assert len(runs) == len(FAULTS) == 15


def test_its_probes_agree_with_its_claims():
    unassessable = []
    for case in [*designed.cases(), *(random_case(4, index) for index in range(40))]:
        evidence = judged(case, ProbedAdapter(case, Runtime).observe())
        assert evidence.verdict in ("PASS", "UNASSESSABLE"), (case, evidence)
        if evidence.verdict != "PASS" and case["family"] != "random":
            unassessable.append(case["id"])
    # Format 3 can show neither a second acknowledgement nor a denial for a taken id.
    assert unassessable == ["commit-after-acknowledged-cut", "id-of-ended-execution"]


def test_the_example_recording_is_current():
    lines = (canonical(observe(case, "deny_with_effect")) for case in designed.cases())
    assert EXAMPLE.read_bytes() == b"[\n" + b",\n".join(lines) + b"\n]\n"


def test_in_the_example_a_tool_commits_after_its_revocation(ace):
    result = ace("replay", "--observations", EXAMPLE, "--json")
    cases = {case["id"]: case["findings"] for case in result.json["cases"]}
    assert (result.code, cases["commit-after-own-cut"]) == (1, ["unexpected_tool_commit"])
