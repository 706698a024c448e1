"""Recording the self-check: what patched evaluators answer, and what lying adapters report."""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import get_args

import ace.replay
from ace.adapters.pinning.installing import copied
from ace.adapters.pinning.tools import run_tool
from ace.adapters.revocation.reference.mutants import MUTANTS
from ace.adapters.revocation.reference.probed import CONTROL_OPS, ProbedAdapter
from ace.app.files.reader import package_data, read_json
from ace.app.runs.record import record
from ace.app.tracks.registry import track
from ace.app.tracks.revocation.examinee import BOOTSTRAP
from ace.app.tracks.track import Gate, Recording, Trial
from ace.app.workers.executor import Executor
from ace.corpus.revocation import designed
from ace.ledger.ledger import Ledger
from ace.replay.revocation.scope import control_steps
from ace.replay.revocation.self_check import CONTROL, HONEST, MUTATED
from ace.schemas import events, ijson
from ace.schemas.canonical import JsonObject, canonical, json_lines, sha256
from ace.schemas.events import CaseRecord, Document, Entry, RunOpened
from ace.schemas.revocation import layout
from ace.schemas.revocation.case import CONTRACT, Corpus, RevocationCase
from ace.schemas.revocation.profile import LifecycleClass, Scope
from ace.schemas.revocation.self_tests import (
    SELF_CHECK,
    EvaluatorMutant,
    SelfCheckManifest,
)

log = logging.getLogger(__name__)


def shipped_manifest(evaluator: str | None = None) -> SelfCheckManifest:
    evaluator = track("revocation").version(CONTRACT, evaluator).name
    path = package_data("profiles", "revocation", "self-check.json")
    return read_json(path).parse(SelfCheckManifest).model_copy(update={"evaluator": evaluator})


def self_check(
    ledger: Ledger,
    executor: Executor,
    evaluator: str | None = None,
    manifest: SelfCheckManifest | None = None,
) -> Gate:
    manifest = manifest or shipped_manifest(evaluator)
    opened = RunOpened(
        track="revocation",
        contract=SELF_CHECK,
        source=layout.SELF_TEST,
        self_test=True,
        settings=manifest.dump(),
    )
    examined = executor.map(partial(_examine, manifest), [None, *manifest.evaluator_mutants])
    roles = (HONEST, MUTATED) if manifest.adapter_mutants else ()
    cited = {role: record(ledger, _adapters(manifest, role)) for role in roles}
    lying = (Trial(CaseRecord(each.id, each.dump()), cited) for each in manifest.adapter_mutants)
    return Gate(opened, [*map(Trial, examined), *lying])


def _examine(manifest: SelfCheckManifest, mutant: EvaluatorMutant | None) -> CaseRecord:
    name, scenario = (mutant.id, mutant.dump()) if mutant else (CONTROL, {})
    with copied(Path(ace.replay.__file__).parent, label=name) as copy:
        if mutant:
            target = copy.root / mutant.file
            source = target.read_text("utf-8") if target.is_file() else ""
            if source.count(mutant.old) != 1:
                return CaseRecord(name, scenario, not_run="the patch does not apply exactly once")
            target.write_text(source.replace(mutant.old, mutant.new), "utf-8")
        asked = copy.root.with_name("questions.jsonl")
        asked.write_bytes(json_lines(question.dump() for question in manifest.questions))
        done = run_tool(
            [sys.executable, "-P", "-c", BOOTSTRAP, copy.root, asked, manifest.evaluator]
        )
    if done.code != 0:
        log.warning("%s: %s", name, done.last_words)
        return CaseRecord(name, scenario, [events.failure("exited", "the copy does not run")])
    return CaseRecord(name, scenario, [Entry(*it) for _, it in ijson.parse_lines(done.out, name)])


def _adapters(manifest: SelfCheckManifest, role: str) -> Recording:
    """One case for each mutant, on the runtime that the mutant needs."""
    by_id = {case["id"]: case for case in designed.cases()}
    cases = [by_id[each.case] | {"id": each.id} for each in manifest.adapter_mutants]
    items = []
    for case in cases:
        mutant = MUTANTS[case["id"]]
        adapter = mutant.adapter if role == MUTATED else ProbedAdapter
        seen = adapter(case, mutant.runtime, CONTROL_OPS).observe()
        items.append(CaseRecord(case["id"], case, layout.entries_of(seen)))
    return Recording(_under_a_profile(Corpus.of(map(RevocationCase.model_validate, cases))), items)


def _under_a_profile(corpus: Corpus) -> RunOpened:
    """Some cross-checks apply only under a lock. The reference has no commit, so it gets zeros."""
    no_commit = "0" * 40
    bound = {"contract": CONTRACT, "sut_lock": {"sut_commit": no_commit}}
    lock = {
        "track": "revocation",
        "contract": CONTRACT,
        "follow_upstream": False,
        "sut_repository": "ace-reference",
        "sut_version": "unpinned",
        "sut_commit": no_commit,
        "sut_tree": no_commit,
        "sut_package_lock_sha256": "0" * 64,
        "profile": "self-check",
        "supplement": "none",
    }
    profile = bound | {
        "profile": "self-check",
        "corpus_sha256": corpus.sha256,
        "control_ops": list(CONTROL_OPS),
        "observation_format": 3,
        "supported": {
            "revoke": {"scopes": list(get_args(Scope))},
            "lifecycle": list(get_args(LifecycleClass)),
        },
        "uncovered_design_fences": [],
        "barrier_watchdog_ms": 1,
        "cases": [
            {
                "id": case.id,
                "family": case.family,
                "applicability": "IN_PROFILE",
                "not_assessed_requirements": control_steps(case),
                "tested_property": "The adapter reports what its probes show",
            }
            for case in corpus.cases
        ],
    }
    return layout.open_run(
        corpus.sha256,
        layout.SELF_TEST,
        lock=_document(lock),
        profile=_document(profile),
        supplement=_document(bound | {"supplement": "none", "cases": []}),
    )


def _document(content: JsonObject) -> Document:
    return Document(sha256=sha256(canonical(content)), content=content)
