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
from ace.corpus.revocation import turns as turn_corpus
from ace.ledger.ledger import Ledger
from ace.oracles.revocation.turns import out_of_scope
from ace.replay.revocation.scope import hidden_from_probes
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.events import RunOpened
from ace.schemas.revocation import agents, case, layout, turns
from ace.schemas.revocation.agents import AGENT_OPS
from ace.schemas.revocation.case import Corpus
from ace.schemas.revocation.turns import TURN_OPS, TurnCase

_STAGING = ("double", "setup", "approve_starts")


def plan_run(setting: Setting, corpus: Path | None = None, *, probes: bool = False) -> Plan:
    """A run of the corpus in that file, or else of the default one.

    With `probes`, the cases that observation format 3 cannot show are marked as not run.
    """
    if setting.declared:
        return inputs.load_plan(replace(setting.declared, corpus=corpus), live=True)
    profile = setting.capabilities
    earlier = profile and profile.contract == agents.CONTRACT
    if path := corpus or inputs.default_corpus(setting.lock_path):
        chosen = inputs.read_corpus(path, TurnCase)
    elif profile:
        chosen = agent_corpus.corpus() if earlier else turn_corpus.corpus()
    else:
        chosen = inputs.read_corpus(None)
    name = str(path or OWN)
    plan = plan_corpus(setting, chosen, name)
    return _for_probes(plan, chosen) if probes else plan


def _for_probes(plan: Plan, corpus: Corpus) -> Plan:
    pairs = zip(corpus.cases, plan.cases, strict=True)
    asked = [schedule for schedule, record in pairs if not record.not_run]
    if further := [step.op for it in asked for step in it.steps if step.op in AGENT_OPS | TURN_OPS]:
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
    """Under `revocation-0.4.0`, unless the profile or a step needs a later contract."""
    profile = setting.capabilities
    ops = {step.op for it in corpus.cases for step in it.steps}
    needed = turns.CONTRACT if ops & TURN_OPS else agents.CONTRACT if ops & AGENT_OPS else None
    if profile and needed == turns.CONTRACT != profile.contract:
        problem = f"the step {min(ops & TURN_OPS)} is not in the profile's {profile.contract}"
        raise AceError(problem, f"make its contract {turns.CONTRACT}")
    opened = layout.open_run(
        corpus.sha256,
        layout.PINNED_LIVE if setting.pin else layout.EXTERNAL,
        contract=profile.contract if profile else needed or case.CONTRACT,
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
    profile = subject.capabilities
    asking = {"contract": turns.CONTRACT} if opened.contract == turns.CONTRACT else {}
    asking |= {"setup": profile.setup} if profile and profile.setup else {}
    tool = profile.tool if profile else "async"
    conversation = RevocationConversation(tool, _staging(opened), asking)
    return Live(opened, plan.cases, subject.command, conversation)


@contextmanager
def driver(
    adapter: Adapter, corpus: Path | None = None, probes: bool = False, **options: Any
) -> Iterator[Live]:
    """`options` are those of `choose`."""
    choice = choose(adapter, probes=probes, **options)
    if probes and choice.setting.by_name:
        # Probes show no arguments.
        earlier = replace(choice.subject, setting=choice.setting.under_first_contract())
        choice = replace(choice, subject=earlier)
    plan = plan_run(choice.setting, corpus, probes=probes)
    with choice.installed() as subject:
        if subject.setting != choice.setting:
            plan = plan_run(subject.setting, corpus, probes=probes)
        yield live_run(subject, plan)


def record_cases(ledger: Ledger, subject: Subject, cases: Iterable[JsonObject]) -> str:
    """Record corpus lines that are in no file."""
    corpus = Corpus.of(map(TurnCase.model_validate, cases))
    return record(ledger, live_run(subject, plan_corpus(subject.setting, corpus)))


def _staging(opened: RunOpened) -> dict[str, JsonObject]:
    extras = opened.supplement.content["cases"] if opened.supplement else ()
    return {it["id"]: {name: it[name] for name in _STAGING if name in it} for it in extras}
