from ace.app.tracks.acs import observations
from ace.app.tracks.acs.corpora import CORPUS
from ace.app.tracks.track import Observations, Track, Version
from ace.replay.acs.evaluator import RunEvaluator
from ace.replay.acs.gate import GateEvaluator
from ace.schemas.acs.cases import CorpusCase
from ace.schemas.acs.mutants import MutationManifest
from ace.schemas.acs.protocol import CaseResult, Hello
from ace.schemas.acs.report import Manifest, Report
from ace.schemas.acs.runs import COMPATIBLE, EXTENDED, GATES, STRICT, STRICT_2
from ace.schemas.canonical import JsonObject

_CONTRACTS = {
    COMPATIBLE: [COMPATIBLE],
    EXTENDED: [EXTENDED],
    STRICT: [COMPATIBLE, EXTENDED],
    STRICT_2: [COMPATIBLE, EXTENDED],
}
"""Those that each version judges: their runs, and gates over such runs."""


def _report_version(report: JsonObject) -> str | None:
    ours = "control_matrix" in report and "runtime_metrics" in report
    return report.get("evaluator", COMPATIBLE) if ours else None


TRACK = Track(
    name="acs",
    evaluators=[
        version
        for name, contracts in _CONTRACTS.items()
        for version in (
            Version(name, RunEvaluator, contracts),
            Version(name, GateEvaluator, [GATES[contract] for contract in contracts]),
        )
    ],
    corpus=CORPUS,
    driver="ace.app.tracks.acs.record:driver",
    faults={"mutations": "ace.app.tracks.acs.record:mutations"},
    commands="ace.app.cli.acs:acs",
    report_version=_report_version,
    observations=Observations(observations.recognises, observations.read, observations.write),
    schemas={
        "acs-case": CorpusCase,
        "acs-hello": Hello,
        "acs-case-result": CaseResult,
        "acs-corpus-manifest": Manifest,
        "acs-mutation-manifest": MutationManifest,
        "acs-report": Report,
    },
)
