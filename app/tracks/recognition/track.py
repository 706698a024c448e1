from ace.app.tracks.recognition import answer_files
from ace.app.tracks.track import Observations, Track, Version
from ace.replay.recognition.evaluator import DefaultEvaluator, RecognitionEvaluator, StrictEvaluator
from ace.replay.recognition.outcomes import VERSIONS
from ace.schemas.recognition.answers import (
    CONTRACT,
    DEFAULT,
    STRICT,
    Answers,
    Greeting,
    Hello,
    Question,
    Reply,
)
from ace.schemas.recognition.corpus import Corpus
from ace.schemas.recognition.thresholds import Thresholds

TRACK = Track(
    name="recognition",
    evaluators=[
        Version(CONTRACT, RecognitionEvaluator, [CONTRACT, STRICT]),
        Version(STRICT, StrictEvaluator, [CONTRACT, STRICT]),
        Version(DEFAULT, DefaultEvaluator, [CONTRACT, STRICT]),
    ],
    driver="ace.app.tracks.recognition.record:driver",
    commands="ace.app.cli.recognition:recognition",
    report_version=lambda report: VERSIONS.get(str(report.get("schema_version"))),
    observations=Observations(answer_files.recognises, answer_files.read, answer_files.write),
    schemas={
        "recognition-corpus": Corpus,
        "recognition-thresholds": Thresholds,
        "recognition-answers": Answers,
        "recognition-greeting": Greeting,
        "recognition-hello": Hello,
        "recognition-question": Question,
        "recognition-reply": Reply,
    },
)
