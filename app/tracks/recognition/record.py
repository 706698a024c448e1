"""Recording a recogniser's answers to a corpus: the built-in one's, or those of a user's own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ace.adapters.recognition.built_in import recognise
from ace.adapters.recognition.names import Classifier, built_in_registry
from ace.adapters.recognition.protocol import RecognitionConversation
from ace.app.tracks.recognition.plan import BUILT_IN_SOURCE, Plan, load_corpus, load_thresholds
from ace.app.tracks.registry import track
from ace.app.tracks.track import Adapter, Live, Recording
from ace.schemas.errors import AceError
from ace.schemas.recognition.answers import CONTRACT, DEFAULT


def plan_for(corpus_path: str | None, thresholds_path: str | None, evaluator: str | None) -> Plan:
    """What is not given is built in: a corpus for the evaluator, thresholds for the corpus."""
    corpus = load_corpus(corpus_path, extended=evaluator != CONTRACT)
    thresholds = load_thresholds(thresholds_path, extended=corpus.extended)
    plan = Plan(corpus, thresholds)
    version = track("recognition").version(plan.contract, evaluator)
    if version.name != CONTRACT and thresholds.unstated:
        problem = f"the thresholds do not state {', '.join(thresholds.unstated)}"
        raise AceError(problem, "add each one; `ace recognition generate` writes an example")
    for sample in corpus.samples if version.name == DEFAULT else ():
        if sample.provenance.is_local:
            problem = f"the corpus: the reference of sample {sample.sample_id} is a private path"
            raise AceError(problem, "give a path within the project, or a public address")
    return plan


@contextmanager
def driver(
    adapter: Adapter,
    corpus: str | None = None,
    thresholds: str | None = None,
    evaluator: str | None = None,
) -> Iterator[Live | Recording]:
    plan = plan_for(corpus, thresholds, evaluator)
    if adapter.argv:
        conversation = RecognitionConversation(plan.corpus)
        yield Live(plan.opened("adapter"), plan.cases(), adapter.command(), conversation)
        return
    if adapter.resume:
        raise AceError("only an adapter's run can be resumed", "give --adapter-command")
    yield built_in_run(plan)


def built_in_run(plan: Plan) -> Recording:
    classifier = Classifier(built_in_registry())
    for sample in plan.corpus.samples:
        if inactive := sample.classes - set(classifier.active):
            problem = f"the corpus: sample {sample.sample_id} names the class {min(inactive)}"
            remedy = f"use one of {', '.join(classifier.active)}, or give --adapter-command"
            raise AceError(problem, remedy)
    with closing(recognise(classifier, plan.corpus, plan.cases())) as items:
        return Recording(plan.opened(BUILT_IN_SOURCE), [*items])
