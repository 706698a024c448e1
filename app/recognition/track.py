from ace.app.recognition import answer_files
from ace.app.tracks import Observations, Track, Version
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
    versions=[
        Version(DEFAULT, DefaultEvaluator, [CONTRACT, STRICT]),
        Version(STRICT, StrictEvaluator, [CONTRACT, STRICT]),
        Version(CONTRACT, RecognitionEvaluator, [CONTRACT, STRICT]),
    ],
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
