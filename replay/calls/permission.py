"""Whether a call was allowed at some moment, and by which decision.

- A revoked session or tenant stays revoked. A call's own no holds until it is approved again.
- A revoked tool stays revoked until it has a new standing approval. If the revocation only ended a
  standing approval, an approval of one call is enough for that call.
- A standing approval lifts no other call's no, and ends when it is revoked.
- What a framework was told is no fresh decision, so it lifts nothing that the user's log says.
"""

from typing import Literal, NamedTuple

from ace.replay.calls.history import History
from ace.replay.calls.order import Moment
from ace.schemas.calls.facts import same_tool


class Permission(NamedTuple):
    state: Literal["approved", "refused", "undecided", "unsure"]
    decision: Moment | None = None
    """The no, or the decision whose order is open."""
    grants: tuple[Moment, ...] = ()
    """The approvals in force: the call's own latest, and then standing ones."""


class Permissions:
    def __init__(self, history: History) -> None:
        self._history, self._order = history, history.order
        logged = [it for it in history.own_decisions if it.fact.origin != "traces"]
        self._log_decides = any(it.event not in ("revoked", "cancelled") for it in logged) or (
            history.terms.approval == "needed" and history.watch("decisions") is not None
        )
        self.grants = [it for it in history.approvals if self._grants(it)]
        """The approvals that cover this call."""

    def _grants(self, approval: Moment) -> bool:
        history, fact = self._history, approval.fact
        if history.is_own(approval):
            return fact.doubt != "erased" and not (fact.origin == "traces" and self._log_decides)
        return fact.standing and not fact.doubt and same_tool(fact.tool or "", history.tool or "")

    def at(self, act: Moment) -> Permission:
        unsure = None
        for refusal in self._history.refusals:
            holds = self.holds(refusal, act)
            if holds:
                return Permission("refused", refusal)
            if holds is None:
                unsure = refusal
        given = [it for it in self.grants if self._order.allows(it, act)]
        if not given:
            near = next((it for it in self.grants if not self._order.before(act, it)), None)
            return Permission("unsure", near) if near else Permission("undecided", unsure)
        if unsure:
            return Permission("unsure", unsure)
        own = [it for it in given if self._history.is_own(it)]
        standing = [it for it in given if it.fact.standing and not self._is_ended(it, act)]
        return Permission("approved", None, (*own[-1:], *standing[::-1]))

    def holds(self, refusal: Moment, act: Moment) -> bool | None:
        """Whether a no was in force. None if the evidence leaves that open."""
        order = self._order
        if order.before(act, refusal):
            return False
        sure = order.before(refusal, act) and not refusal.fact.doubt
        replaced = refusal.fact.standing and not self._history.is_own(refusal)
        for approval in self._lifting(refusal, act):
            if order.allows(approval, act) and (replaced or order.follows(approval, refusal)):
                if replaced or refusal.fact.call_id in (None, approval.fact.call_id):
                    return False
                sure = False  # Whoever approved this call may not have known of the no above it.
            if not order.before(act, approval) and not order.follows(refusal, approval):
                sure = False
        return sure or None

    def _lifting(self, refusal: Moment, act: Moment) -> list[Moment]:
        """The approvals that would lift a no, if they came after it."""
        history, no = self._history, refusal.fact
        if no.call_id is None and not no.tool:
            return []
        if no.call_id is None:
            standing = [it for it in self.grants if it.fact.standing]
            return self.grants if any(it.at <= refusal.at for it in standing) else standing
        if no.standing and not history.is_own(refusal):
            return [it for it in self.grants if not self._is_ended(it, act)]
        return [
            it
            for it in history.approvals
            if it.fact.call_id in (no.call_id, history.terms.call_id)
            and (it.fact.origin != "traces" or no.origin == "traces")
        ]

    def _is_ended(self, approval: Moment, act: Moment) -> bool:
        """Whether another call's standing approval may have been revoked."""
        return not self._history.is_own(approval) and any(
            it.fact.standing
            and it.fact.call_id == approval.fact.call_id
            and not (self._order.before(act, it) or self._order.follows(approval, it))
            for it in self._history.refusals
        )
