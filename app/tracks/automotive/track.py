from ace.app.tracks.automotive.corpora import CORPUS
from ace.app.tracks.automotive.observations import OBSERVATIONS
from ace.app.tracks.track import Track, Version
from ace.replay.automotive.evaluator import AutomotiveEvaluator, StrictEvaluator, StrictEvaluator2
from ace.replay.automotive.gate import FaultGate, StrictFaultGate, StrictFaultGate2
from ace.replay.automotive.outcome import evaluator_name
from ace.schemas.automotive import cases, conduct_messages, faults, replies, reports, transcripts
from ace.schemas.automotive.cases import CONTRACT
from ace.schemas.automotive.conduct_cases import ConductFixture
from ace.schemas.canonical import JsonObject


def _report_version(report: JsonObject) -> str | None:
    if report.get("report_schema_version") in (
        reports.REPORT_VERSION,
        reports.CONDUCT_REPORT_VERSION,
    ):
        return evaluator_name(report)
    if report.get("pack_version") == CONTRACT and "fault_report_version" in report:
        return str(report.get("evaluator_version") or faults.GATE)
    return None


TRACK = Track(
    name="automotive",
    evaluators=[
        Version(CONTRACT, AutomotiveEvaluator, [CONTRACT]),
        Version(reports.STRICT, StrictEvaluator, [CONTRACT]),
        Version(reports.STRICT_2, StrictEvaluator2, [CONTRACT]),
        Version(faults.GATE, FaultGate, [faults.GATE]),
        Version(faults.STRICT_GATE, StrictFaultGate, [faults.GATE]),
        Version(faults.STRICT_GATE_2, StrictFaultGate2, [faults.GATE]),
    ],
    corpus=CORPUS,
    driver="ace.app.tracks.automotive.record:driver",
    faults={"faults": "ace.app.tracks.automotive.record:faults"},
    commands="ace.app.cli.auto:auto",
    report_version=_report_version,
    observations=OBSERVATIONS,
    schemas={
        "auto-case": cases.Fixture,
        "auto-corpus-entry": cases.CorpusEntry,
        "auto-hello": replies.Hello,
        "auto-case-result": replies.CaseResult,
        "auto-conduct-case": ConductFixture,
        "auto-conduct-reply": conduct_messages.Reply,
        "auto-evidence": reports.EvidenceRecord,
        "auto-transcript": transcripts.TranscriptLine,
        "auto-manifest": reports.Manifest,
        "auto-report": reports.Report,
        "auto-fault-set": faults.FaultSet,
        "auto-fault-report": faults.FaultReport,
    },
)
