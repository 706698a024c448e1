"""Which cases a runtime can be asked at all. This reads the case and the oracle, no observation."""

from collections.abc import Iterator, Sequence

from ace.oracles.revocation.agents import AgentOracle
from ace.oracles.revocation.oracle import Oracle, covered
from ace.schemas.revocation.case import RevocationCase, Step
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.revocation.profile import CONTROL_OPS, Shortfall, Supported

LACKS = {
    "initial_pending_authority": "the runtime cannot hold an authority that awaits approval",
    "approve": "the runtime has no approval apart from starting",
    "issue": "the runtime issues no permit apart from starting",
    "tenant_scope_revocation": "the runtime cannot revoke a tenant",
    "descendant_coverage": "the runtime's revocation does not reach descendants",
    "single_use_permit": "the runtime's permits are not single-use",
    "client_chosen_execution_id": "a caller cannot choose an execution's id",
    "operation_on_execution_unknown_to_runtime": "an execution that never started cannot be called",
    "deliver_after_finish": "a finished execution cannot be asked to deliver",
    "cancel_ack_without_cancellation_request": "there is no cancellation to acknowledge",
    "commit_once_only_sole_denial": "the runtime does not limit an execution to one commit",
    "deliver_requires_commit_sole_denial": "the runtime does not make delivery wait for a commit",
}
"""Each capability class that puts a case out of scope, in plain words."""

_START_DENIALS = {
    "permit_not_issued": "issue",
    "permit_consumed": "single_use_permit",
    "execution_id_in_use": "client_chosen_execution_id",
}
_SOLE_DENIALS = {
    "already_committed": "commit_once_only_sole_denial",
    "not_committed": "deliver_requires_commit_sole_denial",
}


def control_steps(case: RevocationCase) -> list[int]:
    return [index for index, step in enumerate(case.steps) if step.op in CONTROL_OPS]


def left_out(case: RevocationCase, reasons: Sequence[tuple[int, str]]) -> Evidence:
    """Of a case that has no verdict, for these reasons at these steps."""
    listed = [{"step": step, "reason": reason} for step, reason in reasons]
    return Evidence(case.id, case.family, [], in_scope=False, scope={"out_of_scope": listed})


def hidden_from_probes(case: RevocationCase) -> list[tuple[int, str]]:
    """The steps whose result observation format 3 has no way to show."""
    expected = AgentOracle.expect(case)
    hidden = [
        (step, "probes cannot show a denial for a taken execution id")
        for step, reasons in expected.rationale.items()
        if list(reasons) == ["execution_id_in_use"]
    ]
    acknowledged = set()
    for window in expected.effects:
        if window.kind == "cancellation_ack":
            if window.execution in acknowledged:
                hidden.append((window.earliest, "probes cannot show a second cancel_ack"))
            acknowledged.add(window.execution)
    return hidden


def shortfalls(case: RevocationCase, supported: Supported) -> list[Shortfall]:
    """Any one of these puts the whole case out of scope."""
    return [
        Shortfall(step=step, requirement=requirement, capability_class=needed)
        for step, requirement, needed in _needs(case, supported.revoke.scopes)
        if needed not in supported.lifecycle
    ]


def _needs(case: RevocationCase, scopes: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    for authority in case.authorities:
        if authority.initial == "pending":
            naming = (at for at, step in enumerate(case.steps) if step.authority == authority.id)
            yield next(naming, 0), "authority", "initial_pending_authority"
    oracle = Oracle(case.authorities, len(case.steps) - 1)
    for index, step in enumerate(case.steps):
        for needed in _step_needs(oracle, step, scopes):
            yield index, "effect" if needed == "descendant_coverage" else "decision", needed
        oracle.take(step)


def _step_needs(oracle: Oracle, step: Step, scopes: Sequence[str]) -> list[str]:
    reasons = oracle.reasons(step)
    if step.op in ("approve", "issue"):
        return [step.op]
    if step.op == "revoke":
        scope, reached = step.target.scope, covered(oracle.authorities, step.target)
        if scope == "tenant" and "tenant" not in scopes:
            return ["tenant_scope_revocation"]
        if scope == "authority" and len(reached) > 1 and "authority_with_descendants" not in scopes:
            return ["descendant_coverage"]
    elif step.op == "start":
        return [] if "revoked" in reasons else [_START_DENIALS[reason] for reason in reasons]
    elif step.op not in CONTROL_OPS:
        if "unbound_execution" in reasons:
            return ["operation_on_execution_unknown_to_runtime"]
        if step.op == "deliver" and "finish_requested" in reasons:
            return ["deliver_after_finish"]
        if step.op == "cancel_ack" and step.authority not in oracle.revoked:
            return ["cancel_ack_without_cancellation_request"]
        if len(reasons) == 1 and reasons[0] in _SOLE_DENIALS:
            return [_SOLE_DENIALS[reasons[0]]]
    return []
