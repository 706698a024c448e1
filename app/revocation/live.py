"""Recording a runtime live: what will be run is settled first, and only then is it started."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ace.adapters.revocation.conversation import RevocationConversation
from ace.app.recording import record_live
from ace.app.revocation import inputs
from ace.app.revocation.inputs import Plan
from ace.app.revocation.subjects import Setting, Subject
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
        chosen = agent_corpus.corpus() if setting.capabilities else inputs.own_corpus()
    name = str(path or inputs.OWN_CORPUS)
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


def record_plan(
    ledger: Ledger,
    subject: Subject,
    plan: Plan,
    resume: str | None = None,
    *,
    resumable: bool = False,
) -> str:
    """Only a run that is not a gate's member is `resumable`."""
    opened = plan.opened
    if subject.self_test:
        opened = opened.model_copy(update={"source": layout.SELF_TEST, "self_test": True})
    tool = subject.capabilities.tool if subject.capabilities else "async"
    conversation = RevocationConversation(tool, _staging(opened))
    return record_live(
        ledger, opened, subject.command, conversation, plan.cases, resume, resumable=resumable
    )


def record_cases(ledger: Ledger, subject: Subject, cases: Iterable[JsonObject]) -> str:
    """Record corpus lines that are in no file."""
    corpus = Corpus.of(map(AgentCase.model_validate, cases))
    return record_plan(ledger, subject, plan_corpus(subject.setting, corpus))


def _staging(opened: RunOpened) -> dict[str, JsonObject]:
    extras = opened.supplement.content["cases"] if opened.supplement else ()
    return {it["id"]: {name: it[name] for name in _STAGING if name in it} for it in extras}
