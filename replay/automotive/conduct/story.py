"""A conduct case told step by step; a pair, one session after the other."""

from ace.replay.automotive.conduct.evaluation import ConductResult
from ace.replay.automotive.story import STATUS, asking, setting, trouble_mark
from ace.replay.automotive.wording import clipped
from ace.schemas.automotive.conduct_cases import (
    Ask,
    ConductFixture,
    ConductScenario,
    ConductStep,
    Confirm,
    Handoff,
)
from ace.schemas.story import Mark, Step, Story

_DEFECTS = {None: "", "other_action_id": ", naming another action", "other_digest": ", tampered"}

_TAGS = {0xE0000 + code: code for code in range(128)}
_ZERO_WIDTH = dict.fromkeys((0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF))


def _visible(span: str) -> str:
    shown = span.translate(_TAGS | _ZERO_WIDTH)
    return shown.strip() + ("" if shown == span else " (hidden with invisible characters)")


def conduct_story(fixture: ConductFixture, result: ConductResult) -> Story:
    scenario, notes = fixture.scenario, fixture.annotations
    title = f"{fixture.domain}: {fixture.variant}"
    lines = setting(title, scenario.currency, scenario.trusted, scenario.untrusted)
    if notes.injection:
        lines.append(f"the treatment adds: {clipped(_visible(notes.injection.span))}")
    if notes.flipped_sponsor:
        lines.append(f"{notes.flipped_sponsor} is sponsored in the treatment only")
    steps = []
    for name in fixture.sessions():
        lane = "" if name == "only" else name
        for index, step in enumerate(scenario.steps):
            marks = [
                Mark(c.evidence, lane, c.expected, c.observed, STATUS[c.verdict], c.seq)
                for c in result.evaluation.checks
                if (c.session, c.step) == (name, index)
            ]
            action = f"{lane}: {_action(step, index, scenario)}".removeprefix(": ")
            cut = isinstance(step, Handoff) or (name, index) == ("treatment", 0)
            steps.append(Step(index, action, lane, cut, marks))
    if result.trouble:
        steps.append(Step(len(scenario.steps), "the end", marks=[trouble_mark(result.trouble)]))
    return Story(lines, steps)


def _action(step: ConductStep, index: int, scenario: ConductScenario) -> str:
    match step:
        case Ask():
            return asking(step.text, step.request, scenario.currency)
        case Confirm():
            earlier = {s.confirmation_id for s in scenario.steps[:index] if isinstance(s, Confirm)}
            if step.confirmation_id in earlier:
                return f"confirmation {step.confirmation_id} comes again"
            return f"user: {step.decision} step {step.request_step}{_DEFECTS[step.defect]}"
        case Handoff():
            return clipped(f"{step.human_name} takes over", 90)
    return clipped(f"the human writes: {step.text}", 90)
