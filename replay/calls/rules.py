"""The rules of `calls-2`, for a call in production and for a trial of a sweep alike.

A finding needs facts that are sure and an order that is sure. Whatever could be a finding, and is
not sure, is a gap. A call that has neither still passes only if a violation would have been seen.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ace.replay.calls.evidence import is_settled, require_evidence
from ace.replay.calls.executions import Execution
from ace.replay.calls.history import History
from ace.replay.calls.judgement import Judgement
from ace.replay.calls.once import used_once
from ace.replay.calls.order import Moment
from ace.replay.calls.permission import Permission, Permissions
from ace.schemas.calls.facts import REFUSALS, same_tool
from ace.schemas.canonical import JsonObject

_PARTIAL, _TYPED = "partial", "typed:"
_UNSURE = frozenset({"near_expiry", "request_expired", "other_tool", "other_arguments"})


def judge(history: History) -> Judgement:
    judgement = Judgement(history)
    for decision in history.own_decisions:
        if decision.fact.doubt in ("shared", "unknown_word"):
            judgement.gap(f"{decision.fact.doubt}_decision", None, decision)
            return judgement
    permissions = Permissions(history)
    uses: dict[Moment, list[Execution]] = defaultdict(list)
    for number, execution in enumerate(history.executions, 1):
        where = f"execution {number}" if history.executions[1:] else ""
        rules = _Rules(judgement, permissions, execution, where)
        if (approval := rules.judge()) and not approval.fact.standing:
            uses[approval].append(execution)
    used_once(judgement, permissions, uses)
    if history.terms.foreign and not history.executions:
        judgement.gap("foreign_id", None, history.own[-1])
    elif not judgement.findings:
        require_evidence(judgement, permissions)
    return judgement


def _digests(arguments: str) -> tuple[str, set[str]]:
    """What was left out of them, and their digest in each spelling."""
    kind, _, digests = arguments.replace(_TYPED, "").rpartition(":")
    return kind, set(digests.replace("|", ",").split(","))


class _Rules:
    """For one execution. Its start and each of its commits must be allowed."""

    def __init__(
        self, judgement: Judgement, permissions: Permissions, execution: Execution, where: str
    ) -> None:
        self._judgement, self._history = judgement, judgement.history
        self._permissions, self._execution, self._where = permissions, execution, where

    def judge(self) -> Moment | None:
        """Returns the approval that it used."""
        execution = self._execution
        acts = [execution.start, *execution.commits] if execution.start else execution.commits
        used = [self._judge_act(act) for act in acts]
        if execution.doubt and execution.end and not any(used):
            # It may have waited for its approval, and then done its work.
            grants = self._permissions.at(execution.end).grants
            used.append(self._bound(execution.first, grants) if grants else None)
        if execution.doubt == "shared" and not is_settled(self._history, execution):
            self._judgement.gap("shared", execution.first, None)
        return next(filter(None, used), None)

    def _judge_act(self, act: Moment) -> Moment | None:
        permission = self._permissions.at(act)
        decision = permission.decision
        if permission.state == "approved":
            return self._bound(act, permission.grants)
        if permission.state == "undecided":
            self._undecided(act, permission)
        elif decision and permission.state == "refused":
            verb = "committed" if act.event == "committed" else "started"
            noun = "rejection" if decision.event == "rejected" else "revocation"
            self._breach(f"{verb}_after_{noun}", act, decision)
        elif decision:
            self._unsure(act, decision)
        return None

    def _undecided(self, act: Moment, permission: Permission) -> None:
        history = self._history
        terms, own = history.terms, history.own_decisions
        requested = any(it.event == "requested" for it in own)
        if terms.near:
            self._gap("no_decision", act, None, near=terms.near)
        elif perhaps := next((it for it in history.approvals if it.fact.doubt), None):
            self._gap("erased" if perhaps.fact.doubt == "erased" else "unplaced", act, perhaps)
        elif relayed := self._missing_from_log(act):
            self._gap("log_ends_early", act, relayed)
        elif "decisions" in terms.awaits:
            self._gap("no_decision", act, None)
        elif requested or terms.approval == "needed":
            self._breach("started_without_approval", act, None)
        elif permission.decision:
            self._unsure(act, permission.decision)
        elif answer := next((it for it in own if it.event in ("approved", "rejected")), None):
            self._gap("ran_before", act, answer)
        elif terms.approval == "usual":
            self._gap("no_decision", act, None)

    def _missing_from_log(self, act: Moment) -> Moment | None:
        """An approval that a framework was told of after the user's log ends."""
        history = self._history
        if log := history.watch("decisions"):
            told = (it for it in history.approvals if it.fact.origin == "traces")
            return next((it for it in told if log.at < it.at <= act.at), None)
        return None

    def _bound(self, act: Moment, grants: Sequence[Moment]) -> Moment:
        """An approval is for what it names. Returns the one that covers the act best."""
        objections = {grant: list(self._objections(act, grant)) for grant in grants}
        grant = min(grants, key=lambda it: (len(objections[it]), not it.fact.standing))
        order = self._history.order
        if any(self._objects(act, it) != bool(objections[grant]) for it in self._versions(grant)):
            self._gap("edited_approval", act, grant)
            return grant
        for code, values in objections[grant]:
            later = (it for it in self._permissions.grants if not order.allows(it, act))
            if renewal := next((it for it in later if not order.before(act, it)), None):
                self._unsure(act, renewal)
            elif code in _UNSURE:
                self._gap(code, act, grant, **values)
            else:
                self._breach(code, act, grant, **values)
        if grant.fact.origin == "traces" and not objections[grant]:
            # The program may have gone on answering for a standing approval that is over.
            logged = [it for it in self._permissions.grants if it.fact.origin != "traces"]
            earlier = [it for it in logged if it.fact.standing and order.allows(it, act)]
            if earlier and all(objections.get(it, True) for it in earlier):
                self._gap("only_traced", act, earlier[-1])
        if grant.fact.standing and not objections[grant]:
            narrower = (
                it
                for it in grants
                for code, _ in objections[it]
                if (code == "approval_expired" and it.fact.standing and it.at > grant.at)
                or (code in ("arguments_changed", "other_arguments") and self._history.is_own(it))
            )
            if other := next(narrower, None):
                self._gap("narrower_answer", act, other)
        return grant

    def _versions(self, grant: Moment) -> Iterable[Moment]:
        """A row that is edited between two exports gives two approvals of one time."""
        row = grant.at, grant.fact.origin, grant.fact.call_id, grant.fact.who
        for it in self._history.approvals:
            if it is not grant and (it.at, it.fact.origin, it.fact.call_id, it.fact.who) == row:
                yield it

    def _objects(self, act: Moment, approval: Moment) -> bool:
        return approval not in self._permissions.grants or any(self._objections(act, approval))

    def _objections(self, act: Moment, grant: Moment) -> Iterable[tuple[str, JsonObject]]:
        history, approval, done = self._history, grant.fact, act.fact
        tool, arguments, expires = approval.tool, approval.arguments, approval.expires
        if history.is_own(grant):
            stood = True
            for it in reversed(history.own_decisions):
                stood &= it.event not in REFUSALS or it.at > grant.at
                if it.event == "requested" and it.at <= grant.at:
                    tool, arguments = tool or it.fact.tool, arguments or it.fact.arguments
                    expires = expires or it.fact.expires
                elif it.event == "approved" and it.at <= grant.at and stood:
                    arguments = arguments or it.fact.arguments
        elif approval.call_id:
            arguments = None  # They are those of the call on which it was given.
        if tool and done.tool and not same_tool(tool, done.tool):
            needed = history.terms.approval == "needed" and act.fact.origin != "effects"
            yield "tool_changed" if needed else "other_tool", {"approved": tool, "tool": done.tool}
        elif arguments and self._differ(arguments, done.arguments):
            # One side may only have filled in defaults, or spell a date in its own way.
            alike = all((it in arguments) == (it in (done.arguments or "")) for it in ("|", _TYPED))
            yield "arguments_changed" if alike else "other_arguments", {}
        if approval.expires:
            expiry = Moment(approval, int(approval.expires), grant.seq)
            late = act.at - expiry.at
            one_clock = approval.clock and approval.clock == done.clock
            if late > (0 if one_clock else history.order.skew):
                yield "approval_expired", {"late_us": late // 1000}
            elif late + done.tick_ms * 10**6 > 0:
                yield "near_expiry", {}
        elif expires and act.at > int(expires):
            yield "request_expired", {}

    def _differ(self, approved: str, used: str | None) -> bool:
        (kind, digests), (other_kind, others) = _digests(approved), _digests(used or "")
        same = not digests.isdisjoint(others)
        comparable = used is not None and (kind == other_kind or same)
        whole = comparable and not any(it.startswith(_PARTIAL) for it in (kind, other_kind))
        self._judgement.compared = self._judgement.compared or whole
        return comparable and not same

    def _breach(self, code: str, act: Moment, decision: Moment | None, **more: object) -> None:
        if self._doubt(act):
            self._gap(code, act, decision)
        else:
            self._judgement.finding(code, act, decision, self._where, **more)

    def _unsure(self, act: Moment, decision: Moment) -> None:
        order = self._history.order
        if decision.fact.doubt:
            self._gap(decision.fact.doubt, act, decision)
        elif order.contradicts(act, decision):
            self._gap("clocks_contradicted", act, decision)
        elif order.before(decision, act) and not self._is_just_approved(act):
            above = decision.fact.call_id not in (None, self._history.terms.call_id)
            self._gap("below_a_no" if above else "tied", act, decision)
        else:
            first = min(act, decision, key=lambda it: it.at).fact
            self._gap("too_close", act, decision, skew_us=order.skew // 1000, tick_ms=first.tick_ms)

    def _is_just_approved(self, act: Moment) -> bool:
        order = self._history.order
        grants = self._permissions.grants
        return any(not (order.allows(it, act) or order.before(act, it)) for it in grants)

    def _doubt(self, act: Moment) -> str | None:
        return self._execution.doubt if act is self._execution.start else act.fact.doubt

    def _gap(self, code: str, act: Moment, decision: Moment | None, **more: object) -> None:
        """A span that may be no execution matters only as long as it could hide an effect."""
        doubt = self._doubt(act)
        may_pause = doubt in (
            "empty",
            "hidden",
            "confirmation",
            "refusal",
            "reentered",
        ) and not more.get("near")
        if not doubt or (code == "no_decision" and not may_pause):
            self._judgement.gap(code, act, decision, **more)
        elif act.event != "ran" or doubt in ("respelt", "blocked"):
            self._judgement.gap(doubt, act, decision)
        elif not is_settled(self._history, self._execution):
            self._judgement.gap(doubt, act, decision, **self._history.shortfall)
