"""What changed: between two runs or reports, or for stored runs under another evaluator or ace.

Two sides are the same when their verdicts, findings and exit codes are. Inputs that differ are
told, but are no difference by themselves: a new evaluator is expected to have another name.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ace.app.compare.baselines import REPORT_LIMIT, is_report_file
from ace.app.files.reader import read_json
from ace.app.runs.judge import judge
from ace.app.runs.rejudge import Answer, Question, rejudge, stored_answer
from ace.app.runs.sources import WITHIN, open_kept, open_source
from ace.app.runs.stories import stories
from ace.app.tracks.registry import check_version, read_report, track
from ace.app.workers.executor import INLINE, Executor, open_executor
from ace.ledger.kept import Kept, whole_ledger
from ace.ledger.keys import Keys
from ace.ledger.ledger import Ledger
from ace.replay import account
from ace.replay.diff import Diff, compare
from ace.replay.evaluator import Judged
from ace.replay.parting import Parting, first_parting
from ace.schemas.canonical import sha256
from ace.schemas.errors import AceError, Tampered
from ace.schemas.guarantees import Guarantee
from ace.schemas.outcome import Outcome

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    label: str
    outcome: Outcome
    report_sha256: str
    run: str | None = None
    """Its digest. None for a report file."""
    judged: Callable[[], Judged[Any]] | None = None
    """The whole replay, where this ace's replay is what the side shows."""
    guarantees: Sequence[Guarantee] = ()
    """A report alone does not say what its cases test."""


@dataclass(frozen=True)
class Comparison:
    before: Side
    after: Side
    diff: Diff
    partings: Mapping[str, Parting] = field(default_factory=dict)
    """By case, for the changed cases that two runs both recorded."""

    @property
    def guarantees(self) -> list[tuple[str, str, str]]:
        """Those that changed, each with its state before and after."""
        return account.changes(self.before.guarantees, self.after.guarantees, self.diff)

    @property
    def different(self) -> bool:
        diff, before, after = self.diff, self.before.outcome, self.after.outcome
        changed = diff.cases or diff.run_gained or diff.run_lost
        errors = bool(before.run_errors) != bool(after.run_errors)
        return bool(changed) or errors or before.exit_code != after.exit_code


@dataclass
class Survey:
    """Stored runs, each compared with itself as something else judges it."""

    comparisons: list[Comparison] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The digests of the runs whose contract the evaluator is not for."""
    problems: list[str] = field(default_factory=list)
    tampered: bool = False

    @property
    def changed(self) -> list[Comparison]:
        """Those with a regression first."""
        different = [one for one in self.comparisons if one.different]
        return sorted(different, key=lambda one: not one.diff.regressed)

    @property
    def exit_code(self) -> int:
        return 1 if self.changed or self.tampered else 2 if self.problems else 0


def diff(
    ledger: Ledger,
    before: str | Path,
    after: str | Path,
    keys: Keys = (),
    *,
    evaluator: str | None = None,
    jobs: int = 1,
) -> Comparison:
    """Each side is a SOURCE, which is judged anew, or a `report.json`."""
    with open_executor(jobs) as executor:

        def side(source: str) -> Side:
            if WITHIN not in source and is_report_file(source):
                return _report_file(source, keys)
            judged = judge(open_source(ledger, source, keys), evaluator, executor, keep=False)
            report = sha256(judged.report_bytes)
            return Side(
                source,
                judged.outcome,
                report,
                judged.digest,
                lambda: judged,
                judged.account.guarantees,
            )

        old, new = side(str(before)), side(str(after))
    if old.outcome.track != new.outcome.track:
        tracks = f"{before} is of the {old.outcome.track} track, and {after} of {new.outcome.track}"
        raise AceError(tracks, "compare two runs of the same track")
    changes = compare(old.outcome, new.outcome, new.judged().abouts if new.judged else None)
    return Comparison(old, new, changes, _partings(old, new, changes))


def _report_file(source: str, keys: Keys) -> Side:
    file = read_json(source, limit=REPORT_LIMIT)
    if keys:
        log.warning("%s: no signature was checked, because a report has none", file.name)
    return Side(file.name, read_report(file.value, file.name), file.sha256)


def _partings(before: Side, after: Side, changes: Diff) -> dict[str, Parting]:
    recorded = [
        change.id
        for change in changes.cases
        if change.before and change.before.verdict and change.after and change.after.verdict
    ]
    if not (recorded and before.judged and after.judged):
        return {}
    old, new = (stories(judged(), set(recorded)) for judged in (before.judged, after.judged))
    found = {case: first_parting(old[case], new[case]) for case in recorded}
    return {case: parting for case, parting in found.items() if parting}


def diff_judges(
    ledger: Ledger,
    source: str | Path | None,
    keys: Keys = (),
    *,
    before: str | None = None,
    after: str | None = None,
    harness: str | None = None,
    jobs: int = 1,
) -> Survey:
    """One run, or with None every run of the ledger, as two evaluators or two builds judge it.

    Without `before`, the run's first stored report is the earlier side. The later side is judged
    by `after`, in the build `harness` if one is named.
    """
    ours = [name for name in (before, None if harness else after) if name]
    for name in ours:
        check_version(name)
    if keys and source is None:
        raise AceError("a ledger has no signature to check", "name an archive, or leave out --key")
    survey = Survey()
    if source is None:
        runs = []
        for run in whole_ledger(ledger)[0]:
            if _is_for(run, ours):
                runs.append(run)
            else:
                survey.skipped.append(run.record.digest)
    else:
        runs = [open_kept(ledger, source, keys)]
    if not runs:
        problem = f"{ledger.name}: has no sealed run{' that this can judge' * bool(survey.skipped)}"
        raise AceError(problem, "`ace runs` lists them with their contracts")
    with open_executor(jobs) as executor:
        earlier = _earlier_sides(runs, before, executor)
        questions = [Question(run.stored, after) for run in runs]
        if harness:
            from ace.app.compare.harness import (
                ask_harness,  # The one part of diff that runs programs.
            )

            later = ask_harness(harness, questions, jobs)
        else:
            later = rejudge(questions, executor)
    for run, old, answer in zip(runs, earlier, later, strict=True):
        new = answer if isinstance(answer, AceError) else _judged_side(run, answer, harness)
        if isinstance(old, Side) and isinstance(new, Side):
            same = old.report_sha256 == new.report_sha256
            changes = compare(new.outcome if same else old.outcome, new.outcome)
            if changes.cases and not old.guarantees:
                old = _with_guarantees(old, run)
            survey.comparisons.append(Comparison(old, new, changes))
        elif source is None:
            survey.problems.append(f"run {run.record.digest[:12]}: {_refusal(old, new)}")
            survey.tampered |= isinstance(old, Tampered) or isinstance(new, Tampered)
        else:
            raise _refusal(old, new)
    return survey


def _refusal(*sides: Side | AceError) -> AceError:
    return next(side for side in sides if isinstance(side, AceError))


def _is_for(run: Kept, evaluators: Sequence[str]) -> bool:
    try:
        for name in evaluators:
            track(run.record.track).version(run.record.contract, name)
    except AceError:
        return False
    return True


def _earlier_sides(
    runs: Sequence[Kept], evaluator: str | None, executor: Executor
) -> list[Side | AceError]:
    unreported = [run for run in runs if evaluator or not run.record.reports]
    answers = iter(rejudge([Question(run.stored, evaluator) for run in unreported], executor))

    def side(run: Kept) -> Side | AceError:
        if evaluator or not run.record.reports:
            answer = next(answers)
            return answer if isinstance(answer, AceError) else _judged_side(run, answer)
        try:
            stored = stored_answer(run, run.record.reports[0].sha256)
        except AceError as error:
            return error
        label = f"{_name(run)}, its stored report by {run.record.reports[0].harness}"
        return Side(label, stored.outcome, stored.report_sha256, run.record.digest)

    return [side(run) for run in runs]


def _judged_side(run: Kept, answer: Answer, harness: str | None = None) -> Side:
    label = f"{_name(run)}, judged {f'by {_build(harness)}' if harness else 'now'}"
    again = None if harness else partial(judge, run.stored, answer.outcome.evaluator, keep=False)
    digests = answer.report_sha256, run.record.digest
    return Side(label, answer.outcome, *digests, again, answer.guarantees)


def _build(harness: str) -> str:
    from ace.adapters.pinning.tools import without_credentials

    return f"the ace of {without_credentials(harness)}"


def _with_guarantees(stored: Side, run: Kept) -> Side:
    """They are known if this ace makes the same report."""
    [again] = rejudge([Question(run.stored, stored.outcome.evaluator)], INLINE)
    if isinstance(again, Answer) and again.report_sha256 == stored.report_sha256:
        return replace(stored, guarantees=again.guarantees)
    return stored


def _name(run: Kept) -> str:
    return run.record.names[0] if run.record.names else f"run {run.record.digest[:12]}"
