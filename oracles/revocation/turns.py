"""What `revocation-agents-2` expects of a case, and which cases a runtime can be held to.

Beyond the earlier contract's limits, a case is out of scope where one of its steps would never
reach the runtime, for then it would pass whatever the runtime does.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from ace.oracles.revocation import agents
from ace.oracles.revocation.agents import STANDING, AgentOracle, Limit, Walk
from ace.oracles.revocation.oracle import Op, Oracle, covered
from ace.schemas.revocation.capabilities import CapabilityProfile
from ace.schemas.revocation.case import RevocationCase
from ace.schemas.revocation.expected import Window
from ace.schemas.revocation.turns import CONTRACT, PairStep


class TurnOracle(AgentOracle):
    def reasons(self, step: Any) -> list[str]:
        """Each call of a turn is decided by itself. The step is denied if both are."""
        if not isinstance(step, PairStep):
            return super().reasons(step)
        first, second = map(super().reasons, step.starts)
        return [*dict.fromkeys(first + second)] if first and second else []

    def against_later(self, step: Any) -> Mapping[str, bool]:
        return {"unrelated_turn": True}

    def delegate(self, step: Any) -> None:
        self.start(step)
        self.executions[step.execution].delegated = True

    def start_both(self, step: PairStep) -> None:
        for start in step.starts:
            if not self.reasons(start):
                who, name = start.authority, start.execution
                self.effects.append(
                    Window("execution_started", who, name, None, self.now, self.now)
                )
                self.start(start)

    ops: ClassVar[Mapping[str, Op]] = {
        **AgentOracle.ops,
        "start_later": Op(True, against_later, Oracle.nothing, None),
        "start_delegated": Op(True, Oracle.against_start, delegate, "execution_started"),
        "start_together": Op(False, Oracle.no_objection, start_both, None),
        "start_same_id": Op(False, Oracle.no_objection, start_both, None),
    }


class TurnWalk(Walk):
    """Also keeps what has been said in each authority's conversation."""

    oracle_class = TurnOracle

    def __init__(self, case: RevocationCase, profile: CapabilityProfile) -> None:
        super().__init__(case, profile)
        self.answers = Counter(it.id for it in case.authorities if it.initial == "issued")
        self.malformed: set[str] = set()
        self.resumed: set[str] = set()
        self.last: dict[str, str] = {}
        """For an authority that cannot be started again, the op that made it so."""
        self.peers: dict[str, str] = {}

    def take(self, step: Any) -> None:
        if step.target:
            self.answers.update(covered(self.oracle.authorities, step.target))
        elif step.op.startswith("grant"):
            self.answers[step.authority] += 1
            self.malformed |= {step.authority} if step.op == "grant_malformed" else set()
        elif isinstance(step, PairStep):
            self.peers |= {step.authority: step.peer, step.peer: step.authority}
            self.last |= dict.fromkeys((step.authority, step.peer), step.op)
            self.resumed |= {step.authority, step.peer}
            self.named.add(step.peer_execution)
        elif step.op.startswith("start"):
            self.resumed.add(step.authority)
            if step.op in ("start_later", "start_delegated"):
                self.last.setdefault(step.authority, step.op)
        super().take(step)

    def waives(self, step: Any) -> bool:
        """An acknowledgement changes nothing, so a case can do without one that cannot be seen."""
        allowed = step.op == "cancel_ack" and not self.oracle.reasons(step)
        return allowed and any(super().lacks(step))

    def lacks(self, step: Any) -> Iterator[str]:
        assessment = self.profile.assessment(step.op)
        if isinstance(step, PairStep):
            yield from self._lacks_for_pair(step)
        else:
            yield from super().lacks(step)
        if self.last.get(step.authority) == "start_same_id" and step.op != "finish":
            yield "a sure start, for a runtime may refuse a turn whose calls share an id"
        if assessment in ("effects", "driven"):
            yield from self._lacks_conversation(step)
        if self.profile.approval == "with_start":
            yield from self._never_sent(step)

    def _checks(self, step: Any, reason: str) -> bool:
        # After a start that had to be denied, there is nothing for a second check to stop.
        denied = step.execution in self.named and step.execution not in self.oracle.executions
        idle = denied and reason == "revoked" and step.op in ("commit", "deliver")
        return idle or reason == "unrelated_turn" or super()._checks(step, reason)

    def _lacks_for_pair(self, step: PairStep) -> Iterator[str]:
        assessment, names = self.profile.assessment(step.op), (step.authority, step.peer)
        if assessment is None:
            yield f"the op {step.op}"
        for start in step.starts:
            yield from super().lacks(start)
            yield from self._never_sent(start) if self.profile.approval == "with_start" else ()
        if assessment != "effects":
            return
        if self.resumed.intersection(names):
            yield "a way to move a call into another turn"
        if self.malformed.intersection(names):
            yield "a way to refuse one answer of a turn and take the other"
        if not any(map(self.oracle.reasons, step.starts)):
            yield "a promise to run two approved calls at the same time"
        # An answer is given for an id, so one id takes one answer.
        wanted = [0, 1] if step.op == "start_same_id" else [1, 1]
        if sorted(self.answers[name] for name in names) != wanted:
            yield "a way to resume a turn without one answer for each call id"
        if STANDING in map(self.oracle.grants.get, names):
            yield "a standing approval that covers only one of a tool's calls"

    def _lacks_conversation(self, step: Any) -> Iterator[str]:
        """Where a model makes the calls, a step needs its conversation to be at the right point."""
        who, oracle = step.authority, self.oracle
        own = [each for each in oracle.executions.values() if each.owner == who]
        if who in self.last and step.op.startswith(("start", "grant")):
            yield f"a way to take up a call again after {self.last[who]}"
        elif step.op == "start_changed" and who in oracle.revoked:
            yield "a model that is still at its turn after a cancellation"
        elif step.op == "start_later":
            if any(not each.delivered for each in own) and who not in oracle.revoked:
                yield "a later turn while a call is under way"
            if not own and oracle.grants[who] != "pending":
                yield "a rule for an approval that a later turn finds unused"
        elif step.op == "start_delegated":
            begun = next(it.initial for it in oracle.authorities if it.id == who)
            if begun != "issued" or self.answers[who] > 1 or who in self.resumed:
                yield "approvals inside a sub-agent"
        elif step.target:
            reached = covered(oracle.authorities, step.target)
            if any(self.peers.get(name, name) not in reached for name in reached):
                yield "a way to cancel one call of a turn"

    def _never_sent(self, step: Any) -> Iterator[str]:
        """An approval that travels with the start is unknown to the runtime until then."""
        oracle = self.oracle
        unused = oracle.grants.get(step.authority) == "issued"
        if step.op in ("start", "start_race") and unused and step.authority in oracle.revoked:
            yield "a way to hold an approval that could be taken back before the start"
        if step.target and "commit" not in self.profile.scopes.get(step.target.scope, ()):
            reached = covered(oracle.authorities, step.target)
            if any(each.owner in reached for each in oracle.executions.values()):
                yield "a way to cancel a call that has started"


def walk_of(case: RevocationCase, profile: CapabilityProfile) -> Walk:
    return (TurnWalk if profile.contract == CONTRACT else Walk)(case, profile)


def waived(case: RevocationCase, profile: CapabilityProfile) -> list[int]:
    """The acknowledgements that a case does without. It must have a fenced step left to judge."""
    walk, steps, fenced = TurnWalk(case, profile), [], False
    for index, step in enumerate(case.steps):
        steps += [index] if walk.waives(step) else []
        fenced |= "revoked" in walk.oracle.reasons(step)
        walk.take(step)
    return steps if fenced else []


def out_of_scope(case: RevocationCase, profile: CapabilityProfile) -> list[Limit]:
    """By the rules of the profile's own contract."""
    found = agents.out_of_scope(case, profile, walk_of(case, profile))
    if not found or profile.contract != CONTRACT:
        return found
    spared = waived(case, profile)
    return [limit for limit in found if limit.step not in spared]
