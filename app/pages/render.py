"""What the pages share: a list of cases that open into timelines, and the template around it.

Users' text reaches a page in two ways only: through Jinja2's escaping, or as JSON that the script
puts into text nodes. The page's own policy forbids every request and every other script.
"""

import base64
import gzip
import hashlib
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ace.replay.account import Account
from ace.replay.evaluator import Judged
from ace.schemas.canonical import Json, JsonObject, canonical
from ace.schemas.events import Case
from ace.schemas.guarantees import STATE_WORDS, title
from ace.schemas.outcome import CaseOutcome
from ace.schemas.story import Mark, Story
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
    "fails": "✖",
    "known": "✖",
    "not judged": "?",
    "still fails": "✖",
    "fixed": "▲",
    "now judged": "✓",
    "other code": "?",
    "other rows": "?",
    "change": "◆",
    "new": "+",
    "newly in scope": "+",
    "passes": "✓",
    "gone": "○",
}
"""Each status has a sign as well as a colour. Lists show the statuses in this order."""
_STATE_SIGNS = {"broken": "✖", "untested": "○", "held": "✓"}
_ASSETS = ("page.css", "story.js", "grid.js", "page.js")

Drawn = tuple[Story, JsonObject]
"""A case's story, and the same for the page's script."""


def status_of(case: CaseOutcome) -> str:
    return case.verdict or "out of scope"


def panel(
    title: str,
    case: CaseOutcome | None,
    account: Account | None,
    drawn: Drawn | None,
    said: Sequence[str] = (),
    absence: str = "",
) -> JsonObject:
    """One side of an opened case. A report alone has no `account`, and nothing to draw.

    Nothing is drawn for an absent case, since its id may have passed to another point of a sweep.
    """
    story, timeline = drawn if case and drawn else (None, None)
    sentence = absence if case is None else account.sentence(case, story) if account else ""
    return {
        "title": printable(title),
        "status": status_of(case) if case else "out of scope",
        "label": case.label if case else "not in this run",
        "sentence": printable(sentence),
        "reasons": [printable(reason) for reason in (*case.reasons, *said)] if case else [],
        "timeline": timeline,
    }


def draw(judged: Judged[Any], case: Case) -> Drawn:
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
            "at": None if step.at_ms is None else [step.at_ms, step.until_ms],
            "marks": [drawn(mark) for mark in step.marks],
        }
        for step in story.steps
    ]
    listing = story.listing and asdict(story.listing) | {
        "file": printable(story.listing.file),
        "lines": [printable(line.expandtabs()) for line in story.listing.lines],
    }
    setting = [printable(line) for line in story.setting]
    diagram = story.diagram and {
        "parties": [printable(party) for party in story.diagram.parties],
        "arrows": [
            [*map(printable, (it.text, it.source, it.target)), it.is_reply, it.status]
            for it in story.diagram.arrows
        ],
    }
    pictures = {"listing": listing, "diagram": diagram}
    repeat = story.repeat and printable(story.repeat)
    return story, {"setting": setting, "steps": steps, "repeat": repeat, **pictures}


def draw_some(judged: Judged[Any], case_ids: Container[str]) -> dict[str, Drawn]:
    return {case.id: draw(judged, case) for case in judged.cases() if case.id in case_ids}


class CaseList:
    """The rows of a page. What a row opens into is packed away as it is added."""

    def __init__(self, order: Mapping[str, int] | None = None) -> None:
        """`order` places rows of one status, by their names."""
        self._order = order or {}
        self._rows: list[JsonObject] = []
        self._names: dict[str, int] = {}
        self._chunks: list[str] = []
        self._pending: list[Json] = []

    def add(
        self,
        name: str,
        status: str,
        label: str,
        why: Sequence[str],
        panels: Json,
        *,
        family: str = "",
        guarantees: Sequence[str] = (),
        listed: bool = True,
    ) -> None:
        """A row that is not `listed` is reached only by a link."""
        self._rows.append(
            {
                "name": printable(name),
                "status": status,
                "label": printable(label),
                "family": printable(family),
                "tests": [self._names.setdefault(it, len(self._names)) for it in guarantees],
                "why": [printable(line) for line in why],
                "listed": listed,
                "at": [len(self._chunks), len(self._pending)],
            }
        )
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
        rows = sorted(
            self._rows,
            key=lambda row: (list(SIGNS).index(row["status"]), self._order.get(row["name"], 0)),
        )
        data = canonical(
            {
                "rows": rows,
                "chunks": self._chunks,
                "signs": [*SIGNS.items()],
                "guarantees": [*map(title, self._names)],
            }
        ).decode()
        style, *scripts = ((TEMPLATES / name).read_text("utf-8") for name in _ASSETS)
        script = "\n".join(scripts)
        environment = Environment(
            loader=FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=lambda value: printable(value) if type(value) is str else value,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"code": _with_code, "guarantee": title}
        page = environment.get_template(template).render(
            **values,
            signs=SIGNS | _STATE_SIGNS,
            states=STATE_WORDS,
            rows=rows,
            # Without a "<", nothing in the data can end its element.
            data=Markup(data.replace("<", "\\u003c")),
            style=Markup(style),
            script=Markup(script),
            policy=f"default-src 'none'; style-src {_allow(style)}; script-src {_allow(script)}",
        )
        return page.encode()


def _with_code(text: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = enumerate(re.split("`([^`]+)`", printable(text)))
    return Markup().join(Markup("<code>{}</code>").format(it) if at % 2 else it for at, it in parts)


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
