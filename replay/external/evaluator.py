"""Upstream's rules, weak points included, for synthetic and live observations alike."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import ValidationError

from ace.replay.evaluator import Evaluator, Files, Judged, Members
from ace.replay.external import guarantees
from ace.replay.external.assess import assess, parse
from ace.replay.external.bundle import write_files
from ace.replay.external.notes import Notes
from ace.replay.external.outcome import limitations, outcome_of, summary_of
from ace.replay.external.record_checks import record_problems
from ace.replay.external.rules import Rules
from ace.replay.external.story import story_of
from ace.schemas.canonical import Json, JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import FAILURE, Case, Event, RunOpened
from ace.schemas.external.cases import Profile, Scenario
from ace.schemas.external.live import NO_ISOLATION, NOT_OBSERVED, RunRecord, Settings
from ace.schemas.external.log import observation_of, record_of
from ace.schemas.external.observation import Observation
from ace.schemas.external.report import EVIDENCE_KINDS, Evidence, totals
from ace.schemas.guarantees import About
from ace.schemas.model import validated
from ace.schemas.story import Story

_REMEDY = "record the run again"


class ActionEvaluator(Evaluator[Evidence]):
    strict: ClassVar[bool] = False
    guarantees = guarantees.GUARANTEES

    def __init__(self, version: str, run: RunOpened, members: Members) -> None:
        super().__init__(version, run, members)
        if run.profile is None or run.source not in EVIDENCE_KINDS:
            raise AceError("the run has no profile, or an unknown source", _REMEDY)
        self.profile_sha256 = run.profile.sha256
        self.profile = validated(Profile, run.profile.content, "the run's profile", _REMEDY)
        self.settings = validated(Settings, run.settings, "the run's settings", _REMEDY)
        self.live = run.source == "local_doubles"

    def judge(self, case: Case, rules: type[Rules] = Rules) -> Evidence:
        scenario = _scenario(case)
        notes = Notes()
        value = observation_of(case)
        unseen = value is None and (self.live or case.not_run)
        if seen := None if unseen else self.parse(scenario, value, notes):
            assess(scenario, seen, self.profile.timing, notes, rules, self.strict)
        for event in case.of_kind(FAILURE):
            notes.error(f"harness_{event.body.get('code')}", "/", str(event.body.get("detail")))
        if case.not_run:
            notes.error(f"harness_{case.not_run}", "/", self._why_not_run(case.not_run))
        elif self.live:
            self._check_record(case, scenario, seen, notes)
        return self.evidence(scenario, seen, notes)

    def parse(self, scenario: Scenario, value: Json, notes: Notes) -> Observation | None:
        return parse(scenario, value, notes)

    def evidence(self, scenario: Scenario, seen: Observation | None, notes: Notes) -> Evidence:
        return notes.evidence(scenario)

    def _why_not_run(self, reason: str) -> str:
        if reason == NOT_OBSERVED:
            return "the profile lists this case, and the file has no observation of it"
        if reason == NO_ISOLATION and self.settings.environment:
            return (
                f"not run, for want of isolation: {'; '.join(self.settings.environment.failures)}"
            )
        return "not run, because an earlier case failed"

    def _check_record(
        self, case: Case, scenario: Scenario, seen: Observation | None, notes: Notes
    ) -> None:
        try:
            record = RunRecord.model_validate(record_of(case))
        except ValidationError:
            record = None
        if record is None or (record.case_id, record.guard) != (case.id, self.settings.guard):
            notes.error("run_record_missing", "/", "there is no valid record of how it was run")
            return
        for problem in record_problems(scenario, seen, record):
            notes.error(*problem)
        if seen is None and not notes.errors:
            notes.error("malformed_observation", "/", "there is no observation")

    def report(self, results: Sequence[Evidence], asides: Sequence[Event]) -> JsonObject:
        profile = self.profile
        return {
            "format": "external-action-report/1",
            "version": self.version,
            "evidence_kind": EVIDENCE_KINDS[self.run.source],
            "observation_source": self.run.source,
            "profile_id": profile.profile_id,
            "profile_sha256": self.profile_sha256,
            "corpus_sha256": profile.corpus_sha256,
            "timing": profile.timing.dump(),
            "limitations": limitations(self.settings),
            "evidence": [evidence.dump() for evidence in results],
        } | totals(
            results,
            whole_profile=[evidence.case_id for evidence in results] == profile.cases,
            whole_corpus=len(profile.cases) == self.settings.corpus_size,
        )

    def about(self, case: Case, result: Evidence) -> About:
        return guarantees.about(_scenario(case), result)

    def story(self, case: Case) -> Story:
        scenario = _scenario(case)
        seen = self.parse(scenario, observation_of(case), Notes())
        return story_of(case, scenario, seen, self.judge(case))

    outcome = staticmethod(outcome_of)
    summary = staticmethod(summary_of)

    def bundle(self, judged: Judged[Evidence], files: Files) -> None:
        write_files(judged, files, self.profile, self.settings)


def _scenario(case: Case) -> Scenario:
    return validated(Scenario, case.scenario, f"the run's case {case.id}", _REMEDY)
