"""What the pages share: a list of cases that open into timelines, and the template around it.

Users' text reaches a page in two ways only: through Jinja2's escaping, or as JSON that the script
puts into text nodes. The page's own policy forbids every request and every other script.
"""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ace.replay.evaluator import Judged
from ace.schemas.canonical import Json, JsonObject, canonical
from ace.schemas.events import Case
from ace.schemas.outcome import CaseOutcome
from ace.schemas.story import Mark
from ace.schemas.text import printable

TEMPLATES = Path(__file__).with_name("templates")
CHUNK_CASES = 100
"""Timelines are compressed this many at a time, and unpacked only when one of them is opened."""

SIGNS = {
    "VIOLATION": "✖",
    "HARNESS_ERROR": "!",
    "UNASSESSABLE": "?",
    "PASS": "✓",
    "out of scope": "○",
    "regression": "▼",
    "change": "◆",
    "improvement": "▲",
}
"""Each status has a sign as well as a colour. Lists show the statuses in this order."""


def status_of(case: CaseOutcome) -> str:
    return case.verdict or "out of scope"


def panel(title: str, outcome: CaseOutcome | None, timeline: JsonObject | None) -> JsonObject:
    """One side of an opened case."""
    return {
        "title": printable(title),
        "status": status_of(outcome) if outcome else "out of scope",
        "label": outcome.label if outcome else "not in this run",
        "reasons": [printable(reason) for reason in outcome.reasons] if outcome else [],
        "timeline": timeline,
    }


def timeline(judged: Judged[Any], case: Case) -> JsonObject:
    story = judged.evaluator.story(case)
    hashes = {event.seq: event.hash for event in case.events}

    def drawn(mark: Mark) -> JsonObject:
        offending = mark.status in ("violation", "error") and mark.seq in hashes
        return {
            "role": mark.role,
            "lane": printable(mark.lane),
            "expected": mark.expected and printable(mark.expected),
            "observed": mark.observed and printable(mark.observed),
            "status": mark.status,
            "event": [mark.seq, hashes[mark.seq]] if offending and mark.seq else None,
        }

    steps = [
        {
            "index": step.index,
            "action": printable(step.action),
            "cut": step.cut,
            "marks": [drawn(mark) for mark in step.marks],
        }
        for step in story.steps
    ]
    return {"setting": [printable(line) for line in story.setting], "steps": steps}


def timelines(judged: Judged[Any], case_ids: set[str]) -> dict[str, JsonObject]:
    return {case.id: timeline(judged, case) for case in judged.cases() if case.id in case_ids}


class CaseList:
    """The rows of a page. What a row opens into is packed away as it is added."""

    def __init__(self) -> None:
        self._rows: list[JsonObject] = []
        self._chunks: list[str] = []
        self._pending: list[Json] = []

    def add(self, name: str, status: str, label: str, why: Sequence[str], panels: Json) -> None:
        place = [len(self._chunks), len(self._pending)]
        row = {"name": printable(name), "status": status, "label": printable(label), "at": place}
        self._rows.append(row | {"why": [printable(line) for line in why]})
        self._pending.append(panels)
        if len(self._pending) == CHUNK_CASES:
            self._pack()

    def _pack(self) -> None:
        packed = gzip.compress(canonical(self._pending), 6, mtime=0)
        self._chunks.append(base64.b64encode(packed).decode())
        self._pending = []

    def render(self, template: str, **values: object) -> bytes:
        if self._pending:
            self._pack()
        rows = sorted(self._rows, key=lambda row: list(SIGNS).index(row["status"]))
        data = canonical({"rows": rows, "chunks": self._chunks, "signs": [*SIGNS.items()]}).decode()
        style, script = ((TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
        environment = Environment(
            loader=FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=lambda value: printable(value) if type(value) is str else value,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = environment.get_template(template).render(
            **values,
            signs=SIGNS,
            rows=rows,
            # Without a "<", nothing in the data can end its element.
            data=Markup(data.replace("<", "\\u003c")),
            style=Markup(style),
            script=Markup(script),
            policy=f"default-src 'none'; style-src {_allow(style)}; script-src {_allow(script)}",
        )
        return page.encode()


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
