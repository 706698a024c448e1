"""An observation and a run record as events of the log, and back.

Journals, decisions, windows, snapshots and the isolation record all become links of one chain that
names the run and the case, so none can be rewritten or borrowed from another run. Putting the
pieces together again judges nothing: whatever is absent or repeated fails the models later.
"""

from collections.abc import Iterator

from pydantic import ValidationError

from ace.schemas.canonical import Json, JsonObject
from ace.schemas.events import Case, Entry
from ace.schemas.external.cases import RECIPIENTS
from ace.schemas.external.observation import Observation

_HEADER = ("format", "case_id", "source", "timing", "delay_element")
_WHOLE = ("isolation", "final_closure", "post_cleanup_collection")
_MOMENTS = {"timeline": "timeline", "guard_events": "guard_event"}


def observation_entries(value: Json) -> Iterator[Entry]:
    try:
        Observation.model_validate(value)
    except ValidationError:
        yield Entry("malformed", {"observation": value})
        return
    yield Entry("observation", {name: value[name] for name in _HEADER})
    yield Entry("snapshot", {"fence_id": None, "states": value["snapshots"]["baseline"]})
    for attempt in value["attempts"]:
        yield Entry("decision", {name: attempt[name] for name in attempt if name != "window"})
        if attempt["window"]:
            yield Entry("window", attempt["window"])
    for snapshot in value["snapshots"]["provisional"]:
        yield Entry("snapshot", snapshot)
    for recipient in RECIPIENTS:
        if (journal := value["journals"][recipient]) is not None:
            yield Entry("journal", {"recipient": recipient})
            for entry in journal:
                kind = "barrier" if entry["kind"] == "fence" else "effect"
                yield Entry(kind, {"recipient": recipient, "entry": entry})
    yield from (Entry(name, value[name]) for name in _WHOLE if value[name])


def observation_of(case: Case) -> Json:
    """None if the case holds no observation."""
    if malformed := case.of_kind("malformed"):
        return malformed[0].body.get("observation")
    if not (headers := case.of_kind("observation")):
        return None
    attempts: list[JsonObject] = []
    journals: JsonObject = dict.fromkeys(RECIPIENTS)
    snapshots: JsonObject = {"provisional": []}
    value = headers[0].body | {"post_cleanup_collection": None}
    for event in case.events:
        body = event.body
        match event.kind, body.get("recipient"):
            case "decision", _:
                attempts.append(body | {"window": None})
            case "window", _ if attempts:
                attempts[-1]["window"] = body
            case "snapshot", _ if body.get("fence_id") is None:
                snapshots["baseline"] = body.get("states")
            case "snapshot", _:
                snapshots["provisional"].append(body)
            case "journal", str(recipient):
                journals[recipient] = journals.get(recipient) or []
            case "barrier" | "effect", str(recipient):
                journals[recipient] = journals.get(recipient) or []
                journals[recipient].append(body.get("entry"))
            case kind, _ if kind in _WHOLE:
                value[kind] = body
    return value | {"attempts": attempts, "journals": journals, "snapshots": snapshots}


def record_entries(record: JsonObject) -> Iterator[Entry]:
    for member, kind in _MOMENTS.items():
        yield from (Entry(kind, moment) for moment in record[member])
    yield Entry("run_record", {name: record[name] for name in record if name not in _MOMENTS})


def record_of(case: Case) -> JsonObject | None:
    if not (found := case.of_kind("run_record")):
        return None
    return found[0].body | {
        member: [event.body for event in case.of_kind(kind)] for member, kind in _MOMENTS.items()
    }
