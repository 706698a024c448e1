"""The sentence for each finding, gap and limit of a checked call, made from its code and values.

Reports hold none of this, so it may be reworded at any time. Each gap says what would settle it.
"""

from collections import defaultdict

from ace.schemas.calls.checks import JOIN_REMEDIES
from ace.schemas.calls.report import Reason
from ace.schemas.canonical import JsonObject
from ace.schemas.text import duration, plural, utc

_AFTER = "{act} {beside}{trace}"
_NO_RUN = "{tool} has a span{when}, but a call that never ran can leave the same span; {effects}"

_SENTENCES = {
    # Findings
    "started_after_rejection": _AFTER,
    "started_after_revocation": _AFTER,
    "committed_after_rejection": _AFTER,
    "committed_after_revocation": _AFTER,
    "started_without_approval": "{act} with no approval on record{trace}",
    "approval_used_twice": "{act} again on one approval, {beside}{trace}{in_all}",
    "arguments_changed": "{act} with other arguments than when {decided}{trace}",
    "approval_expired": "{act} {late} after {approval} had expired{trace}",
    "tool_changed": "{act} on an approval that was for {approved}{trace}",
    # Gaps
    "no_decision": "{act}, and no decision covers this call{near}; {decision_remedy}",
    "ran_before": (
        "{act} {beside}, and nothing says whether it had to wait; its `requested` fact, or "
        "--needs-approval, would settle it"
    ),
    "log_ends_early": (
        "{act} on an approval that only its trace shows, after the log of decisions ends; a later "
        "export of that log would settle it"
    ),
    "only_traced": (
        "{act} on an approval that only its trace shows, when the standing approval in the log no "
        "longer held; this call's own decision in the log, or --needs-approval, would settle it"
    ),
    "other_tool": (
        "{act}, but the approval names {approved}; one name for the tool in all files would "
        "settle it"
    ),
    "too_close": "{act} {beside}, but {blur}",
    "near_expiry": (
        "{act} so close to the expiry of {approval} that the clocks cannot tell which came first; "
        "a smaller --skew-ms, or finer times, would settle it"
    ),
    "request_expired": (
        "{act} after its request had expired, which may have been only the time to answer; "
        "an expiry on the approval itself would settle it"
    ),
    "other_arguments": (
        "{act} with other arguments than {approval} names, unless the two sides differ only in a "
        "model's defaults or in how they spell a value; the same kind of value on both sides would "
        "settle it"
    ),
    "edited_approval": (
        "{act}, and two exports show {approval} with different terms, of which only one allows "
        "it; logging a change as a new approval, with its own time, would settle it"
    ),
    "cleared": (
        "{act} on an approval that a later export of its row no longer shows; the time at which it "
        "was taken back, in a column such as revoked_at, would settle it"
    ),
    "narrower_answer": (
        "{act} on a standing approval, although a later or more exact answer does not allow it; "
        "a `revoked` for the standing approval, where it no longer holds, would settle it"
    ),
    "tied": (
        "{act} after {decided} and after an approval, and those two are too close in time to tell "
        "which came last; finer times, or one log for both, would settle it"
    ),
    "below_a_no": (
        "{act} {beside}, and only this call was approved since; a new approval of the call above "
        "would settle it"
    ),
    "around": (
        "{act} {beside}, and that no may cover it as part of another call's work; a no that "
        "names that call, and a `parent` on this one, would settle it"
    ),
    "nested": (
        "a tool that seems to have run within {tool} took effect {beside}; the `parent` of that "
        "call in the logs would settle it"
    ),
    "below": (
        "a call below {tool} took effect {beside}, where the approval of {tool} does not cover it; "
        "a decision on that call, or its effect under the id of {tool}, would settle it"
    ),
    "clocks_contradicted": (
        "by the clocks, {act} {beside}, but the recording has the two in the other order; "
        "synchronised clocks on the recorders' hosts would settle it"
    ),
    "in_flight": "{tool} may still have been running when {stopped}; {effects}",
    "dated_outside": (
        "{tool} may still have been running when {stopped}, and only an outside log dates its "
        "effect. A database often dates a row at the start of its transaction; a "
        "recorder's `committed` would settle it"
    ),
    "nothing_seen": (
        "nothing shows whether {tool} ran {since}; a trace of what the agent did next, or {effects}"
    ),
    "tools_not_traced": (
        "nothing shows whether {tool} ran {since}, because the traces have spans of the model and "
        "none of tools; tracing the tools, or {effects}"
    ),
    "retried": (
        "{tool} ran again on one approval, and nothing shows that only one attempt had an effect; "
        "call.had_no_effect(), or {effects}"
    ),
    "two_approvals": (
        "{act} again, and an earlier approval may or may not be the same one; a log (--decisions) "
        "with one approval before each execution would settle it"
    ),
    "several_effects": (
        "one execution of {tool} had {count} side effects on one approval; the number that it "
        "should have (--expected-effects {tool}=N) would settle it"
    ),
    "repeated": (
        "the effects have two rows of {tool} that are identical or have one id, which may be one "
        "effect or two; one row for each effect, with its own id (--field id=COLUMN), would settle "
        "it"
    ),
    "empty": _NO_RUN,
    "hidden": _NO_RUN,
    "confirmation": _NO_RUN,
    "refusal": _NO_RUN,
    "reused_id": (
        "a request with this number ran {tool}{when}, but every connection counts its requests "
        "from the start; the session in the log and on the span, or {effects}"
    ),
    "unknown_source": _NO_RUN,
    "request": (
        "the span of {tool} covers a whole request, so it cannot show whether the tool waited for "
        "the answer and obeyed it; {effects}"
    ),
    "reentered": (
        "{tool} asks for approval itself, and was entered again{when}, perhaps only to decline; "
        "{effects}"
    ),
    "shared": (
        "a span or a row of {tool} fits this call and may belong to another; a call id and a "
        "session in every file would settle it"
    ),
    "blocked": (
        "{tool} has a span with an ordinary result{when}, which a callback that blocks it leaves "
        "too; a callback that answers with an error would settle it"
    ),
    "respelt": (
        "{act}{when}, under an id that is almost, or a part of, this one; one id in each row, "
        "spelt alike in all files, would settle it"
    ),
    "partial": "{act}{when}, but that may have been about only a part of its work; {effects}",
    "unplaced": (
        "{act}{when}, and nothing says whether that covers this call; the same {member} on every "
        "row would settle it"
    ),
    "erased": (
        "{tool} acted again after this call was forgotten, and an approval or an effect may have "
        "been erased with it; the archive of that time would settle it"
    ),
    "covers_no_call": (
        "{decided}, but no call has that {member}, and other rows name none or spell it "
        "differently; the same {member} on every row would settle it"
    ),
    "foreign_id": (
        "{decided}, but nothing else has this id, and the ids of approved calls begin otherwise; "
        "the id of the call that was meant, or the approval of this one, would settle it"
    ),
    "shared_decision": (
        "several sessions or tenants have a call with this id, and a decision names none; the "
        "session of each decision (--field session=COLUMN) would settle it"
    ),
    "unknown_word_decision": (
        "the decision on {tool} has a word that ace does not know; a log of the decisions "
        "(--decisions) would settle it"
    ),
    "still_open": (
        "the call is newer than what is known of the {awaits}; a later export, with its time "
        "(--decisions-until, --effects-until), would settle it"
    ),
    # Errors
    "too_large": (
        "the call has over {most:,} facts; if its id is used again and again, give each use a "
        "session"
    ),
    "malformed_case": "the case is not a call with its facts",
    "no_census": "the run does not say what it left out",
    "no_decisions": "the log of decisions is empty; check the export, or leave out --decisions",
    "nothing_governed": (
        "no decision covers any call; give the decisions with --decisions, or name a tool with "
        "--needs-approval"
    ),
    "nothing_joins": (
        "no call of the decisions is in the {input}: they have {decided_id}, and the {input} have "
        "{other_id}; {join_remedy}"
    ),
    # What a run does not assess
    "not_governed": "{calls} that no decision governs.",
    "unknown_spans": (
        "What the spans of {source} prove. ace does not know that source, so a span counts as an "
        "execution only where it cannot be a pause or a refusal."
    ),
    "documented_source": "Whether {source} writes its events as documented.",
    "not_compared": "The arguments of {calls}, which were not compared with the approved ones.",
    "effects_trusted": "Whether the record of effects is complete. That is taken on trust.",
    "dates_trusted": (
        "Whether the effects of {calls} came before their revocation. No span shows when those "
        "calls ended, so ace trusts the log's dates."
    ),
    "past_effects": "What {calls} that nobody refused did after the record of effects ends.",
    "no_effects": (
        "Executions that left no span and no fact, and how many effects each had, since there is "
        "no record of effects (--effects)."
    ),
}


def sentence(reason: Reason) -> str:
    return _SENTENCES.get(reason.code, reason.code).format_map(_phrases(reason.values))


def decided(decision: JsonObject) -> str:
    """As in `reviewer-1 revoked the session s1`."""
    names = [f"the {it} {decision[it]}" for it in ("tool", "session", "tenant") if it in decision]
    event, standing = decision.get("event"), decision.get("standing")
    if "call_id" in decision and standing:
        whose = "the tool" if event == "approved" else "the standing approval"
        what = f"{whose}, on call {decision['call_id']},"
    elif "call_id" in decision:
        what = f"the call {decision['call_id']} above it"
    else:
        what = " in ".join(names) or "it"
    always = " for later calls too" if standing and event == "approved" else ""
    told = f"{decision['who']} {event} {what}" if "who" in decision else f"{what} was {event}"
    return (told + always).removesuffix(",")


def _phrases(values: JsonObject) -> dict[str, object]:
    tool, decision = values.get("tool", "the tool"), values.get("decision", {})
    delay = values.get("delay_us", 0)
    beside = f"{duration(delay * 1000)} {'before' if delay < 0 else 'after'} {decided(decision)}"
    unanswered = decision.get("event") in (None, "requested")
    approval = f"the approval by {decision['who']}" if "who" in decision else "its approval"
    unnamed = "session, tenant and tool" if "call_id" in decision else "tool"
    return defaultdict(
        str,
        values,
        tool=tool,
        act=f"{tool} {'took effect' if values.get('act') == 'committed' else 'started'}",
        decided=decided(decision),
        beside=beside,
        when=f" {beside}" if decision else "",
        since="while its request was unanswered" if unanswered else f"after {decided(decision)}",
        trace=f", in trace {values['trace_id']}" if "trace_id" in values else "",
        late=duration(values.get("late_us", 0) * 1000),
        approval=approval,
        stopped=f"{approval} expired" if decision.get("event") == "approved" else decided(decision),
        member=next((it for it in ("session", "tenant") if it in decision), unnamed),
        near=f", though {values['near']} has one" if "near" in values else "",
        count=values.get("effects", ""),
        in_all=f" ({values['effects']:,} times in all)" if values.get("effects", 0) > 2 else "",
        calls=plural(values.get("calls", 0), "call"),
        effects=_effects(values),
        blur=_blur(values),
        join_remedy=JOIN_REMEDIES["nameless" in values],
        decision_remedy=(
            "one spelling of the id and the session in all files would settle it"
            if "near" in values
            else "its decision, or the tool's name in its row, would settle it"
            if "tool" not in values
            else "its decision, --needs-approval TOOL or --approval-optional TOOL would settle it"
        ),
    )


def _effects(values: JsonObject) -> str:
    if "effects_until" not in values:
        return "a record of its effects (--effects) would settle it"
    until = int(values["effects_until"])
    reach = f"reach only to {utc(until)}" if until else "have no row to show how far they reach"
    return (
        "a later export of the effects, or the time of this export (--effects-until), would "
        f"settle it. The effects {reach}"
    )


def _blur(values: JsonObject) -> str:
    tick, skew = values.get("tick_ms", 0), values.get("skew_us", 0)
    if tick * 1000 > skew or (tick and abs(values.get("delay_us", 0)) > skew):
        return (
            f"the log's times are rounded to {duration(tick * 10**6)}; times with fractions of a "
            "second would settle it"
        )
    return (
        f"two clocks may differ by {skew / 1000:g} ms; a smaller --skew-ms, if "
        "yours agree better, or one recorder for both would settle it"
    )
