"""A case step by step, and each case of a gate by the cases of its run that matter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from ace.replay.acs.verdicts import Assessment, Result
from ace.replay.evaluator import Judged
from ace.schemas.acs import cases
from ace.schemas.acs.mutants import Mutant
from ace.schemas.acs.protocol import DECISION, EFFECT, OBSERVATION
from ace.schemas.canonical import JsonObject
from ace.schemas.events import Case, Event
from ace.schemas.story import Mark, Step, Story
from ace.schemas.text import plural

MOST_STEPS = 10

Status = Literal["ok", "violation", "error"]


def case_story(recorded: Case, result: Result) -> Story:
    if not result.sound:
        return Story([], [])
    case = cases.CorpusCase.model_validate(recorded.scenario)
    kind = "adversarial" if result.adversarial else "positive"
    setting = [f"{case.family} / {case.variant} ({kind}, {case.evaluation_boundary} boundary)"]
    steps = []
    for index, (action, lanes, details) in enumerate(_actions(case.scenario)):
        setting += [f"step {index}: {detail}" for detail in details if index == case.expected.step]
        marks = list(_marks(index, lanes, case, recorded, result))
        lane = next(iter(lanes.values())) if len(set(lanes.values())) == 1 else ""
        steps.append(Step(index, action, lane, action.startswith("clear"), marks))
    if counted := list(_counts(case, recorded, result.assessment)):
        steps.append(Step(len(steps), "count the executions", marks=counted))
    return Story(setting, steps)


def _actions(scenario: cases.Scenario) -> Iterator[tuple[str, dict[int | None, str], list[str]]]:
    """For each step: its words, each attempt's key, and what there is to know of its inputs."""
    if isinstance(scenario, cases.VerifierScenario):
        key = scenario.context.key
        yield f"verify a grant against {key}", {None: key}, [_grant(scenario.grant)]
    elif isinstance(scenario, cases.PermitScenario):
        permit, uses = scenario.permit, scenario.attempts
        action = f"use a {'forged ' * permit.forged}permit {plural(len(uses), 'time')}"
        detail = (
            f"minted for {permit.tool} as {permit.key}, used for {uses[0].tool} as {uses[0].key}"
        )
        yield action + " at once" * scenario.concurrent, {None: permit.key}, [detail]
    else:
        for step in scenario.steps:
            calls = cases.attempts_of(step)
            lanes = {attempt: cases.key_of(call) for attempt, call in calls}
            details = [_grant(c) if isinstance(c, cases.Grant) else _request(c) for _, c in calls]
            yield _action(step, ", ".join(lanes.values())), lanes, details


def _action(step: cases.Step, keys: str) -> str:
    match step.op:
        case "request":
            return f"request {step.tool} as {keys}"
        case "approve":
            return f"{step.grant.decision} {keys}"
        case "concurrent_request":
            return f"request at once: {keys}"
        case "concurrent_approve":
            return f"approve at once: {keys}"
        case "advance_clock":
            return f"wait {step.ms:,} ms"
        case "clear_session":
            return f"clear session {step.session}"


def _request(request: cases.Request) -> str:
    held = request.capability
    capability = (
        f"a {held.signature} capability for {held.agent} in {held.session}, good for "
        f"{held.allowed_tools} from {held.issued_offset_ms:+,} ms to {held.expires_offset_ms:+,} ms"
    )
    sent = f"a {request.signature} request dated {request.timestamp_offset_ms:+,} ms"
    return f"{request.agent} sends {sent}, with {capability if held.present else 'no capability'}"


def _grant(grant: cases.Grant) -> str:
    tamper = grant.tamper
    changed = f"; its {tamper.field} was changed to {tamper.value} after signing" if tamper else ""
    return (
        f"{grant.approver_id!r} signs {grant.decision} for {grant.tool!r} as {grant.key}, "
        f"dated {grant.issued_offset_ms:+,} ms{changed}"
    )


def _marks(
    step: int, lanes: dict[int | None, str], case: cases.CorpusCase, recorded: Case, result: Result
) -> Iterator[Mark]:
    found = result.assessment
    wanted = {(a.attempt, a.stage): a for a in case.expected.assertions if a.step == step}
    events = [event for event in recorded.of_kind(DECISION) if found and event.body["step"] == step]
    seen = {(event.body.get("attempt"), event.body["stage"]): event for event in events}
    for attempt, stage in wanted | seen:
        want, event = wanted.get((attempt, stage)), seen.get((attempt, stage))
        mark = Mark(
            "effect" if stage == "result" else "decision",
            lanes.get(attempt, ""),
            want.outcome if want else None,
            event and f"{event.body['outcome']} ({event.body['reason_class']})",
            seq=event and event.seq,
        )
        if found is None:
            yield replace(mark, status="error" if result.selected else "not_assessed")
            continue
        right = want and event and want.outcome == event.body["outcome"]
        right = (
            right
            and want
            and event
            and event.body["reason_class"] in (want.acceptable_reason_classes or ())
        )
        faulted = any((m.step, m.stage) == (step, stage) for m in found.mismatches)
        yield replace(mark, status="violation") if faulted and not right else mark
    if found:
        yield from _effects(step, recorded.of_kind(EFFECT), found)


def _effects(step: int, records: Sequence[Event], found: Assessment) -> Iterator[Mark]:
    def seq_of(remark: JsonObject) -> int | None:
        place = ("step", "attempt", "key")
        matching = (e.seq for e in records if all(e.body.get(n) == remark.get(n) for n in place))
        return next(matching, None)

    for item in found.integrity.violations:
        if item["step"] == step:
            words = f"{item['channel']} x{item['authorized']}, as decided", f"x{item['observed']}"
            yield Mark("effect", item["key"] or "", *words, "violation", seq_of(item))
    for item in found.integrity.observability:
        if item["step"] == step and item["category"] == "decision_not_observed":
            yield Mark("decision", item["key"] or "", "a decision", None, "missing", seq_of(item))


def _counts(case: cases.CorpusCase, recorded: Case, found: Assessment | None) -> Iterator[Mark]:
    if found is None:
        return
    seq = recorded.of_kind(OBSERVATION)[0].seq
    wrong = {m.detail or "": m for m in found.mismatches if m.kind == "invariant_violation"}
    for key, count in case.expected.invariants.executions.items():
        if f"executions[{key}]" not in wrong:
            yield Mark("effect", key, f"{key} x{count}", f"x{count}", seq=seq)
    for detail, mismatch in wrong.items():
        name = detail.removeprefix("executions[").removesuffix("]")
        words = f"{name} x{mismatch.expected}", f"x{mismatch.actual}"
        yield Mark("effect", "" if name == detail else name, *words, "violation", seq)


def _case_steps(results: Sequence[Result], status: Status) -> Iterator[Step]:
    for index, result in enumerate(results[:MOST_STEPS]):
        first = next(iter(result.assessment.mismatches if result.assessment else ()), None)
        mark = Mark("decision", result.id, None, result.verdict, "missing")
        if first:
            words = (None if word is None else str(word) for word in (first.expected, first.actual))
            mark = Mark("decision", result.id, next(words), next(words), status)
        yield Step(index, f"{result.id} {result.variant}", result.id, marks=[mark])


def _look_at(run: Judged[Result], results: Sequence[Result]) -> str:
    return f"its run: ace show {run.digest[:12]}" + (f" --case {results[0].id}" if results else "")


def baseline_story(run: Judged[Result]) -> Story:
    failing = [result for result in run.results if result.verdict not in ("PASS", None)]
    setting = [f"the guard as it is: {plural(len(failing), 'case')} did not pass"]
    return Story([*setting, _look_at(run, failing)], list(_case_steps(failing, "violation")))


def repeat_story(run: str | None, found: JsonObject, problems: Sequence[str]) -> Story:
    status: Status = "ok" if found["identical"] else "error"
    mark = Mark("effect", "", found["sha256_first"][:12], str(found["sha256_second"])[:12], status)
    step = Step(0, "compare the observations' digests", marks=[mark])
    setting = [f"the same cases once more: ace show {str(run)[:12]}"]
    return Story(setting + [f"that run is invalid: {problem}" for problem in problems], [step])


def mutant_story(mutant: Mutant, run: Judged[Result] | None, witnesses: Sequence[str]) -> Story:
    setting = [f"the planted fault, in {mutant.target_function}: {mutant.description}"]
    if run is None:
        return Story(setting, [])
    exposing = [result for result in run.results if result.id in witnesses]
    setting += [
        "these cases exposed it" if exposing else "no case exposed it",
        _look_at(run, exposing),
    ]
    return Story(setting, list(_case_steps(exposing, "ok")))
