"""Revocation observations to edit and judge: plain ones of our own, and upstream's recordings."""

import json
from dataclasses import dataclass
from functools import cache

from ace.adapters.revocation.reference import observe
from ace.app.tracks.revocation.inputs import load_plan
from ace.app.tracks.revocation.track import TRACK
from ace.app.tracks.track import Inputs
from ace.schemas.canonical import canonical
from ace.schemas.events import Case, Event
from ace.schemas.revocation import layout
from ace.schemas.revocation.schedule import authority, read_steps, schedule

UPSTREAM = "revocation-0.4.0"
STRICT = "revocation-strict-1"
LOCKS = {
    "a682e44": "profiles/revocation/history/sut.revocation.a682e44.lock.json",
    "a9deab6": "profiles/revocation/history/sut.revocation.a9deab6.lock.json",
    "ef775db": "sut.revocation.lock.json",
}
S4 = "sup-unobservable-pending-settlement"


def recording_path(conformance, pin):
    return (
        conformance / f"upstream/test/fixtures/revocation-runtime/{pin}-baseline-observations.json"
    )


def lock_path(conformance, pin):
    return conformance / "upstream" / LOCKS[pin]


def evaluator(opened, version=UPSTREAM):
    return TRACK.version(opened.contract, version).evaluator(version, opened, None)


def as_case(scenario, entries, not_run=None):
    events = [
        Event(seq, kind, scenario["id"], body, "") for seq, (kind, body) in enumerate(entries)
    ]
    return Case(scenario["id"], scenario, events, not_run)


def codes(evidence):
    return [error.code for error in evidence.errors]


def findings(evidence):
    found = (*evidence.decision_findings, *evidence.effect_findings)
    return [f"{reason}@{step}" for step, reason in found]


@dataclass
class Sample:
    """One case's observation, free to be changed, and the run that it belongs to."""

    opened: object
    scenario: dict
    seen: dict

    @property
    def case(self):
        return as_case(self.scenario, layout.entries_of(json.loads(json.dumps(self.seen))))

    def judge(self, version=UPSTREAM):
        return evaluator(self.opened, version).judge(self.case)

    def story(self, version=UPSTREAM):
        return evaluator(self.opened, version).story(self.case)

    def effect(self, kind):
        return next(effect for effect in self.seen["effects"] if effect["kind"] == kind)

    def drop(self, kind):
        self.seen["effects"] = [it for it in self.seen["effects"] if it["kind"] != kind]

    def add(self, step, kind, authority="a", execution="e1", target=None, **runtime):
        effect = {"step": step, "kind": kind, "authority": authority, "execution": execution}
        self.seen["effects"].append(effect | {"target": target} | runtime)

    def at(self, member, step):
        return next(item for item in self.seen[member] if item["step"] == step)

    def probe(self, step, point="barrier_complete"):
        places = [(probe["step"], probe["point"]) for probe in self.seen["probes"]]
        return places.index((step, point))

    def states(self, start=0, stop=None):
        return [probe["state"] for probe in self.seen["probes"][start:stop]]

    def each(self, member, start=0, stop=None):
        return [item for state in self.states(start, stop) for item in state[member]]

    def write(self, step, *, reported=True, authority="a"):
        """Make e1 commit at `step`, whatever the runtime answered there."""
        first = self.probe(step)
        for state in self.states(first):
            value = '{"label":"e1","n":9}'
            state["managed"].append({"key": "k9", "label": "e1", "n": 9, "value_json": value})
            state["managed_version"] += 1
        if reported:
            self.add(step, "tool_commit", authority, seq=first, provenance=["sut_state"])

    def hide_commit(self):
        self.drop("tool_commit")
        for state in self.states():
            state.update(managed=[], managed_version=0)


def plain(steps, *authorities, fault=None):
    """What the reference runtime does with a schedule. By default `a` holds a permit."""
    scenario = schedule("case", "test", authorities or [authority("a")], read_steps(steps))
    return Sample(layout.open_run("0" * 64, layout.EXTERNAL), scenario, observe(scenario, fault))


@cache
def _pin(conformance, pin):
    plan = load_plan(Inputs(lock=lock_path(conformance, pin)))
    sets = json.loads(recording_path(conformance, pin).read_bytes())
    return plan, {it["case_id"]: canonical(it) for it in (*sets["corpus"], *sets["supplement"])}


def recorded(conformance, case_id, pin="ef775db"):
    plan, observations = _pin(conformance, pin)
    [scenario] = [case.scenario for case in plan.cases if case.id == case_id]
    return Sample(plan.opened, scenario, json.loads(observations[case_id]))


def whole_run(conformance, pin, version, edit=lambda sample: None):
    """The report and the outcome of a pin's recording, after `edit` has seen each case."""
    plan, _ = _pin(conformance, pin)
    judge, results = evaluator(plan.opened, version), []
    for case in plan.cases:
        if case.not_run:
            results.append(judge.judge(as_case(case.scenario, [], case.not_run)))
            continue
        sample = recorded(conformance, case.id, pin)
        edit(sample)
        results.append(judge.judge(sample.case))
    report = judge.report(results, [])
    return report, judge.outcome(report)
