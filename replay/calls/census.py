"""A check as a whole: what was read, what was joined, and what was left over."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import ValidationError

from ace.replay.calls.guarantees import PROVOKED_BY
from ace.schemas.calls.checks import CENSUS, Census
from ace.schemas.calls.report import Overview, Reason, Result
from ace.schemas.canonical import JsonObject
from ace.schemas.events import Event, RunOpened
from ace.schemas.outcome import Outcome, Tally
from ace.schemas.text import plural, utc

_READ = {
    "decisions": "{} of decisions",
    "effects": "{} of effects",
    "recording": "{}",
    "traces": "{}",
}
_UNITS = {"decisions": "row", "effects": "row", "recording": "recorded fact", "traces": "span"}
_JOINED = {
    "decisions": "decisions",
    "effects": "effects",
    "recording": "recorded facts",
    "traces": "spans",
}
_LEFT = {
    "no_call": ("span", "of no tool call, such as one from {}"),
    "ignored": ("row", "with no event, or one that --value ignores, such as {}"),
    "not_governed": ("call", "of tools that have no decisions, such as {}"),
    "optional": ("call", "that needed no approval, such as {}"),
    "not_run": ("call", "with no decision and no execution, such as {}"),
    "covers_nothing": ("decision", "covering no call, such as that on {}"),
}
_MOST_SHOWN = 5
_LIMITS = ("not_compared", "dates_trusted", "past_effects")
"""Members of a result's details. Each is also the code of what the run then does not assess."""


def overview(run: RunOpened, results: Sequence[Result], asides: Sequence[Event]) -> Overview:
    try:
        [census] = [Census.model_validate(it.body) for it in asides if it.kind == CENSUS]
    except (ValidationError, ValueError):
        return Overview(errors=[Reason(code="no_census")])
    errors = [
        *census.errors,
        *([] if results or census.partial else [Reason(code="nothing_governed")]),
    ]
    ungoverned = sum(it.count for it in census.left if it.reason in ("not_governed", "optional"))
    details = census.model_dump(
        mode="json",
        include={"read", "joined", "left", "effects_until", "acknowledgements", "partial"},
    )
    details["open"] = [result.id for result in results if result.is_open]
    details |= {"not_governed": ungoverned, "skew_ms": run.settings.get("skew_ms")}
    limits = list(_limits(census, results, ungoverned))
    return Overview(
        "the recorded tool calls", limits, errors, census.partial or bool(details["open"]), details
    )


def _limits(census: Census, results: Sequence[Result], ungoverned: int) -> Iterator[Reason]:
    if ungoverned:
        yield Reason(code="not_governed", values={"calls": ungoverned})
    for source in census.unknown_sources:
        yield Reason(code="unknown_spans", values={"source": source})
    for source in census.documented_sources:
        yield Reason(code="documented_source", values={"source": source})
    counts = Counter(
        code for it in results if not it.is_open for code, applies in it.details.items() if applies
    )
    for code in _LIMITS:
        if counts[code]:
            yield Reason(code=code, values={"calls": counts[code]})
    yield Reason(code="no_effects" if census.effects_until is None else "effects_trusted")


def complete(outcome: Outcome, report: JsonObject) -> Outcome:
    details, cases = report["details"], len(outcome.cases)
    if not details:
        return outcome
    codes = Counter(code for case in outcome.cases for code in {it.code for it in case.findings})
    ungoverned = details["not_governed"]
    tallies = [Tally("Calls that no decision governs", ungoverned, cases + ungoverned)]
    tallies += [Tally(f"Calls with {code}", codes[code], cases) for code in sorted(codes)]
    limits = zip(report["not_assessed"], outcome.not_assessed, strict=True)
    trusted = [f"Not assessed: {text}" for it, text in limits if it["code"] in _LIMITS]
    failing = {it.id for it in outcome.cases if not (it.accepted or it.acknowledged)}
    known = [
        f"The call {it['case']} was acknowledged by {it['who']}: {it['reason']}"
        + " (that does not cover what has been found since)" * (it["case"] in failing)
        for it in details["acknowledgements"]
    ]
    more = [f"... and {len(known) - _MOST_SHOWN:,} more."] if known[_MOST_SHOWN:] else []
    basis = [*_basis(details, cases + len(details["open"])), *trusted, *known[:_MOST_SHOWN], *more]
    if outcome.exit_code == 0 and (not cases or any(it.acknowledged for it in outcome.cases)):
        outcome = replace(outcome, exit_meaning="there is nothing new to act on.")
    if details["partial"]:
        outcome = replace(outcome, extent="increment")
    if details["partial"] and not cases:
        outcome = replace(outcome, headline="There is no new call to judge.")
    if not details["partial"]:
        vouched = ["effects"] * (details["effects_until"] is not None)
        outcome = replace(
            outcome,
            evidence=sorted({*details["read"], *vouched}),
            late_effects=dict(_last_findings(report["cases"], "committed")),
            failed_at=dict(_last_findings(report["cases"])),
            forbidden={
                row["id"]: it["values"]["effects"]
                for row in report["cases"]
                for it in row.get("findings", ())
                if it["code"] == "approval_used_twice"
            },
            effects_until=details["effects_until"],
            calls_with_effects=details["joined"].get("effects", 0),
            calls_with_decisions=details["joined"].get("decisions", 0),
            decision_rows=details["read"].get("decisions", 0),
            provoked_by=PROVOKED_BY,
        )
    extra = {"open": details["open"]}
    return replace(outcome, tallies=tallies, basis=basis, acknowledgements=known, extra=extra)


def _last_findings(rows: Sequence[JsonObject], act: str = "") -> Iterator[tuple[str, str]]:
    for row in (it for it in rows if "findings" in it):
        codes = {it["code"] for it in row["findings"] if act in ("", it["values"].get("act"))}
        marks = (it.split() for it in row["details"]["marks"])
        if times := [time for code, *rest in marks if code in codes for time in rest[:1]]:
            yield row["id"], max(times, key=int)


def _basis(details: JsonObject, cases: int) -> Iterator[str]:
    read, joined = details["read"], details["joined"]
    parts = {it: _READ[it].format(plural(read[it], _UNITS[it])) for it in _READ if it in read}
    if until := int(details["effects_until"] or 0):
        parts["effects"] = f"{parts.get('effects', 'effects')} that reach to {utc(until)}"
    yield f"Read: {', '.join(parts.values())}."
    having = [f"{joined.get(it, 0):,} with {_JOINED[it]}" for it in _JOINED if it in read]
    yield f"Joined into {plural(cases, 'call')}: {', '.join(having)}."
    if read.keys() <= {"decisions", "effects"} and "effects" in read:
        yield "No traces were read, so a call that started and had no effect may not show."
    left = []
    for it in details["left"]:
        noun, why = _LEFT[it["reason"]]
        left.append(f"{plural(it['count'], noun)} {why.format(it['example'])}")
    if waiting := details["open"]:
        yield (
            f"Open: {plural(len(waiting), 'call')} newer than the last import of decisions or "
            f"effects, such as {waiting[0]}. A later check judges what is open."
        )
    yield f"Left over: {'; '.join(left)}." if left else "Every row was used."
