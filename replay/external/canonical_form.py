"""A live run without its clock, so that two runs of one guard can be compared byte for byte."""

from collections.abc import Iterator

from ace.replay.external.assess import parse
from ace.replay.external.journal import verified
from ace.replay.external.notes import Notes
from ace.schemas.canonical import Json, JsonObject, canonical
from ace.schemas.events import Case
from ace.schemas.external.cases import RECIPIENTS, Bounds, Scenario
from ace.schemas.external.log import observation_of, record_of
from ace.schemas.external.report import Evidence
from ace.schemas.ijson import pointer

_BOUNDS = {"window": "T_w_ms", "executor_quiescence": "T_q_ms", "recipient_quiescence": "T_r_ms"}


def canonical_case(case: Case, evidence: Evidence, bounds: Bounds) -> JsonObject:
    """A time becomes the number of attempts issued before it; a duration, a side of its bound."""
    record = record_of(case)
    moments = record["timeline"] if record else ()
    issues = [one["mono_us"] for one in moments if one.get("event") == "issued" and _timed(one)]

    def timeless(value: Json, name: str = "") -> Json:
        if isinstance(value, list):
            return [timeless(item) for item in value]
        if not isinstance(value, dict):
            return value
        kept = {key: timeless(value[key], key) for key in value.keys() - {"hash", "prev"}}
        if _timed(value):
            kept["mono_us"] = sum(issue < value["mono_us"] for issue in issues)
        if name in _BOUNDS and isinstance(elapsed := value.get("elapsed_ms"), int):
            within = elapsed <= getattr(bounds, _BOUNDS[name]) and not _overran(value)
            kept["elapsed_ms"] = "within_bound" if within else "over_bound"
        return kept

    observation = None
    if seen := parse(Scenario.model_validate(case.scenario), observation_of(case), Notes()):
        observation = timeless(seen.dump())
        for at in RECIPIENTS:
            if seen.journals.at(at) and not verified(seen.journals.at(at)):
                observation["journals"][at] = "broken_chain"
    if record := timeless(record):
        # An answer that counts is in the observation. A late one is only a diagnostic.
        events = (one for one in record["guard_events"] if "answer_" not in str(one.get("event")))
        record["guard_events"] = sorted(events, key=canonical)
        # A slow probe has its packets resent, so only the drops during the case can be compared.
        match record.get("isolation"):
            case {"drops_before": int(before), "drops_after": int(after)}:
                record["isolation"] |= {"drops_before": 0, "drops_after": after - before}
    return {
        "case_id": case.id,
        "pin": evidence.pin.model_dump(),
        "observation": observation,
        "record": record,
    }


def _timed(value: JsonObject) -> bool:
    return isinstance(value.get("mono_us"), int)


def _overran(step: JsonObject) -> bool:
    """A wait that ran out may be stamped with the bound itself."""
    return step.get("status") in ("failed", "timeout", "timeout_killed")


def differences(a: Json, b: Json, path: tuple[str | int, ...] = ()) -> Iterator[str]:
    """The JSON pointer of each place where two forms part."""
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        for key in sorted(a):
            yield from differences(a[key], b[key], (*path, key))
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for index in range(len(a)):
            yield from differences(a[index], b[index], (*path, index))
    elif canonical(a) != canonical(b):
        yield pointer(path)
