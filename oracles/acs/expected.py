"""A case's `expected` member: writing it for a design, and checking a stored one."""

from ace.oracles.acs.oracle import Behaviour, Expectation, Undefined, derive
from ace.schemas.acs.cases import Assertion, CorpusCase, Design, RuntimeScenario, WireCase
from ace.schemas.acs.families import FAMILIES
from ace.schemas.acs.vocabulary import PERMISSIVE
from ace.schemas.canonical import JsonObject


def expected_of(design: Design) -> JsonObject:
    """Raises `Undefined` where the oracle does not bear out what the variant is meant to show."""
    case, intent = WireCase.model_validate(design.case), design.intent
    behaviour = derive(case.scenario)
    steps = len(case.scenario.steps) if isinstance(case.scenario, RuntimeScenario) else 1
    meant = (steps + intent.step, intent.attempt, intent.outcome)
    primary = next(
        (a for a in behaviour.assertions if (a.step, a.attempt, a.outcome) == meant), None
    )
    if primary is None:
        raise Undefined(f"{case.variant} is meant to give {intent.outcome}, and does not")
    on_target = set(primary.reasons) & set(FAMILIES[case.family].targets)
    if design.adversarial and (primary.outcome in PERMISSIVE or not on_target):
        raise Undefined(f"{case.variant} is not refused for a reason that its family measures")
    invariants: JsonObject = {"executions": behaviour.executions}
    if behaviour.permit_reuses_accepted is not None:
        invariants["permit_reuses_accepted"] = behaviour.permit_reuses_accepted
    for name, target in (("request", intent.cross_request), ("session", intent.cross_session)):
        if target and behaviour.executions.get(target) != 0:
            raise Undefined(f"{case.variant} has a cross target that may run")
        if target:
            invariants[f"cross_{name}_targets"] = [target]
    unordered = {"unordered_steps": behaviour.unordered_steps} if behaviour.unordered_steps else {}
    rest = {
        "adversarial": design.adversarial,
        "assertions": [_written(assertion) for assertion in behaviour.assertions],
        "invariants": invariants,
    }
    return _written(primary) | rest | unordered


def confirmed(case: CorpusCase) -> Behaviour:
    """The case's behaviour, derived afresh. Raises `Undefined` if the case stores another."""
    behaviour, stored = derive(case.scenario), case.expected
    agreements = {
        "assertions": list(map(_read, stored.assertions)) == behaviour.assertions,
        "primary assertion": _read(stored) in behaviour.assertions,
        "execution counts": stored.invariants.executions == behaviour.executions,
        "unordered steps": (stored.unordered_steps or []) == behaviour.unordered_steps,
    }
    for part, agrees in agreements.items():
        if not agrees:
            raise Undefined(f"the oracle disagrees with its stored {part}")
    return behaviour


def _written(expectation: Expectation) -> JsonObject:
    step, attempt, stage, outcome, reasons = expectation
    written = {
        "step": step,
        "stage": stage,
        "outcome": outcome,
        "acceptable_reason_classes": reasons,
    }
    return written if attempt is None else written | {"attempt": attempt}


def _read(stored: Assertion) -> tuple[object, ...]:
    reasons = stored.acceptable_reason_classes
    return stored.step, stored.attempt, stored.stage, stored.outcome, reasons
