from ace.app.external.inputs import read_observations, recognises, write_observations
from ace.app.tracks import Observations, Track, Version
from ace.replay.external.evaluator import ActionEvaluator
from ace.replay.external.live_gates import (
    GuardGate,
    Regressions,
    StrictGuardGate,
    StrictRegressions,
)
from ace.replay.external.self_test import SelfTest, StrictSelfTest
from ace.replay.external.strict import StrictEvaluator
from ace.schemas.canonical import JsonObject
from ace.schemas.external.cases import CONTRACT, STRICT, Profile, Scenario
from ace.schemas.external.gates import GUARD_GATE, REGRESSIONS, SELF_TEST, GateReport
from ace.schemas.external.live import RunRecord
from ace.schemas.external.observation import Observation
from ace.schemas.external.report import Report


def _report_version(report: JsonObject) -> str | None:
    ours = report.get("format") in ("external-action-report/1", "external-action-gate/1")
    return str(report.get("version")) if ours else None


TRACK = Track(
    name="external",
    versions=[
        Version(STRICT, StrictEvaluator, [CONTRACT]),
        Version("external-self-test-2", StrictSelfTest, [SELF_TEST]),
        Version("external-guard-gate-2", StrictGuardGate, [GUARD_GATE]),
        Version("external-regressions-2", StrictRegressions, [REGRESSIONS]),
        Version(CONTRACT, ActionEvaluator, [CONTRACT]),
        Version(SELF_TEST, SelfTest, [SELF_TEST]),
        Version(GUARD_GATE, GuardGate, [GUARD_GATE]),
        Version(REGRESSIONS, Regressions, [REGRESSIONS]),
    ],
    report_version=_report_version,
    observations=Observations(recognises, read_observations, write_observations),
    schemas={
        "external-case": Scenario,
        "external-profile": Profile,
        "external-observation": Observation,
        "external-run-record": RunRecord,
        "external-report": Report,
        "external-gate": GateReport,
    },
)
