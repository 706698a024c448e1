"""The evaluator of a mutant gate: each cited run is replayed, and held against the manifest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from ace.replay.evaluator import Evaluator, Files, Judged
from ace.replay.revocation.mutating import rules
from ace.replay.revocation.mutating.outcome import outcome_of, summary_of
from ace.replay.revocation.mutating.rules import Fate, Trace
from ace.schemas.canonical import JsonObject
from ace.schemas.events import Case, Event
from ace.schemas.model import validated
from ace.schemas.revocation.mutants import (
    CONTROL,
    NOT_SELECTED,
    ROLE,
    GateSettings,
    Manifest,
    Mutant,
)
from ace.schemas.story import Story


@dataclass(frozen=True)
class Tried:
    id: str
    not_run: str | None = None
    run: str | None = None
    trace: Trace | None = None
    problems: list[str] = field(default_factory=list)


class MutantGate(Evaluator[Tried]):
    is_gate = True
    guarantees = ("Every planted fault is caught",)
    outcome = staticmethod(outcome_of)
    summary = staticmethod(summary_of)

    @cached_property
    def settings(self) -> GateSettings:
        return validated(GateSettings, self.run.settings, "the gate's settings", "upgrade ace")

    @cached_property
    def manifest(self) -> Manifest:
        content = self.settings.manifest.content
        return validated(Manifest, content, "the gate's manifest", "upgrade ace")

    @cached_property
    def mutants(self) -> dict[str, Mutant]:
        return {mutant.id: mutant for mutant in self.manifest.mutants}

    def member(self, digest: str) -> Judged[Any]:
        return self.members(digest, self.settings.evaluator)

    def judge(self, case: Case) -> Tried:
        if ROLE not in case.citations:
            return Tried(case.id, case.not_run)
        member = self.member(case.citations[ROLE])
        opened, mutant = member.evaluator.run, self.mutants.get(case.id)
        planted = opened.settings.get("patch_sha256"), opened.lock
        own = planted == (mutant and mutant.patch_sha256, self.run.lock)
        problems = [] if own else ["wrong_run: the cited run is of another pin or patch"]
        return Tried(case.id, None, member.digest, Trace.of(member), problems)

    def report(self, results: Sequence[Tried], asides: Sequence[Event]) -> JsonObject:
        tried = {result.id: result for result in results}
        control = tried.get(CONTROL, Tried(CONTROL))
        problems = control.problems or (
            list(rules.control_problems(control.trace, self.manifest.control))
            if control.trace
            else ["no_run: the control was not run"]
        )
        sound = None if problems else control.trace
        rows = [_row(one, tried.get(one.id, Tried(one.id)), sound) for one in self.manifest.mutants]
        return {
            "version": self.version,
            "sut": str(self.run.sut),
            "judged_by": self.settings.evaluator,
            "manifest_sha256": self.settings.manifest.sha256,
            "bound_to": self.manifest.bound_to.dump() if self.manifest.bound_to else {},
            "baseline": self.settings.baseline,
            "injections": [injection.dump() for injection in self.settings.injections],
            "control": {
                "run": control.run,
                "exit": control.trace and control.trace.exit,
                "known_violations": self.manifest.control.violations,
                "problems": problems,
            },
            "counts": {
                fate: sum(row["outcome"] == fate for row in rows) for fate in get_args(Fate)
            },
            "mutants": rows,
        }

    def story(self, case: Case) -> Story:
        """Of the witness case in the mutant's own run."""
        mutant = self.mutants.get(case.id)
        setting = [mutant.defect if mutant else "The runtime with no patch."]
        patch = str(case.scenario.get("patch") or "").splitlines()
        setting += [line for line in patch if line.startswith(("+", "-"))]
        if ROLE not in case.citations:
            return Story(setting, [])
        member = self.member(case.citations[ROLE])
        setting.append(f"Its run is {member.digest[:12]}.")
        for each in member.cases():
            if mutant and mutant.witness and each.id == mutant.witness.case_id:
                told = member.evaluator.story(each)
                return replace(told, setting=[*setting, f"In the case {each.id}:", *told.setting])
        return Story(setting, [])

    def bundle(self, judged: Judged[Tried], files: Files) -> None:
        for result in judged.results:
            if result.run:
                self.member(result.run).write_bundle(files.folder(f"mutants/{result.id}"))


def _row(mutant: Mutant, tried: Tried, control: Trace | None) -> JsonObject:
    """`control` is None if it failed."""
    fate: Fate = "technical_failure"
    problems, reason = tried.problems, mutant.masked or mutant.not_run
    if mutant.not_run or tried.not_run == NOT_SELECTED:
        fate, reason = "not_run", mutant.not_run or "it was not selected"
    elif control is None:
        problems = ["no_control: the control failed, so nothing can be put down to the patch"]
    elif tried.trace is None:
        problems = [f"no_run: {tried.not_run or 'the gate does not hold it'}"]
    elif not problems:
        fate, problems = rules.fate_of(mutant, tried.trace, control)
    witness, trace = mutant.witness, tried.trace
    shown = trace.shown(witness.case_id) if trace and witness else None
    return {
        "id": mutant.id,
        "defect": mutant.defect,
        "target_file": mutant.target_file,
        "patch_sha256": mutant.patch_sha256,
        "run": tried.run,
        "outcome": fate,
        "problems": problems,
        "reason": reason,
        "coverage_gap": mutant.coverage_gap,
        "witness": witness and witness.tidy().dump(),
        "observed": shown and shown.dump(),
        "evidence_parts": rules.evidence_parts(shown) if shown and fate == "detected" else [],
        "changed_cases": trace.differing(control) if trace and control else [],
    }
