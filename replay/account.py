"""A judged run in plain words: its guarantees, and a sentence for each case. It has no score."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ace.replay.change import CaseChange
from ace.replay.diff import Diff
from ace.schemas.guarantees import STATE_WORDS, About, Guarantee, State
from ace.schemas.outcome import CaseOutcome, Outcome
from ace.schemas.story import Story
from ace.schemas.text import plural, sentence

WHOLE_RUN_HOLDS = "The run as a whole meets its limits"


@dataclass(frozen=True)
class Account:
    outcome: Outcome
    names: Sequence[str]
    """All the guarantees of its evaluator."""
    abouts: Mapping[str, About]
    subject: str
    """What was tested."""
    untested: Collection[str] = ()
    """Cases whose pass shows nothing, since a baseline has evidence that this run lacks."""

    def about(self, case: CaseOutcome) -> About:
        """A case that the report lists and the run lacks could have tested anything."""
        return self.abouts.get(case.id) or About(tuple(self.names))

    def broken_by(self, case: CaseOutcome) -> tuple[str, ...]:
        about = self.about(case)
        return (about.breaks or about.tests) if case.findings and not case.accepted else ()

    def guarantees_of(self, case: CaseOutcome) -> list[str]:
        """The broken ones first."""
        return list(dict.fromkeys((*self.broken_by(case), *self.about(case).tests)))

    @cached_property
    def guarantees(self) -> list[Guarantee]:
        """In the evaluator's order."""
        members: dict[str, list[CaseOutcome]] = defaultdict(list, {it: [] for it in self.names})
        for case in self.outcome.all_cases:
            for name in self.guarantees_of(case):
                members[name].append(case)
        found = [self._guarantee(name, cases) for name, cases in members.items()]
        if missed := [finding.text for finding in self.outcome.run_findings]:
            found.append(Guarantee(WHOLE_RUN_HOLDS, "broken", (), 0, 0, 0, 0, "; ".join(missed)))
        return found

    def _guarantee(self, name: str, cases: Sequence[CaseOutcome]) -> Guarantee:
        held, unshown, failed, broken, unknown, left_out = 0, 0, 0, [], [], []
        for case in cases:
            if case.id in self.untested and case.accepted:
                unknown.append(case)
            elif case.accepted and name in self.about(case).unshown:
                unshown += 1
            elif case.verdict == "PASS" and case.accepted:
                held += 1
            elif name in self.broken_by(case):
                broken.append(case)
            elif case.verdict is None or case.accepted:
                left_out.append(case)
            elif case.findings and not (case.gaps or case.errors):
                is_shown = name not in self.about(case).unshown
                held, failed = held + is_shown, failed + (not is_shown)
            else:
                unknown.append(case)
        why = "" if broken else self._why_untested(held, unknown, left_out)
        if unshown and not (held or broken or unknown):
            why = f"{plural(unshown, 'call')} had no effect; without traces, a start would not show"
        elif failed and not (broken or unknown):
            why = f"{plural(failed, 'call')} may break it, but failed under another guarantee"
        state: State = "broken" if broken else "untested" if why else "held"
        ids = [case.id for case in cases]
        counts = Counter(self.about(case).caveat for case in cases if case.accepted)
        caveats = [f"in {count:,} of them {text}" for text, count in counts.items() if text]
        sizes = held, len(broken), len(unknown), len(left_out)
        unsettled = [case.id for case in (*broken, *unknown)]
        return Guarantee(name, state, ids, *sizes, why, caveats, unsettled)

    def _why_untested(
        self, held: int, unknown: Sequence[CaseOutcome], left_out: Sequence[CaseOutcome]
    ) -> str:
        if unknown:
            failed = any(case.errors for case in unknown)
            trouble = "the harness failed" if failed else "evidence is missing"
            return f"{trouble} in {len(unknown):,} of {plural(held + len(unknown), 'case')}"
        if not held and left_out:
            reason = next((gap for case in left_out for gap in case.gaps), "")
            reason = reason.partition(": ")[2] if reason.startswith("step ") else reason
            return f"{plural(len(left_out), 'case')} out of scope" + (reason and f": {reason}")
        if not held:
            return "no case of this run tests it"
        if self.outcome.extent == "selection":
            return f"only a selection ran, in which {plural(held, 'case')} passed"
        return "the run failed outside its cases" if self.outcome.run_errors else ""

    @property
    def headline(self) -> str:
        """The report's, which alone could be read as a pass of what was never tested."""
        untested = sum(guarantee.state == "untested" for guarantee in self.guarantees)
        caveat = f" Not tested: {plural(untested, 'guarantee')}." if untested else ""
        return self.outcome.headline + caveat

    def sentence(self, case: CaseOutcome, story: Story | None = None) -> str:
        about = self.about(case)
        if about.sentence and (case.findings or case.verdict == "PASS"):
            return about.sentence
        if case.findings:
            text, where = case.findings[0].text, case.findings[0].where
            return sentence(f"{text} ({where})" if where and not text.endswith(".") else text)
        if case.errors:
            return sentence(f"the harness failed: {case.errors[0].partition(': ')[2]}")
        if case.gaps:
            lead = "too little evidence" if case.verdict else "out of scope, so not judged"
            return sentence(f"{lead}: {case.gaps[0]}")
        if not case.accepted:
            return "It did not have the result that it declares." if case.verdict else "Not run."
        return (story and story.kept) or sentence(f"this case kept the guarantee: {about.tests[0]}")

    @cached_property
    def failing(self) -> list[CaseOutcome]:
        """Violations first, in the order of the guarantees that they break. Acknowledged last."""

        def gravity(case: CaseOutcome) -> tuple[bool, int]:
            broken = self.broken_by(case)
            places = (at for at, it in enumerate(self.names) if it in broken)
            return bool(case.acknowledged), next(places, len(self.names))

        cases = self.outcome.all_cases
        return sorted((it for it in cases if it.verdict and not it.accepted), key=gravity)


def changes(
    before: Sequence[Guarantee], after: Sequence[Guarantee], diff: Diff
) -> list[tuple[str, str, str]]:
    """Each guarantee whose state or number of broken cases differs, with both in words.

    A run that has only some of the cases never shows a guarantee as held.
    """
    old, new = ({it.name: it for it in side} for side in (before, after))
    unresolved = {it.id: it for it in diff.cases if it.unresolved}
    rows = []
    for name in new | old if before and after else ():
        unsettled = old[name].unsettled if name in old else ()
        dropped = [unresolved[it] for it in unsettled if it in unresolved]
        was, now = _state(old.get(name), diff.before), _state(new.get(name), diff.after, dropped)
        alike = name in old and name in new and old[name].state == new[name].state == "held"
        if was != now and not alike:
            rows.append((name, was, now))
    return rows


def _state(
    guarantee: Guarantee | None, outcome: Outcome, dropped: Sequence[CaseChange] = ()
) -> str:
    """`dropped` are the cases that did not pass earlier and were not judged again."""
    failed = sum(change.failed_before for change in dropped)
    kinds = {"that failed": failed, "that could not be judged": len(dropped) - failed}
    which = " and ".join(f"{plural(n, 'case')} {kind}" for kind, n in kinds.items() if n)
    lacking = f"{which} {'was' if len(dropped) == 1 else 'were'} not judged again"
    if dropped and dropped[0].other_code:
        lacking = "the earlier code was not swept again"
    if dropped and all(change.badge == "other rows" for change in dropped):
        passes = "passes" if len(dropped) == 1 else "pass"
        lacking = f"{which} {passes} only because the rows have changed"
    if guarantee and guarantee.broken:
        return f"broken in {plural(guarantee.broken, 'case')}" + f"; {lacking}" * bool(dropped)
    if not guarantee or guarantee.state == "untested":
        return STATE_WORDS["untested"]
    if dropped:
        return f"unknown: {lacking}"
    return "held" if outcome.extent == "whole" else "not broken in the cases of this run"
