"""The evaluators. Members are made in the order in which the report is printed."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ace.oracles.recognition.labels import best
from ace.replay.evaluator import Evaluator
from ace.replay.recognition import gate, guarantees, outcomes
from ace.replay.recognition.gate import REASONS, Check
from ace.replay.recognition.results import Answered, NoAnswer, Result, only, result_of, row
from ace.replay.recognition.scores import ContentScores, NameScores, ratios_in
from ace.replay.recognition.story import story_of
from ace.schemas.canonical import JsonObject
from ace.schemas.events import HELLO, Case, Event
from ace.schemas.guarantees import About
from ace.schemas.model import validated
from ace.schemas.recognition.answers import Hello, Settings
from ace.schemas.story import Story

CLAIM_BOUNDARY = (
    "maintained_corpus_contract_only_not_population_accuracy_provenance_or_identity_assurance"
)


class RecognitionEvaluator(Evaluator[Result]):
    """Upstream's rules, weak points included."""

    guarantees = guarantees.GUARANTEES
    schema = outcomes.REPORT_SCHEMA
    outcome = staticmethod(outcomes.outcome)
    summary = staticmethod(outcomes.summary)

    @cached_property
    def settings(self) -> Settings:
        return validated(Settings, self.run.settings, "the run's settings", "upgrade ace")

    def judge(self, case: Case) -> Result:
        return result_of(case)

    def about(self, case: Case, result: Result) -> About:
        return guarantees.about(result)

    def story(self, case: Case) -> Story:
        result = result_of(case)
        return story_of(case, result, excused=isinstance(result, Answered) and self.excuses(result))

    def report(self, results: Sequence[Result], asides: Sequence[Event]) -> JsonObject:
        results = sorted(results, key=lambda result: result.sample.sample_id)
        try:
            hello = only(Hello, HELLO, list(asides))
            errors = list(self.errors(results, hello))
        except NoAnswer as error:
            hello, errors = None, [str(error)]
        answered = [result for result in results if isinstance(result, Answered)]
        classes = sorted(set(hello.agent_types)) if hello else []
        names = NameScores([one for one in answered if one.sample.name_only], classes)
        checked = [one for one in answered if not one.sample.name_only]
        content = ContentScores(checked, self.settings.corpus, sum(map(self.promotes, checked)))
        report: JsonObject = {
            "schema_version": self.schema,
            "corpus_version": self.settings.corpus.corpus_version,
            "corpus_sha256": self.settings.corpus_sha256,
            "registry_version": hello and hello.registry_version,
            "registry_sha256": hello and hello.registry_sha256,
            **self.threshold_identity(),
            "signal_strata": ["name_only", "content_fingerprint"],
            "corpus_sample_count": len(results),
            "name_only": names.report(),
            "content_fingerprint": content.report(),
            "samples": [row(result) for result in results],
        }
        limits = self.limits(names, content)
        if invalid := bool(errors) or len(answered) < len(results):
            reasons = [REASONS["invalid_run"]]
        else:
            checks = self.checks(names, content, limits, ratios_in(report))
            reasons = sorted(reason for holds, reason in checks if not holds)
        report["gate"] = {"passed": not reasons, **limits, "reasons": reasons}
        report["claim_boundary"] = CLAIM_BOUNDARY
        return report | ({"errors": errors} if invalid else {})

    def errors(self, results: Sequence[Result], hello: Hello) -> Iterator[str]:
        """What makes the whole run invalid."""
        samples = [result.sample for result in results]
        if self.settings.corpus.digest_with(samples) != self.settings.corpus_sha256:
            yield "corpus_digest: the samples are not those of the corpus that the run names"
        active = {"", *hello.agent_types}
        for agent in sorted({agent for sample in samples for agent in sample.classes} - active):
            yield f"inactive_class: the corpus names {agent}, which the recogniser does not have"
        answers = {result.answer.agent_type for result in results if isinstance(result, Answered)}
        for agent in sorted(answers - active):
            yield f"undeclared_class: the recogniser answered {agent}, which its hello lacks"

    def threshold_identity(self) -> JsonObject:
        return {"threshold_version": self.settings.thresholds.threshold_version}

    def promotes(self, result: Answered) -> bool:
        answer = result.answer
        return answer.fingerprint_outcome == "digest_mismatch" and answer.confidence != "low"

    def excuses(self, result: Answered) -> bool:
        """Whether the answer is acceptable even if it is not the expected one."""
        return False

    def must_match(self, result: Answered) -> bool:
        """Whether a miss on this sample fails the gate, whatever the thresholds are."""
        return True

    def limits(self, names: NameScores, content: ContentScores) -> JsonObject:
        given = self.settings.thresholds
        return {
            "minimum_supported_recall": given.minimum_supported_recall,
            "maximum_hard_negative_false_positives": given.maximum_hard_negative_false_positives,
            "observed_hard_negative_false_positives": len(names.wrong("hard_negative")),
            "minimum_content_fingerprint_accuracy": given.minimum_content_fingerprint_accuracy,
            "maximum_content_mismatch_promotions": given.maximum_content_mismatch_promotions,
            "observed_content_mismatch_promotions": content.promotions,
        }

    def checks(
        self,
        names: NameScores,
        content: ContentScores,
        limits: JsonObject,
        ratios: dict[str, JsonObject],
    ) -> Iterator[Check]:
        for results, code in (
            (names.results, "name_expectation"),
            (content.results, "content_expectation"),
        ):
            yield all(one.as_expected for one in results if self.must_match(one)), REASONS[code]
        yield from gate.limit_checks(limits, ratios)
        yield from gate.coverage_checks(names, content)


class StrictEvaluator(RecognitionEvaluator):
    """Thresholds decide, are bound by digest, and may bound an interval."""

    schema = outcomes.STRICT_REPORT_SCHEMA

    def errors(self, results: Sequence[Result], hello: Hello) -> Iterator[str]:
        yield from super().errors(results, hello)
        for name in self.settings.thresholds.unstated:
            yield f"threshold_missing: the thresholds do not state {name}"

    def threshold_identity(self) -> JsonObject:
        return super().threshold_identity() | {"threshold_sha256": self.settings.thresholds.sha256}

    def promotes(self, result: Answered) -> bool:
        """Also foreign content that is taken for a match: no slack in accuracy may hide that."""
        foreign = result.sample.expected.fingerprint_outcome != "success"
        answer = result.answer
        trusted = answer.fingerprint_outcome == "success" or answer.confidence in ("medium", "high")
        return super().promotes(result) or (foreign and trusted)

    def excuses(self, result: Answered) -> bool:
        """Unmasking an impostor, or finding a renamed agent, is no regression."""
        return result.correct

    def must_match(self, result: Answered) -> bool:
        """Only where no threshold counts the miss."""
        counted = result.sample.evaluation_set in ("supported_positive", "hard_negative")
        return not (counted or self.excuses(result))

    def limits(self, names: NameScores, content: ContentScores) -> JsonObject:
        given = self.settings.thresholds
        return super().limits(names, content) | {
            "minimum_aggregate_precision": given.minimum_aggregate_precision,
            "minimum_lower_bounds": dict(sorted((given.minimum_lower_bounds or {}).items())),
        }

    def checks(
        self,
        names: NameScores,
        content: ContentScores,
        limits: JsonObject,
        ratios: dict[str, JsonObject],
    ) -> Iterator[Check]:
        yield from super().checks(names, content, limits, ratios)
        if (least := limits["minimum_aggregate_precision"]) is not None:
            yield gate.reaches(ratios["aggregate_precision"]["value"], least), REASONS["precision"]
        for name, least in limits["minimum_lower_bounds"].items():
            lower = ratios[name].get("wilson", {}).get("lower")
            yield gate.reaches(lower, least), REASONS["lower_bound"].format(name)


class DefaultEvaluator(StrictEvaluator):
    """Unanswered samples do not hide a failure that no answer to them could have averted."""

    schema = outcomes.DEFAULT_REPORT_SCHEMA

    def report(self, results: Sequence[Result], asides: Sequence[Event]) -> JsonObject:
        report = super().report(results, asides)
        only_unanswered = report.get("errors") == []
        if only_unanswered:
            ideal = [Answered(result.sample, best(result.sample)) for result in results]
            at_best = [
                result if isinstance(result, Answered) else stand_in
                for result, stand_in in zip(results, ideal, strict=True)
            ]
            # What even ideal answers fail is a fault of the corpus or the thresholds.
            excused = super().report(ideal, asides)["gate"]["reasons"]
            reasons = super().report(at_best, asides)["gate"]["reasons"]
            if certain := [reason for reason in reasons if reason not in excused]:
                report["gate"]["reasons"] = certain
        return report
