"""The built-in recogniser: the name classifier, then the worker pool for content."""

from collections.abc import Generator, Iterable
from dataclasses import replace

from ace.adapters.recognition.fingerprints import Claim, Matcher
from ace.adapters.recognition.names import Classifier
from ace.adapters.recognition.pool import LARGEST, Bounds, Job, Pool, Resolved
from ace.adapters.recognition.protocol import questions
from ace.schemas.canonical import JsonObject
from ace.schemas.events import HELLO, CaseRecord, Entry
from ace.schemas.recognition.answers import CLASSIFICATION, FINGERPRINT, ProcessContent
from ace.schemas.recognition.corpus import Corpus
from ace.schemas.recognition.forms import compact

# The longest time allowed, so that a busy machine cannot change an answer.
_BOUNDS = Bounds(workers=1, seconds=LARGEST.seconds)


def recognise(
    classifier: Classifier, corpus: Corpus, cases: Iterable[CaseRecord]
) -> Generator[CaseRecord | Entry, None, None]:
    """The hello, then each case with its answer, as an adapter process would give them."""
    matcher = Matcher.load(compact(corpus.registry.form()), classifier.active)
    asked = questions(corpus)
    observed: list[JsonObject] = []

    def resolve(content: ProcessContent) -> Resolved:
        return Resolved([content.text.encode()])

    yield Entry(HELLO, {**classifier.identity, "agent_types": classifier.active})
    with Pool(matcher, resolve, lambda _, seen: observed.append(seen), bounds=_BOUNDS) as pool:
        for case in cases:
            if case.not_run:
                yield case
                continue
            question = asked[case.id]
            candidate = classifier.classify(question.comm, question.executable_basename)
            if (content := question.content) and candidate.agent_type:
                job = Job(candidate, content.kind, content, content.interpreter)
                if pool.submit(job) == "dropped":
                    # The pool skips a class with no rule of that kind; the gate wants an answer.
                    claim = Claim(candidate.agent_type, content.kind, content.interpreter)
                    observed.append(
                        matcher.observation(claim, matcher.match(claim, content.sha256))
                    )
                pool.wait()
            classification = Entry(CLASSIFICATION, classifier.record(candidate))
            fingerprints = [Entry(FINGERPRINT, seen) for seen in observed]
            observed.clear()
            yield replace(case, entries=[classification, *fingerprints])
