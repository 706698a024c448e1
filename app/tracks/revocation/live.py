"""Recording a runtime live: what will be run is settled first, and only then is it started."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ace.adapters.revocation.conversation import RevocationConversation
from ace.app.files.corpus import OWN
from ace.app.runs.record import record
from ace.app.tracks.revocation import inputs
from ace.app.tracks.revocation.choice import choose
from ace.app.tracks.revocation.inputs import Plan
from ace.app.tracks.revocation.subjects import Setting, Subject
from ace.app.tracks.track import Adapter, Live
from ace.corpus.revocation import agents as agent_corpus
from ace.ledger.ledger import Ledger
from ace.oracles.revocation.agents import out_of_scope
from ace.replay.revocation.scope import hidden_from_probes
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import RunOpened
from ace.schemas.revocation import agents, case, layout
from ace.schemas.revocation.agents import AGENT_OPS, AgentCase
from ace.schemas.revocation.case import Corpus

_STAGING = ("double", "setup", "approve_starts")


def plan_run(setting: Setting, corpus: Path | None = None, *, probes: bool = False) -> Plan:
    """A run of the corpus in that file, or else of the default one.

    With `probes`, the cases that observation format 3 cannot show are marked as not run.
    """
    if setting.declared:
        return inputs.load_plan(replace(setting.declared, corpus=corpus), live=True)
    if path := corpus or inputs.default_corpus(setting.lock_path):
        chosen = inputs.read_corpus(path, AgentCase)
    else:
        chosen = agent_corpus.corpus() if setting.capabilities else inputs.read_corpus(None)
    name = str(path or OWN)
    plan = plan_corpus(setting, chosen, name)
    return _for_probes(plan, chosen) if probes else plan


def _for_probes(plan: Plan, corpus: Corpus) -> Plan:
    pairs = zip(corpus.cases, plan.cases, strict=True)
    asked = [schedule for schedule, record in pairs if not record.not_run]
    if further := [step.op for it in asked for step in it.steps if step.op in AGENT_OPS]:
        raise AceError(f"probes cannot show the step {further[0]}", "leave out --probes")
    hidden = {schedule.id for schedule in asked if hidden_from_probes(schedule)}
    if len(hidden) == len(corpus.cases):
        raise AceError(f"probes can show no case of {plan.corpus_name}", "leave out --probes")
    cases = [
        replace(it, not_run=layout.HIDDEN_FROM_PROBES) if it.id in hidden else it
        for it in plan.cases
    ]
    return replace(plan, cases=cases)


def plan_corpus(setting: Setting, corpus: Corpus, name: str = "") -> Plan:
    """Under `revocation-0.4.0`, unless the profile or a step needs the later contract."""
    profile = setting.capabilities
    later = profile or any(step.op in AGENT_OPS for it in corpus.cases for step in it.steps)
    opened = layout.open_run(
        corpus.sha256,
        layout.PINNED_LIVE if setting.pin else layout.EXTERNAL,
        contract=agents.CONTRACT if later else case.CONTRACT,
        sut=setting.pin.identity if setting.pin else None,
        lock=setting.lock,
        profile=setting.profile,
    )
    records = [
        layout.case_record(
            it, not_run=layout.OUT_OF_SCOPE if profile and out_of_scope(it, profile) else None
        )
        for it in corpus.cases
    ]
    return Plan(opened, records, name)


def live_run(subject: Subject, plan: Plan) -> Live:
    opened = plan.opened
    if subject.self_test:
        opened = opened.model_copy(update={"source": layout.SELF_TEST, "self_test": True})
    tool = subject.capabilities.tool if subject.capabilities else "async"
    return Live(opened, plan.cases, subject.command, RevocationConversation(tool, _staging(opened)))


@contextmanager
def driver(
    adapter: Adapter, corpus: Path | None = None, probes: bool = False, **options: Any
) -> Iterator[Live]:
    """`options` are those of `choose`."""
    choice = choose(adapter, probes=probes, **options)
    plan = plan_run(choice.setting, corpus, probes=probes)
    with choice.installed() as subject:
        yield live_run(subject, plan)


def record_cases(ledger: Ledger, subject: Subject, cases: Iterable[JsonObject]) -> str:
    """Record corpus lines that are in no file."""
    corpus = Corpus.of(map(AgentCase.model_validate, cases))
    return record(ledger, live_run(subject, plan_corpus(subject.setting, corpus)))


def _staging(opened: RunOpened) -> dict[str, JsonObject]:
    extras = opened.supplement.content["cases"] if opened.supplement else ()
    return {it["id"]: {name: it[name] for name in _STAGING if name in it} for it in extras}
