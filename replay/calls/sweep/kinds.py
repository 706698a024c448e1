"""The kind of case that each target's sweep records, and what is said of a sweep as a whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs
from pydantic import ValidationError

from ace.replay.calls.kind import Kind
from ace.replay.calls.sweep import cases, mcp, python, system
from ace.replay.calls.sweep.wording import GUARANTEES, SURVIVES, Wording
from ace.schemas.calls.report import Overview, Reason, Result
from ace.schemas.calls.sweep import CONTROL, MCP, SWEEP, WINDOW_MS, FaultName, Subject, Summary
from ace.schemas.calls.system import SYSTEM
from ace.schemas.canonical import JsonObject
from ace.schemas.events import Case, Event, RunOpened
from ace.schemas.guarantees import About
from ace.schemas.outcome import Outcome, Tally
from ace.schemas.text import duration, plural

WORDINGS: dict[str, Wording] = {
    SWEEP: python.WORDING,
    MCP: mcp.WORDING,
    SYSTEM: system.WORDING,
}
"""By a run's `source`."""

_WITH_TWICE: tuple[FaultName, ...] = ("cut", "crash")
"""A second run says nothing of these, so they are listed beside it even if not tried."""


def _tested_by(faults: Sequence[FaultName]) -> tuple[str, ...]:
    names = [name for fault, name in GUARANTEES.items() if fault in faults]
    return (*names, *[SURVIVES] * ("cancel" in faults))


def _tried(run: RunOpened) -> list[FaultName]:
    faults = run.settings.get("faults")
    return [fault for fault in GUARANTEES if isinstance(faults, list) and fault in faults]


def _guarantees(wording: Wording, run: RunOpened) -> tuple[str, ...]:
    tried = _tried(run)
    return _tested_by([*wording.faults, *tried, *_WITH_TWICE * ("twice" in tried)])


def _judge(wording: Wording, run: RunOpened, case: Case) -> Result:
    result = cases.judge(wording, run, case)
    fault = result.details.get("fault")
    tests = _tested_by([fault] if fault else _tried(run) or wording.faults)
    return structs.replace(result, tests=tests, family=fault or "")


def _about(result: Result) -> About:
    breaks = (SURVIVES if it.code == "runtime_died" else result.tests[0] for it in result.findings)
    return About(result.tests, result.family, tuple(breaks))


def _overview(
    wording: Wording, run: RunOpened, results: Sequence[Result], asides: Sequence[Event]
) -> Overview:
    try:
        subject = Subject.model_validate(run.settings)
        [summary] = [Summary.model_validate(it.body) for it in asides if it.kind == CONTROL]
    except (ValidationError, ValueError):
        return Overview(errors=[Reason(code="malformed_run")])
    limits = [cases.reason(subject, code, {}) for code in wording.limits]
    limits += [cases.reason(subject, limit.code, limit.values) for limit in summary.limits]
    details = {"effects": summary.effects, "horizon_ms": summary.horizon_ms, "only": subject.only}
    if spacing := next((it for it in summary.limits if it.code == "spacing"), None):
        details["spacing_ms"] = spacing.values.get("spacing_ms")
    return Overview(subject.name, limits, details=details)


def _complete(outcome: Outcome, report: JsonObject) -> Outcome:
    rows = [row.get("details", {}) for row in report["cases"]]
    revoked = [row for row in rows if row.get("fault") == "revoke"]
    late = sum("too_late" in row for row in revoked)
    tallies = [Tally('revocations were refused as "too late"', late, len(revoked))]
    # A kind of point that is missing may have been switched off, and so does not count as gone.
    whole = not (report["details"].get("only") or report["errors"])
    assessed = all(case.assessed for case in outcome.cases)
    kinds = sorted({case.id.partition(":")[0] + ":" for case in outcome.cases})
    failures = {
        row["id"]: it["values"] for row in report["cases"] for it in row.get("findings", ())
    }
    return replace(
        outcome,
        tallies=tallies if revoked else [],
        basis=list(_basis(report["details"], sum("by_time" in row for row in rows))),
        swept=True,
        usual_effects=report["details"].get("effects"),
        statements=_statements(failures, "place"),
        checks=_statements(failures, "check"),
        waits={name: it["own_wait"] for name, it in failures.items() if "own_wait" in it},
        forbidden={name: it["forbidden"] for name, it in failures.items() if "forbidden" in it},
        effect_lines=next(
            (it["effect_lines"] for it in failures.values() if "effect_lines" in it), []
        ),
        forbidden_lines={name: it.get("forbidden_lines", []) for name, it in failures.items()},
        forbidden_at={name: it.get("forbidden_at", []) for name, it in failures.items()},
        has_like_points=any(it["code"] == "like_points" for it in report["not_assessed"]),
        redrawn=tuple(kinds) if whole and assessed else (),
        extent="selection" if report["details"].get("only") else "whole",
    )


def _statements(failures: dict[str, JsonObject], member: str) -> dict[str, str]:
    places = ((name, values.get(member)) for name, values in failures.items())
    return {name: f"{it['file']}: {it['source']}" for name, it in places if it and it.get("source")}


def _basis(details: JsonObject, timed: int) -> Iterator[str]:
    if "effects" in details:
        yield f"An undisturbed run has {plural(details['effects'], 'side effect')}."
    if timed:
        yield (
            f"At {plural(timed, 'point')} ace could not step a wait, and went by time. A wait that"
            f" passed was tried at least every {details.get('spacing_ms', WINDOW_MS)} ms, and to"
            " within 5 ms of the effect."
        )
    if details.get("horizon_ms") == 0:
        yield "ace watched an undisturbed run for 2 s more, and saw no effect after its work ended."
    elif horizon := details.get("horizon_ms"):
        yield (
            "ace cannot know when all work has ended. It watched an undisturbed run for 2 s more,"
            f" and each trial for {duration(horizon * 10**6)} at least, or until all its effects"
            " had come."
        )


def _kind(wording: Wording) -> Kind:
    return Kind(
        noun="point",
        guarantees=partial(_guarantees, wording),
        judge=partial(_judge, wording),
        about=_about,
        story=partial(cases.story, wording),
        overview=partial(_overview, wording),
        sentence=wording.sentence,
        complete=_complete,
    )


SWEEPS = {source: _kind(wording) for source, wording in WORDINGS.items()}
