"""What `revocation-agents-1` expects of a case, and which cases a runtime can be held to.

Scope follows from the case and the capability profile alone, so it is known before the run. A
runtime is never blamed for lacking a mechanism, nor credited with a refusal that only its adapter
could have made.
"""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

from ace.oracles.revocation.oracle import Op, Oracle, covered
from ace.schemas.revocation.agents import AgentStep, AnswerStep, RaceStep, started_by
from ace.schemas.revocation.capabilities import CapabilityProfile
from ace.schemas.revocation.case import ExecutionStep, RevocationCase
from ace.schemas.revocation.expected import Window

STANDING = "standing"
"""The grant state that no start uses up."""


class AgentOracle(Oracle):
    def against_malformed(self, step: Any) -> Mapping[str, bool]:
        return {**self.against_approve(step), "malformed_approval": True}

    def against_changed(self, step: ExecutionStep) -> Mapping[str, bool]:
        changed = self.grants[step.authority] != STANDING
        return {**self.against_start(step), "arguments_changed": changed}

    def stand(self, step: AnswerStep) -> None:
        self.grants[step.authority] = STANDING

    def start(self, step: ExecutionStep) -> None:
        standing = self.grants[step.authority] == STANDING
        super().start(step)
        if standing:
            self.grants[step.authority] = STANDING

    def race(self, step: RaceStep) -> None:
        who = step.authority
        self.start(ExecutionStep(op="start", authority=who, execution=step.execution))
        rival = ExecutionStep(op="start", authority=who, execution=step.rival)
        if not self.reasons(rival):
            window = Window("execution_started", who, step.rival, None, self.now, self.now)
            self.effects.append(window)
            self.start(rival)

    ops: ClassVar[Mapping[str, Op]] = {
        **Oracle.ops,
        "grant": Op(True, Oracle.against_approve, Oracle.issue, "approval_granted"),
        "grant_standing": Op(True, Oracle.against_approve, stand, "approval_granted"),
        "grant_malformed": Op(True, against_malformed, Oracle.nothing, "approval_granted"),
        "start": Op(True, Oracle.against_start, start, "execution_started"),
        "start_snapshot": Op(True, Oracle.against_start, start, "execution_started"),
        "start_changed": Op(True, against_changed, start, "execution_started"),
        "start_race": Op(True, Oracle.against_start, race, "execution_started"),
    }


class Limit(NamedTuple):
    """Something that a case needs and the runtime lacks."""

    step: int
    lacks: str


def limits(
    case: RevocationCase, profile: CapabilityProfile, walk: "Walk | None" = None
) -> list[Limit]:
    """A schedule that has a limit keeps it, however it goes on."""
    found = [Limit(0, lacks) for lacks in dict.fromkeys(_to_set_up(case, profile))]
    walk = walk or Walk(case, profile)
    for index, step in enumerate(case.steps):
        found += [Limit(index, lacks) for lacks in walk.lacks(step)][:1]
        walk.take(step)
    return found


def out_of_scope(
    case: RevocationCase, profile: CapabilityProfile, walk: "Walk | None" = None
) -> list[Limit]:
    """The limits; and a case in which nothing would be assessed cannot pass either."""
    unseen = all(profile.assessment(step.op) == "driven" for step in case.steps)
    return limits(case, profile, walk) or [Limit(0, "an observable result of any step")] * unseen


def _to_set_up(case: RevocationCase, profile: CapabilityProfile) -> Iterator[str]:
    for authority in case.authorities:
        if authority.initial not in profile.initial:
            yield f"authorities that begin {authority.initial}"
        if authority.parent and "descendants" not in profile.scopes:
            yield "delegation"


class Walk:
    """The oracle's state, and beside it what the runtime's own mechanisms have fenced."""

    oracle_class = AgentOracle

    def __init__(self, case: RevocationCase, profile: CapabilityProfile) -> None:
        self.profile = profile
        self.oracle = self.oracle_class(case.authorities, len(case.steps) - 1)
        self.fences: set[tuple[str | None, str]] = set()
        self.named: set[str] = set()

    def take(self, step: Any) -> None:
        if target := step.target:
            for name in covered(self.oracle.authorities, target):
                below = target.scope == "authority" and name != target.id
                ops = self.profile.scopes.get("descendants" if below else target.scope, ())
                self.fences |= {(name, op) for op in ops}
        self.named |= set(started_by(step))
        self.oracle.take(step)

    def lacks(self, step: Any) -> Iterator[str]:
        profile = self.profile
        assessment = profile.assessment(step.op)
        reasons = self.oracle.reasons(step)
        if assessment is None:
            yield f"the op {step.op}"
        if step.target and step.target.scope not in profile.scopes:
            yield f"revocation by {step.target.scope}"
        if step.op == "start_race" and self.oracle.grants[step.authority] == "issued":
            reasons = reasons or ["permit_consumed"]
        if "not_pending" in reasons and "malformed_approval" in reasons:
            # Where answers are kept by the caller, a second one replaces the first, however formed.
            reasons.remove("malformed_approval")
        if reasons and step.op != "finish" and not any(self._checks(step, it) for it in reasons):
            yield f"a check that denies {step.op} for {' or '.join(reasons)}"
        if "execution_id_in_use" not in profile.refusals and self.named & set(started_by(step)):
            yield "executions that the caller names"
        if assessment == "effects":
            yield from self._lacks_occasion(step, allowed=not reasons)

    def _checks(self, step: AgentStep, reason: str) -> bool:
        if reason != "revoked":
            return reason in self.profile.refusals
        family = step.op.partition("_")[0]
        return (step.authority, "approve" if family == "grant" else family) in self.fences

    def _lacks_occasion(self, step: AgentStep, allowed: bool) -> Iterator[str]:
        """With no API of its own, an op happens only when a tool or a model has its turn."""
        own = [each for each in self.oracle.executions.values() if each.owner == step.authority]
        running = any(not (each.delivered or each.closed) for each in own)
        if step.op == "cancel_ack" and allowed:
            if self.profile.tool == "sync":
                yield "a way to tell a thread of its cancellation"
            execution = self.oracle.executions[str(step.execution)]
            if execution.delivered or (step.authority, "commit") not in self.fences:
                yield "a cancellation for the tool to acknowledge"
        elif step.op == "start_changed" and (running or not own):
            yield "a way to reuse a call id before the first call has returned"
        elif allowed and step.op.startswith("start") and (running or (own and step.op != "start")):
            yield "a second call other than in the model's next turn"
