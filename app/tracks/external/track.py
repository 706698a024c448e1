from ace.app.tracks.external.inputs import CORPUS, read_observations, recognises, write_observations
from ace.app.tracks.track import Observations, Track, Version
from ace.replay.external.evaluator import ActionEvaluator
from ace.replay.external.live_gates import (
    GuardGate,
    Regressions,
    StrictGuardGate,
    StrictRegressions,
)
from ace.replay.external.self_test import SelfTest, StrictSelfTest
from ace.replay.external.strict import StrictEvaluator
from ace.schemas.external.cases import CONTRACT, STRICT, Profile, Scenario
from ace.schemas.external.gates import GUARD_GATE, REGRESSIONS, SELF_TEST, GateReport
from ace.schemas.external.live import RunRecord
from ace.schemas.external.observation import Observation
from ace.schemas.external.report import Report

TRACK = Track(
    name="external",
    evaluators=[
        Version(CONTRACT, ActionEvaluator, [CONTRACT]),
        Version(SELF_TEST, SelfTest, [SELF_TEST]),
        Version(GUARD_GATE, GuardGate, [GUARD_GATE]),
        Version(REGRESSIONS, Regressions, [REGRESSIONS]),
        Version(STRICT, StrictEvaluator, [CONTRACT]),
        Version("external-self-test-2", StrictSelfTest, [SELF_TEST]),
        Version("external-guard-gate-2", StrictGuardGate, [GUARD_GATE]),
        Version("external-regressions-2", StrictRegressions, [REGRESSIONS]),
    ],
    corpus=CORPUS,
    driver="ace.app.tracks.external.live:driver",
    faults={
        "self-test": "ace.app.tracks.external.gates:self_test",
        "p1b-gate": "ace.app.tracks.external.gates:guard_gate",
        "p1b-regressions": "ace.app.tracks.external.gates:regressions",
    },
    commands="ace.app.cli.external.group:external",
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
