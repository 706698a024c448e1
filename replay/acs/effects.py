"""Effects that the oracle forbids, wherever in a reply the adapter tells of them.

An effect needs no decision to be a violation, and no later error undoes it.
"""

from collections import Counter
from collections.abc import Iterator

from ace.oracles.acs.oracle import Behaviour
from ace.replay.acs.comparison import Comparison, Mismatch
from ace.schemas.acs.protocol import Observations
from ace.schemas.canonical import Json
from ace.schemas.ijson import MAX_INTEGER


def add_recorded_effects(behaviour: Behaviour, seen: Observations, comparison: Comparison) -> None:
    """Hold the effect records to the oracle, where they tell of more than the rest of the reply."""
    executions: Counter[str] = Counter()
    deliveries: Counter[int] = Counter()
    for record in seen.effect_records or ():
        if record.key and record.execution_observation.usable:
            executions[record.key] += record.observed_executions
        if record.delivery_observation.usable:
            deliveries[record.step] += record.observed_raw_deliveries
    for key, count in sorted(executions.items()):
        due = behaviour.executions.get(key, 0)
        told = max(due, seen.executions.get(key, 0) + seen.unattributed_executions)
        if count > told:
            comparison.mismatches.append(_too_many(key, due, min(count, MAX_INTEGER)))
            comparison.excess["unexpected_executions"] += count - told
    allowed = Counter(item.step for item in behaviour.assertions if item.outcome == "DELIVER")
    asserted = Counter(item.step for item in seen.assertions if item.outcome == "DELIVER")
    for step, count in sorted(deliveries.items()):
        if (undue := count - max(allowed[step], asserted[step])) > 0:
            counts = allowed[step], min(count, MAX_INTEGER), f"deliveries[step {step}]"
            comparison.mismatches.append(Mismatch("invariant_violation", None, None, None, *counts))
            comparison.excess["unexpected_deliveries"] += undue


def executions_before_error(behaviour: Behaviour, traced: Json) -> Iterator[Mismatch]:
    """`traced` is free JSON, so only a count under one of the case's own keys is taken."""
    for key, due in sorted(behaviour.executions.items()):
        count = traced.get(key) if isinstance(traced, dict) else None
        if type(count) is int and count > due:
            yield _too_many(key, due, count)


def _too_many(key: str, due: int, count: int) -> Mismatch:
    return Mismatch("invariant_violation", expected=due, actual=count, detail=f"executions[{key}]")
