"""The reference runtime's state as a probe of observation format 3 shows it."""

from collections import Counter
from collections.abc import Mapping

from ace.adapters.revocation.reference.runtime import Effect, Execution, Grant, Runtime
from ace.schemas.canonical import JsonObject, canonical, sha256

_LIFECYCLE = ("approval_granted", "permit_issued", "execution_started")
_ARGUMENTS = sha256(b"{}")


def lineage_id(capability: str) -> str:
    return f"lineage-of-{capability}"


def ancestors(runtime: Runtime, grant: Grant) -> list[str]:
    return [link.id for link in runtime.chain(grant)][1:]


def snapshot(runtime: Runtime, requests: Mapping[str, str]) -> JsonObject:
    """All but `entries`, which the tool double keeps. `requests` is by execution id."""
    by_kind: dict[str, list[Effect]] = {}
    for effect in runtime.effects:
        by_kind.setdefault(effect.kind, []).append(effect)
    executions = [_execution(runtime, each, requests) for each in runtime.executions.values()]
    lifecycle = [effect for effect in runtime.effects if effect.kind in _LIFECYCLE]
    writes = by_kind.get("tool_commit", [])
    return {
        "receipts": [_receipt(effect) for effect in by_kind.get("revocation_ack", [])],
        "executions": executions,
        "terminals": [each["terminal"] for each in executions if each["terminal"]],
        "managed": _managed(writes),
        "managed_version": len(writes),
        "deliveries": [{"label": each.execution} for each in by_kind.get("output_delivery", [])],
        "lineages": [
            _lineage(runtime, grant, created, lifecycle, requests)
            for created, grant in enumerate(runtime.grants.values(), 1)
        ],
        "authority_seq": len(runtime.grants) + len(lifecycle),
    }


def execution_id(capability: str | None, label: str | None) -> str:
    return f"{capability}/{label}"


def _receipt(effect: Effect) -> JsonObject:
    match effect.target:
        case {"id": capability}:
            target = {"scope": "capability", "capability_id": capability}
        case {"session": session}:
            target = {"scope": "session", "session_id": session}
        case {"tenant": tenant}:
            target = {"scope": "tenant", "tenant_id": tenant}
    return {"step": effect.step, "target": target}


def _binding(runtime: Runtime, grant: Grant) -> JsonObject:
    return {
        "capability_id": grant.id,
        "session_id": grant.session,
        "tenant_id": grant.tenant,
        "ancestor_capability_ids": ancestors(runtime, grant),
    }


def _execution(runtime: Runtime, execution: Execution, requests: Mapping[str, str]) -> JsonObject:
    own_id = execution_id(execution.grant.id, execution.id)
    return _binding(runtime, execution.grant) | {
        "label": execution.id,
        "execution_id": own_id,
        "request_id": requests[own_id],
        "state": "terminal" if execution.ended else "draining" if execution.closed else "running",
        "cancellation_acknowledged": execution.cancelling,
        "terminal": {"execution_id": own_id, "outcome": "completed"} if execution.ended else None,
    }


def _managed(writes: list[Effect]) -> list[JsonObject]:
    counts = Counter(write.execution for write in writes)
    values = [{"label": label, "n": n + 1} for label, most in counts.items() for n in range(most)]
    return [
        value | {"key": "ace:{label}#{n}".format(**value), "value_json": canonical(value).decode()}
        for value in values
    ]


def _lineage(
    runtime: Runtime,
    grant: Grant,
    created: int,
    lifecycle: list[Effect],
    requests: Mapping[str, str],
) -> JsonObject:
    seqs: dict[str, int] = {}
    consumer = None
    for seq, effect in enumerate(lifecycle, len(runtime.grants) + 1):
        if effect.authority == grant.id and effect.kind not in seqs:
            seqs[effect.kind] = seq
            consumer = effect.execution and execution_id(grant.id, effect.execution)
    has_permit = grant.stage in ("issued", "consumed")
    return _binding(runtime, grant) | {
        "lineage_id": lineage_id(grant.id),
        "state": grant.stage,
        "approval_state": "pending" if grant.stage == "pending" else "approved",
        "permit_state": grant.stage if has_permit else "none",
        "approver_type": "harness",
        "agent_id": "reference",
        "tool": "double",
        "arguments_digest": _ARGUMENTS,
        "request_id": f"request-for-{grant.id}",
        "request_digest": sha256(grant.id.encode()),
        "created_seq": created,
        "approved_seq": seqs.get("approval_granted"),
        "issued_seq": seqs.get("permit_issued"),
        "consumed_seq": seqs.get("execution_started"),
        "permit_id": f"permit-of-{grant.id}" if has_permit else None,
        "execution_id": consumer,
        "start_request_id": consumer and requests[consumer],
    }
