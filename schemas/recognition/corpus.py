"""A corpus: upstream's format, or our extended one, which also has room for impostors,
for a refused interpreter, and for fixtures of its own.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from ace.schemas.recognition.fixtures import (
    STANDARD_VERSION,
    Fixture,
    registry_of,
    standard_fixtures,
)
from ace.schemas.recognition.forms import (
    BASENAME_BYTES,
    GoModel,
    Identifier,
    compact_digest,
    normalised,
)
from ace.schemas.recognition.registries import FingerprintRegistry
from ace.schemas.recognition.samples import Sample

CORPUS_BYTES = 1 << 20
MOST_SAMPLES = 4096
CORPUS_SCHEMA: Final = "ardur.agent_recognition_corpus.v0.2"
EXTENDED_CORPUS_SCHEMA: Final = "ace.recognition_corpus.1"


def _by_id(samples: list[Sample]) -> list[Sample]:
    seen = set()
    for sample in samples:
        if sample.sample_id in seen:
            raise ValueError(f"the sample_id {sample.sample_id} comes twice")
        seen.add(sample.sample_id)
    return sorted(samples, key=lambda sample: sample.sample_id)


def _fixtures_by_id(fixtures: list[Fixture]) -> list[Fixture]:
    if len({fixture.fixture_id for fixture in fixtures}) < len(fixtures):
        raise ValueError("a fixture_id comes twice")
    return sorted(fixtures, key=lambda fixture: fixture.fixture_id)


class CorpusHead(GoModel):
    """All of a corpus but its samples, which a run holds as its cases."""

    extensions = ("fixtures",)
    extended_schema = EXTENDED_CORPUS_SCHEMA

    schema_version: Literal["ardur.agent_recognition_corpus.v0.2", "ace.recognition_corpus.1"]
    corpus_version: Identifier
    fixtures: Annotated[list[Fixture], AfterValidator(_fixtures_by_id)] | None = Field(
        default=None, description="In the extended format, instead of the five standard ones"
    )

    @model_validator(mode="after")
    def _has_usable_fixtures(self) -> Self:
        try:
            _ = self.registry
        except ValidationError:
            limits = "at most 64 classes, of short names, with at most 16 fixtures of a kind"
            raise ValueError(f"the fixtures make no registry ({limits})") from None
        return self

    @property
    def extended(self) -> bool:
        return self.schema_version == EXTENDED_CORPUS_SCHEMA

    @cached_property
    def fixture_table(self) -> dict[str, Fixture]:
        return {fixture.fixture_id: fixture for fixture in self.fixtures or standard_fixtures()}

    @cached_property
    def registry(self) -> FingerprintRegistry:
        """What a recogniser is to check content against."""
        version = self.corpus_version if self.fixtures else STANDARD_VERSION
        rules = registry_of(list(self.fixture_table.values()), version)
        return FingerprintRegistry.model_validate(rules)

    def fixture_of(self, sample: Sample) -> Fixture | None:
        content = sample.content_fingerprint
        return self.fixture_table.get(content.fixture_id) if content else None

    def digest_with(self, samples: Iterable[Sample]) -> str:
        head = {key: item for key, item in self.form().items() if key != "samples"}
        return compact_digest(head | {"samples": [sample.form() for sample in samples]})


class Corpus(CorpusHead):
    samples: Annotated[
        list[Sample], Field(min_length=1, max_length=MOST_SAMPLES), AfterValidator(_by_id)
    ]

    @model_validator(mode="after")
    def _samples_fit(self) -> Self:
        for sample in self.samples:
            for holds, rule in self._rules(sample):
                if not holds:
                    raise ValueError(f"in sample {sample.sample_id}, {rule}")
        return self

    @property
    def sha256(self) -> str:
        """The same in whatever order or layout the file was written."""
        return self.digest_with(self.samples)

    @property
    def head(self) -> CorpusHead:
        given = self.model_fields_set & CorpusHead.model_fields.keys()
        return CorpusHead(**{name: getattr(self, name) for name in given})

    def _rules(self, sample: Sample) -> Iterator[tuple[bool, str]]:
        outcome = sample.expected.fingerprint_outcome
        for label in {sample.evaluation_set, outcome} & {"impostor", "interpreter_not_allowed"}:
            yield self.extended, f"{label} needs the schema {EXTENDED_CORPUS_SCHEMA}"
        if sample.content_fingerprint is None:
            return
        fixture = self.fixture_of(sample)
        if fixture is None:
            yield False, f"fixture_id must be one of {', '.join(self.fixture_table)}"
            return
        interpreter = sample.content_fingerprint.observed_interpreter
        if fixture.kind == "launcher":
            plain = normalised(interpreter, BASENAME_BYTES) == interpreter
            yield plain, "a launcher needs a bare program name as observed_interpreter"
        else:
            yield not interpreter, "a native fixture has no observed_interpreter"
            yield outcome != "interpreter_not_allowed", "only a launcher has an interpreter"
        own = fixture.agent_type == sample.expected.agent_type
        yield own or outcome != "success", "a match needs a fixture of the expected class"
        yield not own or outcome != "digest_mismatch", "a mismatch needs another class's fixture"
