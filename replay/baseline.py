"""Gating on a baseline: known violations stand, and only what got worse fails."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ace.replay.account import Account
from ace.replay.diff import Diff, compare
from ace.schemas.errors import AceError
from ace.schemas.guarantees import About
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, Verdict, exit_code
from ace.schemas.text import plural

WHOLE_RUN = "(the run as a whole)"
_DROPPED = "this run did not judge the case, which the baseline has as {}"

_EXITS = {
    0: "nothing regressed against the baseline.",
    1: "something regressed against the baseline.",
    2: "no case was assessed, so the baseline vouches for nothing.",
}


@dataclass(frozen=True)
class Standing:
    """How a command ends: by its outcome alone, or by what changed since a baseline."""

    outcome: Outcome
    diff: Diff | None = None

    @property
    def assessed(self) -> bool:
        return any(case.assessed for case in self.outcome.all_cases)

    @property
    def exit_code(self) -> int:
        if self.diff is None:
            return self.outcome.exit_code
        return exit_code(violation=self.diff.regressed, invalid=not self.assessed)

    @property
    def exit_meaning(self) -> str:
        if self.diff is None:
            return self.outcome.exit_meaning
        regressions = self.diff.going("regression")
        if regressions and not self.diff.run_regressions:
            worse = [it for it in regressions if not it.is_control]
            cases = plural(len(worse), "case")
            if worse and all(it.badge == "not judged" for it in worse):
                return f"this run did not judge {cases} of the baseline."
            if worse and all(it.badge == "fails" for it in worse):
                return (
                    f"the baseline has only some of the cases, and lacks {cases} not passing now."
                )
            if not any(
                it.gained or it.more_effects or (it.after and it.after.assessed)
                for it in regressions
            ):
                return "there is no new violation, but some of this run could not be judged."
        known = sum(bool(it.findings) and not it.accepted for it in self.outcome.all_cases)
        remain = f" Still failing: {plural(known, 'case')}." * (known > 0 and self.exit_code == 0)
        unresolved = Counter(it.words for it in self.diff.cases if it.unresolved and it.after)
        remain += "".join(
            f" {it.capitalize()}: {plural(n, 'case')}." for it, n in unresolved.items()
        )
        return _EXITS[self.exit_code] + remain

    def qualified(self, account: Account) -> Account:
        """A case that failed in the baseline, and passes without a test, holds no guarantee."""
        changes = self.diff.cases if self.diff else ()
        untested = {it.id: it for it in changes if it.unresolved and it.after and not it.other_code}
        if not untested:
            return account
        abouts = dict(account.abouts)
        for case_id in untested.keys() & abouts.keys():
            codes = (finding.code for finding in untested[case_id].lost)
            needed = (name for code in codes for name in self.outcome.provoked_by.get(code, ()))
            tests = tuple(dict.fromkeys((*abouts[case_id].tests, *needed)))
            abouts[case_id] = abouts[case_id]._replace(tests=tests)
        return replace(account, abouts=abouts, untested=untested.keys())

    @property
    def notes(self) -> list[str]:
        if self.diff is None:
            return []
        theirs, ours = self.diff.before.evaluator, self.outcome.evaluator
        if theirs == ours:
            return self.diff.notes
        return [
            f"The baseline was judged by another evaluator, {theirs}, and this run by {ours}, so "
            "nothing counts as fixed. To renew it, run the accepted version with "
            "--out DIR and keep DIR/report.json as the baseline."
        ]

    @property
    def dropped(self) -> list[CaseOutcome]:
        """Cases that fail the baseline by having no verdict now, each as a failing case."""
        return [
            CaseOutcome(change.id, "UNASSESSABLE", gaps=[_DROPPED.format(change.before.label)])
            for change in (self.diff.going("regression") if self.diff else ())
            if change.before and not (change.after and change.after.verdict)
        ]

    def whole_run(self, *, explained: bool) -> CaseOutcome | None:
        """What keeps the run from passing and is no one case's doing, as one more case.

        So a list of cases is never all green unless the exit code is 0. `explained` says that
        some case fails already.
        """
        outcome, code = self.outcome, self.exit_code
        if outcome.run_findings or outcome.run_errors:
            verdict: Verdict = "HARNESS_ERROR" if outcome.run_errors else "VIOLATION"
            return CaseOutcome(WHOLE_RUN, verdict, outcome.run_findings, errors=outcome.run_errors)
        if explained or code == 0:
            return None
        words = f"{outcome.headline} Exit {code}: {self.exit_meaning}"
        if code == 1:
            return CaseOutcome(WHOLE_RUN, "VIOLATION", [Finding("run_failed", "", words)])
        partial = code == 3 and self.assessed
        if partial and any(case.verdict is None for case in outcome.all_cases):
            return None
        return CaseOutcome(WHOLE_RUN, None if partial else "UNASSESSABLE", gaps=[words])


def standing(
    outcome: Outcome, baseline: Outcome | None = None, abouts: Mapping[str, About] | None = None
) -> Standing:
    if baseline and baseline.track != outcome.track:
        problem = f"the baseline is of the {baseline.track} track, and this run of {outcome.track}"
        raise AceError(problem, "give --baseline a report of the same track")
    return Standing(outcome, compare(baseline, outcome, abouts) if baseline else None)
