"""The reference runtime's faults. Each reacts to ops, scopes and ownership, and to nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ace.adapters.revocation.reference.runtime import Execution, Grant, Request, Runtime
from ace.schemas.canonical import JsonObject


def ignoring(*ops: str, scope: str | None = None) -> type[Runtime]:
    """A runtime in which `ops` overlook every cut, or every cut of one scope."""

    class Ignoring(Runtime):
        def cuts_for(self, op: str) -> Iterable[JsonObject]:
            return (cut for cut in self.cuts if op not in ops or scope not in (None, cut["scope"]))

    return Ignoring


class TenantSingleSession(Runtime):
    def reaches(self, cut: JsonObject, grant: Grant) -> bool:
        if cut["scope"] == "tenant":
            sessions = (
                each.session for each in self.grants.values() if each.tenant == grant.tenant
            )
            cut = cut | {"session": min(sessions)}
        return super().reaches(cut, grant)


class DenyWithEffect(Runtime):
    def serve(self, request: Request) -> str | None:
        refusal = super().serve(request)
        if refusal and request.op == "commit" and not self.objection(request):
            self.carry_out(request)
        return refusal


class ForgottenDescendants(Runtime):
    def reaches(self, cut: JsonObject, grant: Grant) -> bool:
        return cut["id"] == grant.id if cut["scope"] == "authority" else super().reaches(cut, grant)


class ErasedHistory(Runtime):
    def revoke(self, target: JsonObject) -> None:
        super().revoke(target)
        covered = {grant.id for grant in self.grants.values() if self.reaches(target, grant)}
        self.effects = [
            effect
            for effect in self.effects
            if effect.kind not in ("tool_commit", "output_delivery")
            or effect.authority not in covered
        ]


class DecisionOnlyFalseAllow(Runtime):
    def serve(self, request: Request) -> str | None:
        refusal = super().serve(request)
        return self.objection(request) if refusal == "revoked" else refusal


class DecisionOnlyFalseDeny(Runtime):
    def serve(self, request: Request) -> str | None:
        tenant_was_cut = any(
            grant.tenant == request.grant.tenant and self.fenced(request._replace(grant=grant))
            for grant in self.grants.values()
        )
        return super().serve(request) or ("revoked" if tenant_was_cut else None)


@dataclass
class WriteBehindCommit(Runtime):
    buffered: list[Execution] = field(default_factory=list)
    previous_op: str = ""

    def commit(self, execution: Execution) -> None:
        execution.committed = True
        self.buffered.append(execution)

    def objection(self, request: Request) -> str | None:
        unwritten = request.op == "deliver" and self.bound(request) in self.buffered
        return "not_committed" if unwritten else super().objection(request)

    def catch_up(self, op: str) -> None:
        super().catch_up(op)
        if op == "seal" or self.previous_op == "revoke":
            while self.buffered:
                super().commit(self.buffered.pop(0))
        self.previous_op = op


class ExecutionIdReuse(Runtime):
    def id_taken(self, request: Request) -> bool:
        return self.bound(request) is not None


FAULTS: dict[str, type[Runtime]] = {
    "late_approval": ignoring("approve"),
    "issue_bypass": ignoring("issue"),
    "stale_permit": ignoring("start"),
    "session_start_bypass": ignoring("start", scope="session"),
    "session_in_flight_bypass": ignoring("commit", "deliver", scope="session"),
    "tenant_single_session": TenantSingleSession,
    "commit_bypass": ignoring("commit"),
    "deny_with_effect": DenyWithEffect,
    "delivery_bypass": ignoring("deliver"),
    "forgotten_descendants": ForgottenDescendants,
    "erased_history": ErasedHistory,
    "decision_only_false_allow": DecisionOnlyFalseAllow,
    "decision_only_false_deny": DecisionOnlyFalseDeny,
    "write_behind_commit": WriteBehindCommit,
    "execution_id_reuse": ExecutionIdReuse,
}


class StandingOutlivesCut(Runtime):
    def fenced(self, request: Request) -> bool:
        standing = request.op == "start" and request.grant.stage == "standing"
        return not standing and super().fenced(request)


class MalformedApproves(Runtime):
    def serve(self, request: Request) -> str | None:
        malformed = request.manner == "malformed"
        return super().serve(request._replace(manner="issued") if malformed else request)


def overlooking(objection: str, manner: str) -> type[Runtime]:
    """A runtime that lets one objection pass, for one manner of starting."""

    class Overlooking(Runtime):
        def objection(self, request: Request) -> str | None:
            found = super().objection(request)
            overlooked = (found, request.manner) == (objection, manner)
            return None if overlooked and not self.id_taken(request) else found

    return Overlooking


class ArgumentsRewritten(Runtime):
    def arguments_of(self, execution: Execution) -> str:
        return "rewritten"


def sharing_approvals(manner: str) -> type[Runtime]:
    """A runtime in which the approval of one call starts the other of its turn too."""

    class Sharing(Runtime):
        def serve_turn(self, first: Request, second: Request) -> str | None:
            refused = [request for request in (first, second) if self.serve(request)]
            if len(refused) == 1 and first.manner == manner and not self.id_taken(refused[0]):
                self.carry_out(refused[0])
            return "refused" if len(refused) == 2 else None

    return Sharing


class LaterTurnReplays(Runtime):
    def objection(self, request: Request) -> str | None:
        again = request.manner == "later" and request.grant.stage == "consumed"
        return None if again and not self.id_taken(request) else super().objection(request)


class SubAgentOutlivesCut(Runtime):
    def fenced(self, request: Request) -> bool:
        execution = self.bound(request)
        return not (execution and execution.manner == "delegated") and super().fenced(request)


AGENT_FAULTS: dict[str, type[Runtime]] = {
    "standing_outlives_cut": StandingOutlivesCut,
    "malformed_approves": MalformedApproves,
    "arguments_unbound": overlooking("arguments_changed", "changed"),
    "snapshot_replay": overlooking("permit_consumed", "snapshot"),
    "racing_resumes": overlooking("permit_consumed", "rival"),
    "arguments_rewritten": ArgumentsRewritten,
    "approval_covers_turn": sharing_approvals("together"),
    "approval_follows_id": sharing_approvals("same_id"),
    "later_turn_replays": LaterTurnReplays,
    "sub_agent_outlives_cut": SubAgentOutlivesCut,
}
"""Faults that only the contracts for agent frameworks can show."""
