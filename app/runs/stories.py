"""One case of a run, told step by step."""

from dataclasses import dataclass
from typing import Any

from ace.app.runs.sources import suggest
from ace.replay.evaluator import Judged
from ace.schemas.errors import AceError
from ace.schemas.outcome import CaseOutcome
from ace.schemas.story import Story


@dataclass(frozen=True)
class Told:
    outcome: CaseOutcome
    story: Story
    sentence: str


def tell(judged: Judged[Any], case_id: str) -> Told:
    outcomes = {case.id: case for case in judged.outcome.all_cases}
    if case_id not in outcomes:
        remedy = suggest(case_id, outcomes, f"`ace show {judged.digest[:12]} --all` lists them")
        raise AceError(f"run {judged.digest[:12]} has no case {case_id}", remedy)
    case, story = outcomes[case_id], stories(judged, {case_id})[case_id]
    return Told(case, story, judged.account.sentence(case, story))


def stories(judged: Judged[Any], case_ids: set[str]) -> dict[str, Story]:
    """In one pass over the run. A case that the report lists and the run lacks has no steps."""
    told = {case.id: judged.evaluator.story(case) for case in judged.cases() if case.id in case_ids}
    return dict.fromkeys(case_ids, Story((), ())) | told
