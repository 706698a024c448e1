"""What a track's author needs. A track is a `Track`, named by an entry point in `ace.tracks`."""

from ace.adapters.driver import Conversation
from ace.adapters.process import Command, Peer
from ace.app.files.corpus import Corpus
from ace.app.files.reader import InputFile
from ace.app.runs.record import record
from ace.app.tracks.track import (
    Adapter,
    Control,
    Gate,
    Inputs,
    Live,
    Observations,
    Recording,
    Track,
    Trial,
    Version,
)
from ace.replay.evaluator import Evaluator
from ace.replay.plain import PlainEvaluator
from ace.schemas.canonical import canonical_line
from ace.schemas.errors import AceError
from ace.schemas.events import Case, CaseRecord, Entry, Event, RunOpened
from ace.schemas.guarantees import About
from ace.schemas.model import Model, validated
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, exit_code, verdict_of
from ace.schemas.story import Mark, Step, Story

__all__ = [
    "About",
    "AceError",
    "Adapter",
    "Case",
    "CaseOutcome",
    "CaseRecord",
    "Command",
    "Control",
    "Conversation",
    "Corpus",
    "Entry",
    "Evaluator",
    "Event",
    "Finding",
    "Gate",
    "InputFile",
    "Inputs",
    "Live",
    "Mark",
    "Model",
    "Observations",
    "Outcome",
    "Peer",
    "PlainEvaluator",
    "Recording",
    "RunOpened",
    "Step",
    "Story",
    "Track",
    "Trial",
    "Version",
    "canonical_line",
    "exit_code",
    "record",
    "validated",
    "verdict_of",
]
