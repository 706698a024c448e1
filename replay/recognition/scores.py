"""The scores of the two strata. No figure ever mixes them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ace.replay.recognition.ratios import ratio
from ace.replay.recognition.results import Answered
from ace.schemas.canonical import JsonObject
from ace.schemas.recognition.corpus import CorpusHead
from ace.schemas.recognition.samples import POSITIVE_SETS


def ids(results: Iterable[Answered]) -> list[str]:
    return sorted(result.sample.sample_id for result in results)


def share_correct(results: Sequence[Answered]) -> JsonObject:
    return ratio(sum(result.correct for result in results), len(results))


@dataclass(frozen=True)
class NameScores:
    results: Sequence[Answered]
    classes: Sequence[str]

    def of_sets(self, *sets: str) -> list[Answered]:
        return [result for result in self.results if result.sample.evaluation_set in sets]

    def wrong(self, *sets: str) -> list[str]:
        return ids(result for result in self.of_sets(*sets) if not result.correct)

    def report(self) -> JsonObject:
        statuses = Counter(result.answer.status for result in self.results)
        matrix = Counter(
            _cell(result) for result in self.results if result.answer.status != "unavailable"
        )
        per_class = [_of_class(agent, matrix) for agent in self.classes]
        hits, false_alarms, misses = (
            sum(scores[count] for scores in per_class)
            for count in ("true_positive", "false_positive", "false_negative")
        )
        return {
            "sample_count": len(self.results),
            "evaluated_count": matrix.total(),
            "unavailable_count": statuses["unavailable"],
            "unknown_count": statuses["unknown"],
            "ambiguous_count": statuses["ambiguous"],
            "expectation_mismatches": ids(one for one in self.results if not one.as_expected),
            "false_positive_sample_ids": self.wrong("hard_negative", "impostor"),
            "false_negative_sample_ids": self.wrong(*POSITIVE_SETS),
            "confusion_matrix": [
                {"actual": actual, "predicted": predicted, "count": count}
                for (actual, predicted), count in sorted(matrix.items())
            ],
            "per_class": per_class,
            "aggregate_precision": ratio(hits, hits + false_alarms),
            "aggregate_recall": ratio(hits, hits + misses),
            "supported_recall": share_correct(self.of_sets("supported_positive")),
            "hard_negative_accuracy": share_correct(self.of_sets("hard_negative")),
        }


def _cell(result: Answered) -> tuple[str, str]:
    no_class = "ambiguous" if result.answer.status == "ambiguous" else "none"
    return result.sample.agent_type or "none", result.answer.agent_type or no_class


def _of_class(agent: str, matrix: Counter[tuple[str, str]]) -> JsonObject:
    hits = matrix[agent, agent]
    present = sum(count for (actual, _), count in matrix.items() if actual == agent)
    named = sum(count for (_, predicted), count in matrix.items() if predicted == agent)
    return {
        "agent_type": agent,
        "true_positive": hits,
        "false_positive": named - hits,
        "false_negative": present - hits,
        "precision": ratio(hits, named),
        "recall": ratio(hits, present),
    }


@dataclass(frozen=True)
class ContentScores:
    results: Sequence[Answered]
    corpus: CorpusHead
    promotions: int

    @property
    def kinds(self) -> Counter[str]:
        fixtures = (self.corpus.fixture_of(result.sample) for result in self.results)
        return Counter(fixture.kind for fixture in fixtures if fixture)

    def report(self) -> JsonObject:
        outcomes = Counter(result.answer.fingerprint_outcome for result in self.results)
        return {
            "fingerprint_registry_version": self.corpus.registry.registry_version,
            "fingerprint_registry_sha256": self.corpus.registry.sha256,
            "sample_count": len(self.results),
            "native_sample_count": self.kinds["native"],
            "launcher_sample_count": self.kinds["launcher"],
            "match_sample_count": outcomes["success"],
            "mismatch_sample_count": outcomes["digest_mismatch"],
            "correct_count": sum(result.correct for result in self.results),
            "mismatch_promotions": self.promotions,
            "accuracy": share_correct(self.results),
            "expectation_mismatches": ids(one for one in self.results if not one.as_expected),
        }


def ratios_in(report: JsonObject) -> dict[str, JsonObject]:
    """The five ratios of a report, by the names that thresholds give them."""
    names = (
        "aggregate_precision",
        "aggregate_recall",
        "supported_recall",
        "hard_negative_accuracy",
    )
    content = {"content_fingerprint_accuracy": report["content_fingerprint"]["accuracy"]}
    return {name: report["name_only"][name] for name in names} | content
