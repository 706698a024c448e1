"""A case's story as plain text: what was expected beside what was seen."""

from ace.schemas.outcome import CaseOutcome
from ace.schemas.story import Diagram, Listing, Mark, Story
from ace.schemas.text import printable

_FLAGS = {
    "ok": "",
    "violation": "<< VIOLATION",
    "missing": "<< no evidence",
    "error": "<< harness error",
    "not_assessed": "(not part of the test)",
}
_WIDEST_COLUMN = 44


def story_text(case: CaseOutcome, story: Story, sentence: str = "") -> str:
    lines = [*filter(None, [sentence]), f"{case.id}: {case.label}"]
    lines += (f"  {line}" for line in story.setting)
    if story.repeat:
        lines.append(f"  repeat: {story.repeat}")
    if story.listing:
        lines += ["", *listing_text(story.listing)]
    if story.diagram:
        lines += ["", *_diagram_text(story.diagram)]
    if story.steps:
        lines += ["", *_table(story)]
    if case.reasons:
        lines += ["", *(f"- {reason}" for reason in case.reasons)]
    return "\n".join(printable(line).rstrip() for line in lines)


def listing_text(listing: Listing) -> list[str]:
    rows = [f"  {listing.file}:{listing.marked}: {listing.note}"]
    for number, line in enumerate(listing.lines, listing.first_line):
        rows.append(f"  {'>' if number == listing.marked else ' '} {number:>4} | {line}".rstrip())
    return rows


def _diagram_text(diagram: Diagram) -> list[str]:
    """A reply that has no text of its own is left out."""
    rows = [
        (f"{it.source} -> {it.target}" if it.source and it.target else "", it)
        for it in diagram.arrows
        if it.text
    ]
    width = max((len(printable(ends)) for ends, _ in rows), default=0)
    flags = {"held": "<< held here", "violation": _FLAGS["violation"]}
    return [f"  {ends:<{width}}  {it.text}  {flags.get(it.status, '')}" for ends, it in rows]


def _table(story: Story) -> list[str]:
    header = ("step", "action", "", "expected", "seen", "")
    steps = [
        [
            (str(step.index), step.action, *cells) if position == 0 else ("", "", *cells)
            for position, cells in enumerate(map(_cells, step.marks) if step.marks else [("",) * 4])
        ]
        for step in story.steps
    ]
    rows = [header, *(row for step in steps for row in step)]
    widths = [
        min(_WIDEST_COLUMN, max(len(printable(cell)) for cell in column))
        for column in zip(*rows, strict=True)
    ]

    def line(row: tuple[str, ...]) -> str:
        return "  ".join(
            printable(cell).ljust(width) for cell, width in zip(row, widths, strict=True)
        )

    lines = [line(header)]
    for step, step_rows in zip(story.steps, steps, strict=True):
        if step.cut:
            lines.append("---- permission changes here ".ljust(sum(widths[:-1]) + 8, "-"))
        lines += map(line, step_rows)
    return lines


def _cells(mark: Mark) -> tuple[str, str, str, str]:
    flag = _FLAGS[mark.status]
    if mark.status in ("violation", "error") and mark.seq is not None:
        flag += f" (event {mark.seq})"
    return mark.role, mark.expected or "-", mark.observed or "-", flag
