"""`auto-transcript-1`: a run as a file that needs no corpus beside it.

Upstream's `evidence.jsonl` has no place for a hello, a failed exchange or a conduct case.
"""

from typing import Annotated, Final, Literal

from pydantic import AfterValidator, Field

from ace.schemas.automotive.inventory import require
from ace.schemas.canonical import JsonObject
from ace.schemas.events import CITATION, FRAMING, Entry
from ace.schemas.model import Count, Model, Text

TRANSCRIPT_VERSION: Final = "auto-transcript-1"


def _observed(kind: str) -> str:
    require(kind not in (*FRAMING, CITATION), "a kind that only the ledger writes")
    return kind


class TranscribedEvent(Model):
    kind: Annotated[Text, AfterValidator(_observed)]
    body: JsonObject

    @property
    def entry(self) -> Entry:
        return Entry(self.kind, self.body)


class TranscriptHead(Model):
    """The first line. Its events are those before the first case: the hello, or its failure."""

    transcript_version: Literal["auto-transcript-1"]
    source: Text
    self_test: bool
    events: list[TranscribedEvent]


class TranscriptCase(Model):
    case: JsonObject
    events: list[TranscribedEvent]
    not_run: Text | None


class TranscriptEnd(Model):
    """The last line. Without it, a file that had lost its failing cases would pass."""

    cases: Count
    events: list[TranscribedEvent] = Field(default=[], description="Those after the first case")


TranscriptLine = TranscriptHead | TranscriptCase | TranscriptEnd
