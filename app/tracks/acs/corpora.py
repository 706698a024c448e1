"""Corpora: generated from a profile or read from a file, with every expectation the oracle's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path

from ace.app.files.corpus import Corpus as CorpusFormat
from ace.app.files.reader import read_text
from ace.app.files.writer import write_file
from ace.corpus.acs.generator import PROFILES, designs
from ace.oracles.acs.expected import confirmed, expected_of
from ace.oracles.acs.oracle import Undefined
from ace.replay.acs.report import corpus_manifest
from ace.schemas.acs.cases import CorpusCase
from ace.schemas.acs.families import EXTENDED_FAMILIES
from ace.schemas.acs.runs import COMPATIBLE, EXTENDED, NOT_SELECTED, CorpusFacts, Selection
from ace.schemas.canonical import Json, JsonObject, json_lines, pretty, sha256
from ace.schemas.errors import AceError
from ace.schemas.events import CaseRecord
from ace.schemas.model import validated

ORACLE_ROOTS = ("ace.oracles.acs.expected", "ace.corpus.acs.generator")
OBSERVATION_MODULES = ("ace.schemas.acs.protocol", "ace.schemas.acs.report")


@dataclass(frozen=True)
class Corpus:
    facts: CorpusFacts
    cases: Sequence[JsonObject]
    extended: bool = False
    """To be run under the extended contract, even if it holds only upstream's families."""

    @cached_property
    def families(self) -> set[str]:
        return {case["family"] for case in self.cases}

    @property
    def contract(self) -> str:
        extended = self.extended or not self.families.isdisjoint(EXTENDED_FAMILIES)
        return EXTENDED if extended else COMPATIBLE

    def records(self, boundary: Selection) -> list[CaseRecord]:
        """A run holds the cases of the other boundary too, so that it holds its whole corpus."""
        return [
            CaseRecord(
                case["case_id"],
                case,
                not_run=None if boundary in ("all", case["evaluation_boundary"]) else NOT_SELECTED,
            )
            for case in self.cases
        ]


def _cases(profile: str) -> Iterator[JsonObject]:
    for design in designs(PROFILES[profile]):
        yield design.case | {"expected": expected_of(design)}


def generate(name: str, *, twice: bool = False) -> Corpus:
    profile, cases = PROFILES[name], list(_cases(name))
    data = json_lines(cases)
    facts = CorpusFacts(
        profile=name,
        sha256=sha256(data),
        bytes=len(data),
        seed=profile.seed,
        generator_version=profile.generator_version,
        second_sha256=sha256(json_lines(_cases(name))) if twice else None,
        golden_sha256=profile.sha256,
    )
    return Corpus(facts, cases)


def _checked(value: Json, place: str) -> JsonObject:
    case = validated(CorpusCase, value, place)
    try:
        confirmed(case)
    except Undefined as error:
        raise AceError(f"{place}: {case.case_id}: {error}", "correct the case") from None
    return dict(value)


CORPUS = CorpusFormat(_checked, partial(_cases, "extended"), itemgetter("case_id"))


def read_corpus(path: Path) -> Corpus:
    """A file that holds exactly a profile's cases is that profile."""
    cases = CORPUS.load(path).by_id
    data = json_lines(cases.values())
    facts = CorpusFacts(profile="custom", sha256=sha256(data), bytes=len(data))
    for name, profile in PROFILES.items():
        if profile.sha256 == facts.sha256:
            return generate(name, twice=True)
    return Corpus(facts, list(cases.values()))


def write_corpus(corpus: Corpus, folder: Path) -> JsonObject:
    """Returns the manifest."""
    manifest = corpus_manifest(corpus.facts, ((c["family"], c["variant"]) for c in corpus.cases))
    write_file(folder / "corpus.jsonl", [json_lines(corpus.cases)])
    write_file(folder / "corpus-manifest.json", [pretty(manifest)])
    return manifest


def check_golden(profile: str, folder: Path, *, update: bool) -> JsonObject:
    """Compare with the digest that ace ships, and with the user's own copies in `folder`."""
    corpus = generate(profile, twice=True)
    facts, data = corpus.facts, json_lines(corpus.cases)
    copy, digest = folder / f"{profile}.jsonl", folder / f"{profile}.sha256"
    if update:
        write_file(copy, [data])
        write_file(digest, [f"{facts.sha256}\n".encode()])
    kept = [read_text(copy).encode() == data] if copy.exists() else []
    kept += [read_text(digest).strip() == facts.sha256] if digest.exists() else []
    checks = {
        "generated_twice_identical": facts.second_sha256 == facts.sha256,
        "matches": facts.golden_sha256 == facts.sha256,
        "committed_file_identical": all(kept) if kept else None,
    }
    digests = {"sha256": facts.sha256, "expected_sha256": facts.golden_sha256}
    return {"ok": False not in checks.values(), "profile": profile, **checks, **digests}
