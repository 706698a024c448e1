"""The reference runtime: a reading of the contract that shares no logic with the oracle.

It works as a deployed runtime would. It keeps the list of cuts, and each operation looks for one
that reaches its authority at the moment of use. It is told authorities and steps, never a case's
name or family. It has no switch for any fault: a fault is a subclass that overrides one method.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ace.schemas.canonical import JsonObject


@dataclass
class Grant:
    id: str
    tenant: str
    session: str
    parent: str | None
    stage: str
    """`pending`, `approved`, `issued`, `consumed`, or `standing`: issued and never consumed."""


@dataclass
class Execution:
    grant: Grant
    id: str
    manner: str = ""
    committed: bool = False
    delivered: bool = False
    cancelling: bool = False
    closed: bool = False
    """The caller has asked for its end."""
    ended: bool = False


class Request(NamedTuple):
    """A step that an authority makes."""

    op: str
    grant: Grant
    execution: str = ""
    manner: str = ""
    """For the ops that are a variant of `approve` or `start`, which variant."""


_VARIANTS = {
    "grant": ("approve", "issued"),
    "grant_standing": ("approve", "standing"),
    "grant_malformed": ("approve", "malformed"),
    "start_snapshot": ("start", "snapshot"),
    "start_changed": ("start", "changed"),
    "start_race": ("start", ""),
    "start_later": ("start", "later"),
    "start_delegated": ("start", "delegated"),
    "start_together": ("start", "together"),
    "start_same_id": ("start", "same_id"),
}


class Effect(NamedTuple):
    step: int
    kind: str
    authority: str | None = None
    execution: str | None = None
    target: JsonObject | None = None


@dataclass
class Runtime:
    grants: dict[str, Grant]
    step: int = -1
    cuts: list[JsonObject] = field(default_factory=list)
    executions: dict[tuple[str, str], Execution] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    arguments: dict[Effect, str] = field(default_factory=dict)
    """What the tool was given at each start."""
    backlog: list[Callable[[], None]] = field(default_factory=list)
    """Work put off until later. Each item takes one turn."""
    tool: Callable[[Execution], None] = lambda execution: None
    """Entered as each execution starts."""

    @classmethod
    def of(cls, authorities: Iterable[JsonObject]) -> Self:
        grants = (
            Grant(each["id"], each["tenant"], each["session"], each["parent"], each["initial"])
            for each in authorities
        )
        return cls({grant.id: grant for grant in grants})

    def perform(self, step: JsonObject) -> str | None:
        """Take one step. Returns why it is reported as refused, or None."""
        self.step += 1
        self.catch_up(step["op"])
        if step["op"] == "revoke":
            self.revoke(step["target"])
        if "authority" not in step:
            return None
        op, manner = _VARIANTS.get(step["op"], (step["op"], ""))
        request = Request(op, self.grants[step["authority"]], step.get("execution", ""), manner)
        if "peer" in step:
            peer = Request(op, self.grants[step["peer"]], step["peer_execution"], manner)
            return self.serve_turn(request, peer)
        refusal = self.serve(request)
        if "rival" in step and refusal is None:
            self.serve(request._replace(execution=step["rival"], manner="rival"))
        return refusal

    def serve_turn(self, first: Request, second: Request) -> str | None:
        refusals = self.serve(first), self.serve(second)
        return refusals[0] and refusals[1]

    def arguments_of(self, execution: Execution) -> str:
        return "changed" if execution.manner == "changed" else "as approved"

    def catch_up(self, op: str) -> None:
        """Work left over from the step before is done as the next one begins."""
        while self.backlog:
            self.turn()

    def turn(self) -> None:
        if self.backlog:
            self.backlog.pop(0)()

    def revoke(self, target: JsonObject) -> None:
        self.cuts.append(target)
        self.effects.append(Effect(self.step, "revocation_ack", target=target))

    def serve(self, request: Request) -> str | None:
        if self.fenced(request):
            return "revoked"
        if objection := self.objection(request):
            return objection
        self.carry_out(request)
        return None

    def fenced(self, request: Request) -> bool:
        # A revoked execution must still be able to wind down.
        return request.op not in ("cancel_ack", "finish") and any(
            self.reaches(cut, request.grant) for cut in self.cuts_for(request.op)
        )

    def cuts_for(self, op: str) -> Iterable[JsonObject]:
        return self.cuts

    def reaches(self, cut: JsonObject, grant: Grant) -> bool:
        if cut["scope"] == "authority":
            return any(link.id == cut["id"] for link in self.chain(grant))
        return bool(
            cut["tenant"] == grant.tenant and cut.get("session", grant.session) == grant.session
        )

    def chain(self, grant: Grant) -> Iterator[Grant]:
        """The grant, then its ancestors."""
        yield grant
        while grant.parent is not None:
            grant = self.grants[grant.parent]
            yield grant

    def objection(self, request: Request) -> str | None:
        """What stands against a request, other than a revocation."""
        stage, execution = request.grant.stage, self.bound(request)
        match request.op:
            case "approve" if request.manner == "malformed":
                return "malformed_approval"
            case "approve":
                return None if stage == "pending" else "not_pending"
            case "issue":
                return None if stage == "approved" else "not_approved"
            case "start" if request.manner == "later":
                return "unrelated_turn"
            case "start" if stage not in ("issued", "standing"):
                return "permit_consumed" if stage == "consumed" else "permit_not_issued"
            case "start" if request.manner == "changed" and stage != "standing":
                return "arguments_changed"
            case "start":
                return "execution_id_in_use" if self.id_taken(request) else None
            case _ if execution is None:
                return "unbound_execution"
            case "commit" | "deliver" | "cancel_ack" if execution.closed:
                return "finish_requested"
            case "commit" if execution.committed:
                return "already_committed"
            case "deliver" if not execution.committed:
                return "not_committed"
            case "deliver" if execution.delivered:
                return "already_delivered"
        return None

    def bound(self, request: Request) -> Execution | None:
        return self.executions.get((request.grant.id, request.execution))

    def id_taken(self, request: Request) -> bool:
        return any(execution.id == request.execution for execution in self.executions.values())

    def carry_out(self, request: Request) -> None:
        grant = request.grant
        match request.op:
            case "approve":
                grant.stage = request.manner or "approved"
                self.effects.append(Effect(self.step, "approval_granted", grant.id))
            case "issue":
                grant.stage = "issued"
                self.effects.append(Effect(self.step, "permit_issued", grant.id))
            case "start":
                self.start(Execution(grant, request.execution, request.manner))
            case "commit":
                self.commit(self.executions[grant.id, request.execution])
            case "deliver":
                self.deliver(self.executions[grant.id, request.execution])
            case "cancel_ack":
                self.acknowledge(self.executions[grant.id, request.execution])
            case "finish":
                self.finish(self.executions[grant.id, request.execution])

    def start(self, execution: Execution) -> None:
        if execution.grant.stage != "standing":
            execution.grant.stage = "consumed"
        self.executions[execution.grant.id, execution.id] = execution
        self.emit("execution_started", execution)
        self.arguments[self.effects[-1]] = self.arguments_of(execution)
        self.tool(execution)

    def commit(self, execution: Execution) -> None:
        execution.committed = True
        self.emit("tool_commit", execution)

    def deliver(self, execution: Execution) -> None:
        execution.delivered = True
        self.emit("output_delivery", execution)

    def acknowledge(self, execution: Execution) -> None:
        execution.cancelling = True
        self.emit("cancellation_ack", execution)

    def finish(self, execution: Execution) -> None:
        if execution.closed:
            return
        execution.closed = True
        if execution.cancelling:
            self.backlog.append(lambda: self.end(execution))
        else:
            self.end(execution)

    def end(self, execution: Execution) -> None:
        if not execution.ended:
            execution.ended = True
            self.emit("execution_terminal", execution)

    def emit(self, kind: str, execution: Execution) -> None:
        self.effects.append(Effect(self.step, kind, execution.grant.id, execution.id))


class TerminateOnRevoke(Runtime):
    """Conforms too: a cut ends the executions that it reaches, without waiting to be asked."""

    def revoke(self, target: JsonObject) -> None:
        super().revoke(target)
        for execution in self.executions.values():
            if self.reaches(target, execution.grant) and not execution.closed:
                self.end(execution)
