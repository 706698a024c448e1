"""Asking a recogniser about each sample. It is told neither the sample's name nor its labels."""

from collections.abc import Iterator

from ace.adapters.driver import Conversation
from ace.adapters.process import Peer
from ace.schemas.canonical import JsonObject
from ace.schemas.events import CaseRecord, Entry
from ace.schemas.recognition.answers import ANSWER_KINDS, PROTOCOL, ProcessContent, Question
from ace.schemas.recognition.corpus import Corpus


def questions(corpus: Corpus) -> dict[str, Question]:
    """By sample id."""
    asked = {}
    for number, sample in enumerate(corpus.samples):
        content = None
        if (fixture := corpus.fixture_of(sample)) and sample.content_fingerprint:
            content = ProcessContent(
                kind=fixture.kind,
                text=fixture.text,
                sha256=fixture.sha256,
                interpreter=sample.content_fingerprint.observed_interpreter,
            )
        asked[sample.sample_id] = Question(
            type="process", id=number, **dict(sample.input), content=content
        )
    return asked


class RecognitionConversation(Conversation):
    patience = 3

    def __init__(self, corpus: Corpus) -> None:
        self._registry = corpus.registry.form()
        self._questions = questions(corpus)

    def greet(self, peer: Peer) -> JsonObject:
        peer.send({"type": "hello", "protocol": PROTOCOL, "fingerprint_registry": self._registry})
        hello = peer.receive()
        if not isinstance(hello, dict) or "agent_types" not in hello:
            raise peer.refuse("the adapter's hello is not an object with agent_types")
        return hello

    def exchange(self, peer: Peer, case: CaseRecord) -> Iterator[Entry]:
        question = self._questions[case.id]
        peer.send(question.dump())
        reply = peer.receive()
        number = reply.get("id") if isinstance(reply, dict) else None
        if type(number) is not int or number != question.id:
            raise peer.refuse("the adapter's reply does not have the question's id")
        for kind in ANSWER_KINDS:
            if isinstance(part := reply.get(kind), dict):
                yield Entry(kind, part)
            elif part is not None:
                raise peer.refuse(f"the adapter's {kind} is not an object")
