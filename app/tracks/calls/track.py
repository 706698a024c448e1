from ace.app.tracks.track import Track, Version
from ace.replay.calls.evaluator import CallsEvaluator
from ace.schemas.calls.facts import CONTRACT
from ace.schemas.calls.facts import TRACK as NAME
from ace.schemas.calls.report import REPORT_SCHEMA, Report

TRACK = Track(
    name=NAME,
    evaluators=[Version(CONTRACT, CallsEvaluator, [CONTRACT])],
    report_version=lambda it: it.get("schema_version") == REPORT_SCHEMA and it.get("evaluator"),
    schemas={"calls-report": Report},
)
