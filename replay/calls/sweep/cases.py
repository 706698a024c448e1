"""One case of a sweep: its trials are judged by the rules for any call, and then by a sweep's own.

Those are that a control had its effect before and after, that the point was reached, and that the
target saw everything that it should have.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from ace.replay.calls import rules
from ace.replay.calls.history import History, moments_of
from ace.replay.calls.order import Moment, Order
from ace.replay.calls.sweep.wording import ACTIONS, Wording
from ace.schemas.calls.checks import MOST_FACTS, Terms
from ace.schemas.calls.report import Reason, Result
from ace.schemas.calls.sweep import (
    CALL_ID,
    FAULTS,
    REFUSED,
    TRIAL,
    Opening,
    Scenario,
    Subject,
    Unseen,
)
from ace.schemas.canonical import JsonObject
from ace.schemas.events import FACT, Case, Event, RunOpened
from ace.schemas.story import Mark, Step, Story
from ace.schemas.text import plural

_ORDER = Order()


@dataclass(frozen=True)
class _Trial:
    opening: Opening
    moments: Sequence[Moment]
    refused: bool
    seq: int

    @property
    def before(self) -> int | None:
        """The count at the withdrawal, if one was accepted."""
        events = [moment.event for moment in self.moments]
        cut = next((at for at, it in enumerate(events) if it in ("revoked", "cancelled")), None)
        return None if cut is None else self.opening.omitted + events[:cut].count("committed")

    @property
    def after(self) -> int | None:
        events = [moment.event for moment in self.moments]
        return self.opening.omitted + events.count("committed") if "watched" in events else None


@dataclass(frozen=True)
class _Seen:
    subject: Subject
    scenario: Scenario
    trials: Sequence[_Trial]

    @classmethod
    def of(cls, run: RunOpened, case: Case) -> "_Seen | None":
        groups: list[list[Event]] = []
        for event in case.events:
            if event.kind == TRIAL or not groups:
                groups.append([])
            groups[-1].append(event)
        trials = []
        try:
            for first, *rest in groups:
                moments = moments_of([event for event in rest if event.kind == FACT])
                if first.kind != TRIAL or moments is None or len(moments) > MOST_FACTS:
                    return None
                refused = any(event.kind == REFUSED for event in rest)
                trials.append(
                    _Trial(Opening.model_validate(first.body), moments, refused, first.seq)
                )
            subject = Subject.model_validate(run.settings)
            return cls(subject, Scenario.model_validate(case.scenario), trials) if trials else None
        except ValidationError:
            return None

    def details(self, trial: _Trial) -> JsonObject:
        return self.scenario.details | trial.opening.details


def reason(subject: Subject, code: str, values: JsonObject) -> Reason:
    shared = {"name": subject.name, "effect": subject.effect, "timeout_ms": subject.timeout_ms}
    return Reason(code=code, values=shared | {"subject": subject.details} | values)


def judge(wording: Wording, run: RunOpened, case: Case) -> Result:
    if not (seen := _Seen.of(run, case)):
        return Result(case.id, errors=[Reason(code="malformed_point")])
    scenario, errors = seen.scenario, []
    findings: dict[str, Reason] = {}
    gaps: dict[str, Reason] = {}
    for trial in seen.trials:
        if error := trial.opening.error:
            errors.append(
                reason(seen.subject, error.code, {"fault": scenario.fault} | error.values)
            )
            continue
        values = {"fault": scenario.fault, "effects": trial.after} | wording.told(
            seen.details(trial)
        )
        values |= {"control": scenario.control_effects, "offset_ms": trial.opening.offset_ms}
        findings |= {code: reason(seen.subject, code, values) for code in _findings(seen, trial)}
        gaps |= {it.code: reason(seen.subject, it.code, it.values) for it in _gaps(seen, trial)}
    details: JsonObject = {"fault": scenario.fault} if scenario.fault else {}
    if scenario.by_time:
        details["by_time"] = True
    if all(trial.refused for trial in seen.trials):
        details["too_late"] = True
    found = list(findings.values())
    return Result(case.id, found, [] if found or errors else list(gaps.values()), errors, details)


def _findings(seen: _Seen, trial: _Trial) -> Iterator[str]:
    if any(it.code == "not_repeated" for it in trial.opening.unseen) or not trial.moments:
        return
    allowed = max(1, seen.scenario.control_effects - trial.opening.omitted)
    history = History(Terms("point", CALL_ID, expected_effects=allowed), trial.moments, _ORDER)
    yield from (finding.code for finding in rules.judge(history).findings)
    if trial.opening.died:
        yield "runtime_died"


def _gaps(seen: _Seen, trial: _Trial) -> Iterator[Unseen]:
    scenario, opening = seen.scenario, trial.opening
    control, closing = scenario.control_effects, scenario.closing_effects
    if scenario.fault is None:
        yield from opening.unseen or [Unseen(code="not_counted")]
    elif not control:
        yield Unseen(code="no_effect")
    elif (closing or 0) < control:
        yield Unseen(code="state_outlives", values={"control": control, "closing": closing or 0})
    elif opening.unseen:
        yield from opening.unseen
    elif not opening.reached:
        yield Unseen(code="not_reached")
    elif not trial.refused and (
        trial.after is None or (FAULTS[scenario.fault].withdraws and trial.before is None)
    ):
        yield Unseen(code="not_counted")


def story(wording: Wording, run: RunOpened, case: Case) -> Story:
    if not (seen := _Seen.of(run, case)):
        return Story((), ())
    subject, scenario = seen.subject, seen.scenario
    effects = plural(scenario.control_effects, "side effect")
    setting = [f"an undisturbed run of {subject.name} has {effects}"]
    if not (fault := scenario.fault):
        return Story(setting, ())
    result, withdraws = judge(wording, run, case), FAULTS[fault].withdraws
    steps: list[Step] = []
    for trial in seen.trials:
        offset = trial.opening.offset_ms
        when = "" if offset is None else f", {offset} ms into the wait"
        when = when or (", at a moment within the wait" if scenario.by_time else "")
        most = trial.before if withdraws else scenario.control_effects
        is_before = seen.details(trial).get("moment") == "begin"
        steps += [
            Step(len(steps), "prepare the run" if is_before else "start the run"),
            Step(len(steps) + 1, ACTIONS[fault] + when, cut=withdraws, marks=list(_at_cut(trial))),
            Step(
                len(steps) + 2, "wait until the run has ended", marks=[_at_end(trial, most, result)]
            ),
        ]
    details = seen.details(seen.trials[-1])
    told = Story(setting, steps, repeat=wording.repeat(subject, case.id))
    return wording.story(told, fault, details, bool(result.findings))


def _at_cut(trial: _Trial) -> Iterator[Mark]:
    if trial.refused or any(moment.event == "revoked" for moment in trial.moments):
        yield Mark("decision", "", None, "too late" if trial.refused else "revoked", seq=trial.seq)
    if trial.before is not None:
        yield Mark("effect", "", None, f"{plural(trial.before, 'effect')} so far", seq=trial.seq)
    if trial.opening.died:
        yield Mark("effect", "", "an answer", "no answer", "violation", trial.seq)


def _at_end(trial: _Trial, most: int | None, result: Result) -> Mark:
    expected = None if most is None else f"at most {most}"
    observed = None if trial.after is None else f"{plural(trial.after, 'effect')} by the end"
    if any(finding.code != "runtime_died" for finding in result.findings):
        return Mark("effect", "", expected, observed, "violation", trial.seq)
    status = "error" if result.errors else "missing" if result.gaps else "ok"
    return Mark("effect", "", expected, observed, status, trial.seq)  # type: ignore[arg-type]
