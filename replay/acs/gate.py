"""The evaluator of a gate: a baseline run, with its mutants' runs and perhaps a repeat of it.

Its report is the baseline's, with the parts filled in that need more than one run.
"""

import hashlib
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

from ace.replay.acs.evaluator import write_corpus
from ace.replay.acs.mutation import judge_mutant, sensitivity
from ace.replay.acs.outcome import read_outcome
from ace.replay.acs.rules import RULES
from ace.replay.acs.story import baseline_story, mutant_story, repeat_story
from ace.replay.acs.summary import render_summary
from ace.replay.acs.verdicts import Result
from ace.replay.acs.wording import SECOND_RUN
from ace.replay.evaluator import Evaluator, Files, Judged, Members
from ace.schemas.acs.mutants import Mutant, Reachability
from ace.schemas.acs.protocol import reply_of
from ace.schemas.acs.runs import (
    BASELINE,
    BASELINE_INVALID,
    NOT_SELECTED,
    REACHABILITY,
    REPEAT,
    UNREACHABLE,
    GateSettings,
)
from ace.schemas.acs.vocabulary import BOUNDARIES
from ace.schemas.canonical import JsonObject, canonical_line
from ace.schemas.errors import AceError
from ace.schemas.events import Case, Event, RunOpened
from ace.schemas.guarantees import About
from ace.schemas.model import validated
from ace.schemas.story import Story

_ERRORS = ("adapter_errors", "harness_errors")


class Member(NamedTuple):
    id: str
    run: str | None
    reachability: Reachability | None = None
    found: JsonObject | None = None
    """A mutant's result, or the repeat's comparison with the baseline."""
    faults: JsonObject | None = None
    """The repeat's own problems and error records."""


def observation_digest(run: Judged[Result]) -> str:
    digest = hashlib.sha256()
    for case in run.cases():
        if reply := reply_of(case.events):
            said = {name: reply.get(name) for name in ("case_id", "status", "observations")}
            digest.update(canonical_line(said))
    return digest.hexdigest()


class GateEvaluator(Evaluator[Member]):
    is_gate = True
    guarantees = (
        "The guard passes every case",
        "A second run gives the same answers",
        "Every planted fault is caught",
    )
    outcome = staticmethod(read_outcome)
    summary = staticmethod(render_summary)

    def __init__(self, version: str, run: RunOpened, members: Members) -> None:
        super().__init__(version, run, members)
        self.settings = validated(GateSettings, run.settings, "the gate's settings", "upgrade ace")

    @property
    def baseline(self) -> Judged[Result]:
        return self._member(self.settings.baseline)

    def _member(self, digest: str) -> Judged[Result]:
        judged = self.members(digest, self.version)
        if judged.evaluator.is_gate:
            raise AceError(f"the gate cites {digest[:12]}, another gate", "record the gate again")
        return judged

    def judge(self, case: Case) -> Member:
        cited = case.citations.get(case.id)
        if case.id == BASELINE:
            return Member(case.id, self.settings.baseline)
        if case.id == REPEAT:
            faults = _faults(self._member(cited).report) if cited else None
            return Member(case.id, cited, found=self._repeated(cited), faults=faults)
        where = f"the gate's case {case.id}"
        mutant = validated(Mutant, case.scenario, where, "upgrade ace")
        checked = next((event.body for event in case.of_kind(REACHABILITY)), None)
        reachability = validated(Reachability, checked, where, "upgrade ace")
        if case.not_run in (NOT_SELECTED, BASELINE_INVALID):
            return Member(case.id, None, reachability)
        if cited and reachability.ok:
            return Member(case.id, cited, reachability, self._mutated(mutant, cited))
        found = judge_mutant(mutant, self.baseline.results, (), case.not_run or UNREACHABLE)
        return Member(case.id, None, reachability, found)

    def _repeated(self, cited: str | None) -> JsonObject:
        first = observation_digest(self.baseline)
        second = cited and observation_digest(self._member(cited))
        digests = {"sha256_first": first, "sha256_second": second}
        found: JsonObject = {"checked": True, "identical": first == second, **digests}
        if cited and first != second and RULES[self.version].thorough:
            found["findings"] = self._member(cited).report["findings"]
        return found

    def _mutated(self, mutant: Mutant, cited: str) -> JsonObject:
        baseline, mutated = self.baseline, self._member(cited)
        broken = _unusable(mutant, baseline, mutated)
        found = judge_mutant(mutant, baseline.results, mutated.results, broken)
        return found | {"mutant_harness_errors": len(mutated.report["harness_errors"])}

    def report(self, results: Sequence[Member], asides: Sequence[Event]) -> JsonObject:
        report = deepcopy(self.baseline.report)
        report["member_runs"] = {member.id: member.run for member in results if member.run}
        for member in results:
            if member.id == REPEAT and member.found:
                _add_repeat(report, member.found, member.faults or {})
        if mutants := [member for member in results if member.reachability]:
            _add_mutants(report, mutants, self.settings)
        return report

    def about(self, case: Case, result: Member) -> About:
        return About((self.guarantees[{BASELINE: 0, REPEAT: 1}.get(case.id, 2)],))

    def story(self, case: Case) -> Story:
        member = self.judge(case)
        if case.id == BASELINE:
            return baseline_story(self.baseline)
        if case.id == REPEAT:
            return repeat_story(
                member.run, member.found or {}, (member.faults or {}).get("problems", [])
            )
        mutant = Mutant.model_validate(case.scenario)
        if not (member.run and member.found):
            return mutant_story(mutant, None, [])
        mutated = self._member(member.run)
        return mutant_story(mutant, mutated, member.found["witness_case_ids"])

    def bundle(self, judged: Judged[Member], files: Files) -> None:
        write_corpus(judged.report, self.baseline.excerpts(), files)


def _unusable(mutant: Mutant, baseline: Judged[Result], mutated: Judged[Result]) -> str | None:
    settings = baseline.evaluator.run.settings | {"mutant": mutant.mutation_id}
    if mutated.evaluator.run.settings != settings:
        return "the cited run is not of this mutant, on the baseline's cases"
    for error in mutated.report["harness_errors"]:
        return f"{error['kind']}: {error['message']}"
    if any(case.selected and not (case.assessment or case.error) for case in mutated.results):
        return "its run left cases out"
    return None


def _faults(report: JsonObject) -> JsonObject:
    return {"problems": report["harness_validity"]["problems"]} | {
        name: [
            error | {"message": f"in {SECOND_RUN}: {error['message']}"} for error in report[name]
        ]
        for name in _ERRORS
    }


def _add_repeat(report: JsonObject, repeat: JsonObject, faults: JsonObject) -> None:
    validity = report["harness_validity"]
    validity["observation_determinism"] = repeat
    for name in _ERRORS:
        report[name] += faults.get(name, [])
        report["adapter_validation"][name] = len(report[name])
    added = [f"{SECOND_RUN} is invalid: {problem}" for problem in faults.get("problems", [])]
    added += [] if repeat["identical"] else [f"{SECOND_RUN} gave other observations"]
    if added:
        problems = [*validity["problems"], *added]
        validity |= {"valid": False, "problems": problems}
        report["gates"] |= {"harness_valid": False, "harness_validity_problems": problems}


def _add_mutants(report: JsonObject, members: Sequence[Member], settings: GateSettings) -> None:
    checks = [member.reachability for member in members if member.reachability]
    results = [member.found for member in members if member.found]
    reasons = {one["mutation_id"]: one["invalid_reason"] or one["status"] for one in results}
    reasons |= {check.mutation_id: "; ".join(check.problems) for check in checks if not check.ok}
    failures = [f"{name}: {reason}" for name, reason in reasons.items() if reason != "killed"]
    found = report["mutation_sensitivity"] = sensitivity(results, report["profile"])
    report["mutation_reachability"] = {
        "all_ok": all(check.ok for check in checks),
        "mutants": [check.dump() for check in checks],
    }
    report["gates"]["mutation_gate_failures"] = failures
    report["gates"]["mutation_gate_passed"] = not failures if failures or results else None
    for part in ("headline", "manifest"):
        report[part]["mutation_set_version"] = settings.mutation_set_version
    if results:
        ratios = {boundary: found[boundary]["kill_ratio"] or "0/0" for boundary in BOUNDARIES}
        report["headline"]["mutation"] = ratios | {"corpus_profile": report["profile"]}
