"""One case of a run, told step by step."""

from dataclasses import dataclass
from typing import Any

from ace.app.sources import suggest
from ace.replay.evaluator import Judged
from ace.schemas.errors import AceError
from ace.schemas.outcome import CaseOutcome
from ace.schemas.story import Story


@dataclass(frozen=True)
class Told:
    outcome: CaseOutcome
    story: Story


def tell(judged: Judged[Any], case_id: str) -> Told:
    outcomes = {case.id: case for case in judged.outcome.all_cases}
    if case_id not in outcomes:
        remedy = suggest(case_id, outcomes, f"`ace show {judged.digest[:12]}` lists them")
        raise AceError(f"run {judged.digest[:12]} has no case {case_id}", remedy)
    stories = [judged.evaluator.story(case) for case in judged.cases() if case.id == case_id]
    return Told(outcomes[case_id], stories[0] if stories else Story((), ()))
