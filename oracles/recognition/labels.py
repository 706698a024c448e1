"""A sample has two labels, which are judged apart: what is expected, and what is true.

A renamed agent is expected to go unrecognised. That answer is as expected, and still not correct.
"""

from typing import NamedTuple

from ace.schemas.recognition.samples import Sample


class Answer(NamedTuple):
    """A recogniser's last word on one sample. What does not apply is empty."""

    status: str
    agent_type: str = ""
    confidence: str = ""
    fingerprint_outcome: str = ""


_TRUE_STATUS = {
    "supported_positive": "recognized",
    "known_unsupported_positive": "recognized",
    "hard_negative": "unknown",
    "impostor": "unknown",
    "conflict": "ambiguous",
    "unavailable": "unavailable",
}


def expected(sample: Sample) -> Answer:
    return Answer(**dict(sample.expected))


def is_expected(sample: Sample, answer: Answer) -> bool:
    """Confidence is expected only of a content sample."""
    compared = Answer(answer.status, answer.agent_type) if sample.name_only else answer
    return compared == expected(sample)


def best(sample: Sample) -> Answer:
    """The answer that no other beats on any score."""
    if not sample.name_only:
        return expected(sample)
    return Answer(_TRUE_STATUS[sample.evaluation_set], sample.agent_type)


def is_correct(sample: Sample, answer: Answer) -> bool:
    if not sample.name_only:
        return is_expected(sample, answer)
    return Answer(answer.status, answer.agent_type) == best(sample)
