import pytest

from ace.corpus.revocation import agents, designed
from ace.corpus.revocation.generated import random_case
from ace.oracles.revocation.agents import AgentOracle, limits, out_of_scope
from ace.oracles.revocation.oracle import expect
from ace.schemas.errors import AceError
from ace.schemas.model import validated
from ace.schemas.revocation.agents import AgentCase
from ace.schemas.revocation.capabilities import CapabilityProfile, whole_contract
from support.live import PROFILE, case


def parsed(steps, initial="issued"):
    return AgentCase.model_validate(case(steps, initial=initial))


def test_the_corpus_has_its_golden_digest():
    assert agents.corpus().sha256 == agents.SHA256


def test_the_earlier_ops_keep_their_meaning():
    for one in map(
        AgentCase.model_validate, [*designed.cases(), *(random_case(1, n) for n in range(200))]
    ):
        assert AgentOracle.expect(one) == expect(one)
        assert not out_of_scope(one, whole_contract())


@pytest.mark.parametrize(
    ("steps", "denials", "started"),
    [
        ("grant a; start a x; start a y", {2: ["permit_consumed"]}, "x"),
        ("grant a; grant a", {1: ["not_pending"]}, ""),
        ("grant_standing a; start a x; start_changed a y", {}, "xy"),
        ("grant_standing a; revoke a; start a x", {2: ["revoked"]}, ""),
        ("grant_malformed a; start a x", {0: ["malformed_approval"], 1: ["permit_not_issued"]}, ""),
        ("grant a; start_changed a x; start a y", {1: ["arguments_changed"]}, "y"),
        ("grant a; start_snapshot a x; start_snapshot a y", {2: ["permit_consumed"]}, "x"),
        ("grant a; start_race a x y", {}, "x"),
        ("grant_standing a; start_race a x y", {}, "xy"),
    ],
)
def test_what_the_new_steps_allow(steps, denials, started):
    expected = AgentOracle.expect(parsed(steps, "pending"))
    written = len(steps.split(";"))
    assert {step: why for step, why in expected.rationale.items() if step < written} == denials
    assert (
        "".join(it.execution for it in expected.effects if it.kind == "execution_started")
        == started
    )


def test_a_rival_needs_its_finish():
    unfinished = case("start_race a x y")
    del unfinished["steps"][2]
    with pytest.raises(AceError, match="no later finish"):
        validated(AgentCase, unfinished, "the case")


EFFECTS = {
    "ops": PROFILE["ops"] | dict.fromkeys(["start", "start_changed", "start_race"], "effects")
}


@pytest.mark.parametrize(
    ("steps", "changes", "lacks"),
    [
        ("start a x; revoke a; commit a x; cancel_ack a x", {}, None),
        ("start a x", {"initial": ["pending"]}, "begin issued"),
        ("issue a", {}, "the op issue"),
        ("revoke acme/*", {}, "revocation by tenant"),
        ("revoke a; start a x", {"scopes": {"authority": ["commit"]}}, "denies start for revoked"),
        ("start a x; commit a x; commit a x", {}, "already_committed"),
        ("start a x; revoke b; start b x", {}, "the caller names"),
        ("start a x; cancel_ack a x", {}, "a cancellation"),
        ("start a x; revoke a; cancel_ack a x", {"tool": "sync"}, "thread"),
        ("start_race a x y", EFFECTS | {"refusals": []}, "permit_consumed"),
        ("start a x; start_changed a y", EFFECTS, "before the first call has returned"),
        (
            "grant_malformed a",
            {"ops": {"grant_malformed": "driven"}, "refusals": ["malformed_approval"]},
            "not_pending",
        ),
        ("revoke a", {}, "an observable result"),
    ],
)
def test_scope_follows_from_the_case_and_the_profile(steps, changes, lacks):
    found = out_of_scope(parsed(steps), CapabilityProfile.model_validate(PROFILE | changes))
    assert lacks in found[0].lacks if lacks else not found


def test_a_limit_stays_however_the_schedule_goes_on():
    profile = CapabilityProfile.model_validate(PROFILE)
    for whole in agents.corpus().cases:
        for length in range(1, len(whole.steps)):
            prefix = whole.model_copy(update={"steps": whole.steps[:length]})
            assert set(limits(prefix, profile)) <= set(limits(whole, profile))
