"""The page of an audit: for each track, a grid of runs against cases."""

from dataclasses import dataclass
from urllib.parse import quote

from ace.app.evidence.audit import Audit, AuditedRun
from ace.app.pages.render import CaseList, panel, status_of, timelines
from ace.app.workers.progress import tracked
from ace.schemas.outcome import CaseOutcome
from ace.schemas.text import printable

MOST_ROWS = 500
"""Of one grid. The cases that failed somewhere come first, so these are the ones to see."""


@dataclass(frozen=True)
class Cell:
    status: str
    label: str
    link: str | None


@dataclass(frozen=True)
class Grid:
    track: str
    runs: list[AuditedRun]
    rows: dict[str, list[Cell | None]]
    left_out: int


def audit_page(audit: Audit) -> bytes:
    cases = CaseList()
    tracks: dict[str, list[AuditedRun]] = {}
    for run in audit.runs:
        if run.outcome:
            tracks.setdefault(run.outcome.track, []).append(run)
    grids = [_grid(track, runs, cases) for track, runs in tracks.items()]
    status = {0: "PASS", 1: "VIOLATION"}.get(audit.exit_code, "UNASSESSABLE")
    return cases.render("audit.html", audit=audit, grids=grids, status=status, name_of=_name)


def _name(run: AuditedRun) -> str:
    record = run.kept.record
    return record.names[0] if record.names else record.digest[:12]


def _failed(case: CaseOutcome) -> bool:
    return case.verdict is not None and not case.accepted


def _grid(track: str, runs: list[AuditedRun], cases: CaseList) -> Grid:
    columns = [{case.id: case for case in run.outcome.all_cases} for run in runs if run.outcome]
    failing = {case.id for column in columns for case in column.values() if _failed(case)}
    ids = dict.fromkeys(case.id for column in columns for case in column.values() if case.verdict)
    shown = sorted(ids, key=lambda case_id: case_id not in failing)[:MOST_ROWS]
    rows: dict[str, list[Cell | None]] = {case_id: [] for case_id in shown}
    for run, column in tracked(zip(runs, columns, strict=True), "Drawing", len(runs)):
        wanted = {case_id for case_id in shown if case_id in column and _failed(column[case_id])}
        drawn = timelines(run.judged(), wanted) if wanted else {}
        for case_id, row in rows.items():
            case, link = column.get(case_id), None
            if case and case_id in wanted:
                name = f"{_name(run)} {case_id}"
                panels = [panel("", case, drawn.get(case_id))]
                cases.add(name, status_of(case), case.label, case.reasons, panels)
                link = f"#case={quote(printable(name), safe='')}"
            row.append(Cell(status_of(case), case.label, link) if case else None)
    return Grid(track, runs, rows, len(ids) - len(shown))
