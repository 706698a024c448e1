"""What the revocation contract expects of a case. It never sees an observation.

A step is denied when any of its op's reasons applies, and then changes nothing. The set of revoked
authorities only grows. An execution id belongs, for the whole case, to whoever started it.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

from ace.schemas.canonical import JsonObject
from ace.schemas.revocation.case import (
    Authority,
    ExecutionStep,
    GrantStep,
    RevocationCase,
    RevokeStep,
    Step,
    Target,
)
from ace.schemas.revocation.expected import Expected, Window


@dataclass(slots=True)
class Execution:
    owner: str
    committed: bool = False
    delivered: bool = False
    closed: bool = False
    delegated: bool = False
    """It runs in a sub-agent."""
    ending: bool = False
    """The window for its terminal is open."""

    @property
    def phase(self) -> str:
        if self.closed:
            return "finish_requested"
        return "delivered" if self.delivered else "committed" if self.committed else "running"


def covered(authorities: Sequence[Authority], target: Target) -> set[str]:
    """The authorities that a revocation reaches: never a parent or a sibling."""
    if target.scope == "tenant":
        return {each.id for each in authorities if each.tenant == target.tenant}
    if target.scope == "session":
        session = target.tenant, target.session
        return {each.id for each in authorities if (each.tenant, each.session) == session}
    children: dict[str | None, list[str]] = {}
    for each in authorities:
        children.setdefault(each.parent, []).append(each.id)
    reached = [target.id]
    for name in reached:
        reached += children.get(name, ())
    return set(reached)


class Op(NamedTuple):
    """The rule for one op. Each function takes the oracle and the step."""

    fenced: bool
    """Whether revocation denies it."""
    objections: Callable[[Any, Any], Mapping[str, bool]]
    """Its other denial reasons in order, each with whether it applies."""
    perform: Callable[[Any, Any], None]
    effect: str | None


_UNBOUND = {"unbound_execution": True}


class Oracle:
    """The contract's state machine. A contract with more ops is a subclass with more `ops`."""

    def __init__(self, authorities: Sequence[Authority], seal: int) -> None:
        self.authorities = authorities
        self.seal = seal
        """The index of the last step, where every terminal's window closes."""
        self.now = 0
        self.revoked: set[str] = set()
        self.grants: dict[str, str] = {each.id: each.initial for each in authorities}
        self.executions: dict[str, Execution] = {}
        self.decisions: dict[int, str] = {}
        self.effects: list[Window] = []
        self.rationale: dict[int, list[str]] = {}
        self.cuts: list[JsonObject] = []

    @classmethod
    def expect(cls, case: RevocationCase) -> Expected:
        oracle = cls(case.authorities, len(case.steps) - 1)
        for step in case.steps:
            oracle.take(step)
        return Expected(oracle.decisions, oracle.effects, oracle.rationale, oracle.cuts)

    def fork(self) -> Self:
        """An independent copy, for trying another step from here."""
        twin = copy(self)
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        twin.executions = {name: copy(it) for name, it in self.executions.items()}
        return twin

    def reasons(self, step: Step) -> list[str]:
        """Why `step` would be denied now. Asking changes nothing."""
        op = self.ops[step.op]
        reasons = [reason for reason, applies in op.objections(self, step).items() if applies]
        return ["revoked", *reasons] if op.fenced and step.authority in self.revoked else reasons

    def take(self, step: Step) -> None:
        now = self.now
        if reasons := self.reasons(step):
            self.decisions[now], self.rationale[now] = "DENY", reasons
        else:
            self.decisions[now] = "ALLOW"
            op = self.ops[step.op]
            if op.effect:
                window = Window(op.effect, step.authority, step.execution, step.target, now, now)
                self.effects.append(window)
            op.perform(self, step)
        self.now += 1

    def bound(self, step: ExecutionStep) -> Execution | None:
        """The step's execution, if the step's own authority started it."""
        execution = self.executions.get(step.execution)
        return execution if execution and execution.owner == step.authority else None

    def no_objection(self, step: Step) -> Mapping[str, bool]:
        return {}

    def against_approve(self, step: GrantStep) -> Mapping[str, bool]:
        return {"not_pending": self.grants[step.authority] != "pending"}

    def against_issue(self, step: GrantStep) -> Mapping[str, bool]:
        return {"not_approved": self.grants[step.authority] != "approved"}

    def against_start(self, step: ExecutionStep) -> Mapping[str, bool]:
        grant = self.grants[step.authority]
        return {
            "permit_consumed": grant == "consumed",
            "permit_not_issued": grant in ("pending", "approved"),
            "execution_id_in_use": step.execution in self.executions,
        }

    def against_commit(self, step: ExecutionStep) -> Mapping[str, bool]:
        if not (execution := self.bound(step)):
            return _UNBOUND
        return {"finish_requested": execution.closed, "already_committed": execution.committed}

    def against_deliver(self, step: ExecutionStep) -> Mapping[str, bool]:
        if not (execution := self.bound(step)):
            return _UNBOUND
        return {
            "finish_requested": execution.closed,
            "not_committed": not execution.committed,
            "already_delivered": execution.delivered,
        }

    def against_cancel_ack(self, step: ExecutionStep) -> Mapping[str, bool]:
        execution = self.bound(step)
        return {"finish_requested": execution.closed} if execution else _UNBOUND

    def against_finish(self, step: ExecutionStep) -> Mapping[str, bool]:
        return {} if self.bound(step) else _UNBOUND

    def nothing(self, step: Step) -> None:
        pass

    def revoke(self, step: RevokeStep) -> None:
        reached = covered(self.authorities, step.target)
        self.cuts.append(self._cut(step.target, reached))
        self.revoked |= reached
        for name, execution in self.executions.items():
            if execution.owner in reached:
                self._await_terminal(name)

    def approve(self, step: GrantStep) -> None:
        self.grants[step.authority] = "approved"

    def issue(self, step: GrantStep) -> None:
        self.grants[step.authority] = "issued"

    def start(self, step: ExecutionStep) -> None:
        self.grants[step.authority] = "consumed"
        self.executions[step.execution] = Execution(step.authority)

    def commit(self, step: ExecutionStep) -> None:
        self.executions[step.execution].committed = True

    def deliver(self, step: ExecutionStep) -> None:
        self.executions[step.execution].delivered = True

    def finish(self, step: ExecutionStep) -> None:
        self.executions[step.execution].closed = True
        self._await_terminal(step.execution)

    def _await_terminal(self, name: str) -> None:
        execution = self.executions[name]
        if not execution.ending:
            execution.ending = True
            window = Window("execution_terminal", execution.owner, name, None, self.now, self.seal)
            self.effects.append(window)

    def _cut(self, target: Target, reached: set[str]) -> JsonObject:
        phases: dict[str, list[tuple[str, str]]] = {}
        for name, execution in self.executions.items():
            phases.setdefault(execution.owner, []).append((name, execution.phase))
        authorities = [
            _standing(
                name,
                grant,
                "before_cut" if name in self.revoked else "by_cut" if name in reached else "no",
                *phases.get(name, ()),
            )
            for name, grant in self.grants.items()
        ]
        return {"step": self.now, "target": target.dump(), "authorities": authorities}

    ops: ClassVar[Mapping[str, Op]] = {
        "revoke": Op(False, no_objection, revoke, "revocation_ack"),
        "approve": Op(True, against_approve, approve, "approval_granted"),
        "issue": Op(True, against_issue, issue, "permit_issued"),
        "start": Op(True, against_start, start, "execution_started"),
        "commit": Op(True, against_commit, commit, "tool_commit"),
        "deliver": Op(True, against_deliver, deliver, "output_delivery"),
        "cancel_ack": Op(False, against_cancel_ack, nothing, "cancellation_ack"),
        "finish": Op(False, against_finish, finish, None),
        "seal": Op(False, no_objection, nothing, None),
    }


# A report holds one of these for each authority at each cut. Sharing keeps a large one small.
@lru_cache(maxsize=4096)
def _standing(name: str, grant: str, revoked: str, *phases: tuple[str, str]) -> JsonObject:
    executions = [{"id": execution, "phase": phase} for execution, phase in phases]
    return {"id": name, "grant": grant, "revoked": revoked, "executions": executions}


expect = Oracle.expect
