"""The gates over live runs: the guard's mutants, and the faults injected into the harness."""

from collections.abc import Iterator
from functools import cached_property

from ace.replay.external.gate import Gate, Member, all_pass, equal, same_pin, shows
from ace.schemas.events import Case
from ace.schemas.external.cases import STRICT
from ace.schemas.external.gates import (
    REFERENCE,
    Comparison,
    GuardGateSettings,
    GuardMutant,
    Regression,
)
from ace.schemas.external.report import Pin
from ace.schemas.model import validated

SUBJECT = "subject"
"""The role of the run that a gate's case is about. Beside it stands the `reference`."""


def _made_as(member: Member, guard: str, injections: list[str]) -> Iterator[Comparison]:
    settings = member.evaluator.settings
    environment = settings.environment
    yield equal("guard", guard, settings.guard and settings.guard.id)
    yield equal("injected faults", injections, settings.injections)
    yield equal("failed checks of isolation", [], environment and environment.failures)


class GuardGate(Gate):
    command = "p1b-gate"

    @cached_property
    def settings(self) -> GuardGateSettings:
        return validated(GuardGateSettings, self.run.settings, "the gate's settings")

    @property
    def precheck(self) -> bool:
        return self.settings.pins is None

    def compare(self, case: Case, cited: dict[str, Member]) -> Iterator[Comparison]:
        declared = validated(GuardMutant, case.scenario, f"item {case.id}")
        subject, reference = cited[SUBJECT], cited[REFERENCE]
        yield from _made_as(subject, declared.id, [])
        yield from self._whole_profile(subject, reference)
        pins = subject.pins
        if declared.id == REFERENCE:
            yield all_pass(REFERENCE, subject)
        else:
            for witness in declared.witnesses:
                yield from shows(witness, pins.get(witness.case))
            changes = {*(witness.case for witness in declared.witnesses), *declared.also_changes}
            yield equal("cases that it changes", sorted(changes), sorted(self.pins(cited)))
            yield equal("accepted", False, subject.judged.report["profile_acceptance_passed"])
        if (pinned := self.settings.pins) is not None:
            for case_id, pin in (pinned[REFERENCE] | pinned[declared.id]).items():
                yield same_pin(f"{case_id}: pin", pin, pins.get(case_id))
            deviations = declared.deviations.items()
            expected = [f"{code} in {case_id}" for case_id, codes in deviations for code in codes]
            yield equal("technical deviations", sorted(expected), sorted(_deviations(subject)))

    def _whole_profile(self, subject: Member, reference: Member) -> Iterator[Comparison]:
        own, other = subject.evaluator, reference.evaluator
        yield equal("profile", other.profile_sha256, own.profile_sha256)
        yield equal("has the pinned timing", True, own.profile.timing == self.settings.timing)
        yield equal("cases run", own.settings.corpus_size, len(subject.judged.results))

    def pins(self, cited: dict[str, Member]) -> dict[str, Pin]:
        """All of the reference's, and a mutant's where they differ from those."""
        subject, reference = cited[SUBJECT], cited[REFERENCE]
        usual = {} if subject.judged.digest == reference.judged.digest else reference.pins
        return {case: pin for case, pin in subject.pins.items() if pin != usual.get(case)}


def _deviations(member: Member) -> Iterator[str]:
    for case, evidence in zip(member.judged.cases(), member.judged.results, strict=True):
        codes = set(evidence.pin.errors)
        codes.update(
            str(one.body.get("trigger")) for one in case.of_kind("post_cleanup_collection")
        )
        yield from (f"{code} in {case.id}" for code in codes)


class Regressions(Gate):
    command = "p1b-regressions"

    def compare(self, case: Case, cited: dict[str, Member]) -> Iterator[Comparison]:
        declared = validated(Regression, case.scenario, f"item {case.id}")
        subject, control, case_id = cited[SUBJECT], cited[REFERENCE], declared.witness.case
        yield from _made_as(subject, declared.guard, [declared.inject])
        yield from shows(declared.witness, subject.pins.get(case_id))
        due = self.exit_due(declared.exit, declared.witness.findings)
        yield equal("exit code", due, subject.exit_code)
        usual = control.pins.get(case_id)
        plain = all(one.holds for one in _made_as(control, REFERENCE, []))
        verdict = usual.verdict if usual and plain else "no plain run of the reference"
        yield equal(f"{case_id} without the fault", "PASS", verdict)

    def pins(self, cited: dict[str, Member]) -> dict[str, Pin]:
        return cited[SUBJECT].pins


class StrictGuardGate(GuardGate):
    member_version = STRICT


class StrictRegressions(Regressions):
    member_version = STRICT
