"""The files that a revocation run is given back as: its observations, and the whole bundle."""

from collections.abc import Iterable, Iterator
from typing import Any

from ace.replay.evaluator import Files, Judged
from ace.replay.revocation.declaration import Declaration
from ace.schemas.canonical import JsonObject, canonical, canonical_line, pretty, sha256
from ace.schemas.events import Case
from ace.schemas.revocation.layout import OUT_OF_SCOPE, observation_of


def observations_file(declared: Declaration | None, cases: Iterable[Case]) -> Iterator[bytes]:
    """In canonical form and in pieces: an array, or under a profile one for each set of cases."""
    yield b'{"corpus":[' if declared else b"["
    separator, in_corpus = b"", True
    for case in cases:
        if case.not_run == OUT_OF_SCOPE:
            continue
        if declared and in_corpus and case.id in declared.extras:
            separator, in_corpus = b'],"supplement":[', False
        number = declared.profile.observation_format if declared else None
        yield separator + canonical(observation_of(case, number).observation)
        separator = b","
    if declared:
        yield b'],"supplement":[]}\n' if in_corpus else b"]}\n"
    else:
        yield b"]\n"


def write_evidence(judged: Judged[Any], declared: Declaration | None, files: Files) -> None:
    """The corpus, the observations and each case's evidence, in one pass over the run."""

    def copying_the_corpus() -> Iterator[Case]:
        for case in judged.cases():
            if not declared or case.id not in declared.extras:
                files.append("corpus.jsonl", canonical_line(case.scenario))
            yield case

    for piece in observations_file(declared, copying_the_corpus()):
        files.append("observations.json", piece)
    _write_lines(files, "evidence.jsonl", judged.report["evidence"])
    if "supplement" in judged.report:
        _write_lines(files, "supplement-evidence.jsonl", judged.report["supplement"]["cases"])


def _write_lines(files: Files, name: str, values: Iterable[JsonObject]) -> None:
    files.append(name, b"")
    for value in values:
        files.append(name, canonical_line(value))


def write_manifest(judged: Judged[Any], files: Files, members: JsonObject | None = None) -> None:
    """Last, since it lists the others. The raw input and the harness are named in the journal."""
    report = judged.report
    manifest = {
        "version": report["version"],
        "run": judged.digest,
        "observation_source": report["observation_source"],
        "corpus_sha256": report["corpus_sha256"],
        "input_observations_sha256": None,
        "implementation": [],
        "implementation_sha256": sha256(canonical([])),
        "files": [{"path": path, "sha256": digest} for path, digest in files.digests().items()],
    }
    files.append("manifest.json", pretty(manifest | (members or {})))


def declared_members(declared: Declaration, report: JsonObject) -> JsonObject:
    """What a manifest adds under a profile. The paths are the lock's own words."""
    profile = {"path": declared.lock.profile, "sha256": declared.profile_sha256}
    supplement = {"path": declared.lock.supplement, "sha256": declared.supplement_sha256}
    return {
        "mode": report["mode"],
        "sut": report["sut"],
        "lock": {"path": None, "sha256": declared.lock_sha256},
        "profile": report["profile"] | profile,
        "supplement": report["supplement_file"] | supplement,
        "bound_files": [profile, supplement],
    }
