"""The contract's files beside a report. Every one is a function of the run."""

from typing import Any

from ace.replay.evaluator import Files, Judged
from ace.replay.external.canonical_form import canonical_case
from ace.schemas.canonical import JsonObject, canonical, canonical_line, json_lines, sha256
from ace.schemas.events import Case
from ace.schemas.external.cases import Profile
from ace.schemas.external.live import Settings
from ace.schemas.external.log import observation_of, record_of
from ace.schemas.external.report import Evidence
from ace.schemas.text import printable

FROM_REPORT = ("evidence_kind", "profile_sha256", "corpus_sha256")
NO_INPUT_DIGEST = {"input_observations_sha256": None}
"""The digest of the raw input is in the ledger's journal: a bundle may not depend on it."""


def write_files(
    judged: Judged[Evidence], files: Files, profile: Profile, settings: Settings
) -> None:
    cases = list(judged.cases())
    files.append("evidence.jsonl", json_lines(judged.report["evidence"]))
    members = {name: judged.report[name] for name in FROM_REPORT}
    if settings.guard is None:
        files.append("observations.json", canonical_line(list(map(observation_of, cases))))
        members |= {"command": "evaluate", **NO_INPUT_DIGEST}
    else:
        _write_live(judged, files, cases, profile, settings)
        config = settings.model_dump(include={"guard", "injections", "development_subset"})
        members |= config | {
            "command": "p1b-run",
            "run_config_sha256": sha256(canonical(config | {"timing": profile.timing.dump()})),
            "environment_ok": bool(settings.environment and settings.environment.ok),
        }
    write_manifest(judged, files, members)


def write_manifest(judged: Judged[Any], files: Files, members: JsonObject) -> None:
    """No source file is listed, since one evaluator version gives one output in every build."""
    manifest = members | {
        "version": judged.evaluator.version,
        "run": judged.digest,
        "implementation": [],
        "implementation_sha256": sha256(canonical([])),
        "files": [{"path": path, "sha256": digest} for path, digest in files.digests().items()],
    }
    files.append("manifest.json", canonical_line(manifest))


def _write_live(
    judged: Judged[Evidence], files: Files, cases: list[Case], profile: Profile, settings: Settings
) -> None:
    for case in cases:
        if (observation := observation_of(case)) is not None:
            name = case.id.replace("%", "%25").replace("/", "%2F")
            files.append(f"raw/{name}.observation.json", canonical_line(observation))
    records: list[JsonObject] = [
        record | {"run_id": judged.digest} for record in map(record_of, cases) if record
    ]
    for name in ("raw/run-records.json", "run-records.json"):
        files.append(name, canonical_line(records))
    environment = settings.environment
    files.append("environment.json", canonical_line(environment and environment.dump()))
    lines = [
        f"{record.get('case_id')} {one.get('mono_us')}us {one.get('attempt')} {one.get('event')}"
        for record in records
        for one in record["timeline"]
    ]
    files.append("run.log", "".join(f"{printable(line)}\n" for line in lines).encode())
    form = {
        "format": "external-action-canonical-run/1",
        "profile_sha256": judged.report["profile_sha256"],
        "injections": settings.injections,
        "cases": [
            canonical_case(case, evidence, profile.timing)
            for case, evidence in zip(cases, judged.results, strict=True)
        ],
    }
    files.append("canonical.json", canonical_line(form))
