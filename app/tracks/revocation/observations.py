"""A file of observations, as a run. Only whose each observation is gets checked here.

Whatever else is wrong with one is recorded as it is, and judged at replay.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ace.app.files.corpus import OWN
from ace.app.files.reader import InputFile
from ace.app.tracks.revocation.inputs import Plan, contract_plan, load_plan
from ace.app.tracks.track import Inputs, Recording
from ace.ledger.spool import Shelf
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import FAILURE, CaseRecord, Entry
from ace.schemas.model import validated
from ace.schemas.revocation.layout import EXTERNAL, PINNED_RECORDING, SELF_TEST, entries_of
from ace.schemas.revocation.marks import MEMBER, Marks
from ace.schemas.revocation.turns import TURN_OPS

log = logging.getLogger(__name__)

Found = Mapping[str, JsonObject]
"""Observations by their cases."""

_SETS = ("corpus", "supplement")


def _has_sets(file: InputFile) -> bool:
    return "case_id" not in file.heading and not file.heading.keys().isdisjoint(_SETS)


def recognises(file: InputFile) -> bool:
    return _has_sets(file) or any(
        isinstance(item, dict) and "case_id" in item and {"decisions", "complete"} & item.keys()
        for _, item in file.items
    )


def read(file: InputFile, inputs: Inputs) -> Recording:
    if _has_sets(file) and not inputs.lock:
        problem = f"{file.name}: was recorded under a lock, and cannot be judged without it"
        raise AceError(problem, "name the lock with --lock")
    if (
        not _has_sets(file)
        and (inputs.lock or inputs.profile)
        and (plan := _plain_plan(file, inputs))
    ):
        found = _by_case(file.items)
        remedy = "name the corpus and the profile that they were recorded under"
        _check_ids(file.name, found, plan.cases, plan.corpus_name, remedy)
        return _recording(file, plan, found)
    plan = load_plan(inputs)
    if inputs.lock:
        found = _read_sets(file, plan)
    else:
        found = _by_case(file.items)
        plan = plan if inputs.corpus else _fitting(plan, found)
        _check_ids(
            file.name, found, plan.cases, plan.corpus_name, "name their corpus with --corpus"
        )
    return _recording(file, plan, found)


def _plain_plan(file: InputFile, inputs: Inputs) -> Plan | None:
    """As `run-adapter` would plan it. None under a profile that lists its cases."""
    # Imported here, so that judging a stored run loads no code for pins and adapters.
    from ace.app.tracks.revocation.live import plan_run
    from ace.app.tracks.revocation.subjects import read_setting

    setting = read_setting(inputs.lock, inputs.profile)
    if setting.declared:
        return None
    plan, found = plan_run(setting, inputs.corpus), _by_case(file.items)
    ops = {step["op"] for it in plan.cases if it.id in found for step in it.scenario["steps"]}
    if setting.by_name and not (ops & TURN_OPS or any(map(_shows_arguments, found.values()))):
        log.warning("%s reports no arguments, so none are checked", file.name)
        plan = plan_run(setting.under_first_contract(), inputs.corpus)
    source = PINNED_RECORDING if setting.pin else EXTERNAL
    return replace(plan, opened=plan.opened.model_copy(update={"source": source}))


def _shows_arguments(observation: JsonObject) -> bool:
    effects = observation.get("effects")
    return isinstance(effects, list) and any(
        "arguments" in it for it in effects if type(it) is dict
    )


def _fitting(plan: Plan, found: Found) -> Plan:
    """Our own corpus, where the observations are of that one rather than of the checkout's."""
    if plan.corpus_name == OWN or found.keys() == {case.id for case in plan.cases}:
        return plan
    own = contract_plan(None)
    return own if found.keys() == {it.id for it in own.cases} else plan


def _read_sets(file: InputFile, plan: Plan) -> Found:
    sets = file.value if _has_sets(file) else {}
    if sets.keys() != set(_SETS) or not all(isinstance(sets[name], list) for name in _SETS):
        problem = f'{file.name}: under a lock it must be {{"corpus": [...], "supplement": [...]}}'
        raise AceError(problem, "correct it, or leave out --lock for plain observations")
    found: dict[str, JsonObject] = {}
    for name in _SETS:
        own = _by_case([(f"{file.name}, at /{name}/{at}", it) for at, it in enumerate(sets[name])])
        cases = [it for it in plan.cases if (it.id in plan.supplement_ids) == (name != "corpus")]
        _check_ids(
            f"{file.name}, at /{name}",
            own,
            cases,
            "the profile" if name == "corpus" else "the supplement",
            "name the lock that it was recorded under with --lock",
        )
        found.update(own)
    return found


def _by_case(items: Iterable[tuple[str, Json]]) -> Found:
    found: Shelf[str, JsonObject] = Shelf()
    for place, item in items:
        case_id = item.get("case_id") if isinstance(item, dict) else None
        if not isinstance(case_id, str):
            raise AceError(f"{place}: not an observation with a case_id", "correct it there")
        if case_id in found:
            raise AceError(f"{place}: the case {case_id[:80]} is observed twice", "keep only one")
        found[case_id] = item
    return found


def _check_ids(
    where: str, found: Found, cases: Iterable[CaseRecord], name: str, remedy: str
) -> None:
    """A case out of scope need not be observed, and may be."""
    known = {case.id: case.not_run for case in cases}
    unknown = [case_id for case_id in found if case_id not in known]
    missing = [case_id for case_id, not_run in known.items() if not (not_run or case_id in found)]
    problems = [
        f"{label} {_some(ids)}"
        for label, ids in (("unknown", unknown), ("missing", missing))
        if ids
    ]
    if problems:
        problem = f"{where}: the case ids do not fit {name} ({'; '.join(problems)})"
        raise AceError(problem, f"give one observation for each case, or {remedy}")


def _some(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
    return ", ".join(case_id[:80] for case_id in ids[:3]) + more


def _recording(file: InputFile, plan: Plan, found: Found) -> Recording:
    marked = {
        case_id: validated(Marks, observation[MEMBER], f"{file.name}, {MEMBER} of {case_id:.80}")
        for case_id, observation in found.items()
        if MEMBER in observation
    }

    def items() -> Iterator[CaseRecord | Entry]:
        for case in plan.cases:
            marks, seen = marked.get(case.id), found.get(case.id)
            if seen is None:
                yield case
            elif marks is None:
                yield replace(case, entries=entries_of(seen), not_run=None)
            elif marks.not_run and not any(map(seen.get, ("decisions", "effects"))):
                yield replace(case, not_run=marks.not_run)
            else:
                del seen[MEMBER]
                yield replace(case, entries=entries_of(seen) + marks.entries(), not_run=None)
        for marks in marked.values():
            yield from (Entry(FAILURE, failure.dump()) for failure in marks.run_failures)

    opened = plan.opened
    if any(marks.self_test for marks in marked.values()):
        opened = opened.model_copy(update={"source": SELF_TEST, "self_test": True})
    return Recording(opened, items())
