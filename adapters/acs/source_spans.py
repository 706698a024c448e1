"""Where a function lies in a source file, and which of a file's lines a patch changes."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_NOT_CODE = re.compile(
    r"""\\[^\n]|//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`""",
    re.S,
)
"""Comments and strings, and an escaped character, which can only be in a regular expression."""


class Change(NamedTuple):
    file: str
    line: int
    """In the baseline: the line that is removed, or the one before which lines are inserted."""
    inserts: bool

    def within(self, lines: range) -> bool:
        return self.line in lines[self.inserts :]


def changes_of(patch: str) -> Iterator[Change]:
    """Lines that take the place of removed ones are no change of their own."""
    file, line, old, new, last = "", 0, 0, 0, " "
    for text in patch.split("\n"):
        mark = text[:1] or " "
        if (old > 0 or new > 0) and mark in " +-":
            if mark == "-" or (mark, last) == ("+", " "):
                yield Change(file, line, mark == "+")
            line, old, new = line + (mark != "+"), old - (mark != "+"), new - (mark != "-")
            last = mark
        elif hunk := _HUNK.match(text):
            old, new, last = int(hunk[2] or 1), int(hunk[3] or 1), " "
            line = int(hunk[1]) + (old == 0)
        elif text.startswith(("--- ", "+++ ")) and not text.startswith("/dev/null", 4):
            file = text[4:].partition("\t")[0].partition("/")[2]


def function_lines(source: str, suffix: str, name: str) -> range | None:
    """The lines, from 1, of `function` or `Class.method`: in Python, or in a language of braces."""
    if suffix == ".py":
        return _python_lines(source, name.split("."))
    code = _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source)
    owner, _, function = name.rpartition(".")
    start, end = 0, len(code)
    if owner:
        found = re.search(rf"\b(?:class|impl)\s+{re.escape(owner)}\b[^{{;]*\{{", code)
        if not found:
            return None
        start, end = found.end(), _closing(code, found.end() - 1)
    arrow, generics = r"(?:=\s*(?:async\s*)?)?", r"(?:<[^()]*>\s*)?"
    head = re.compile(rf"(?<![\w.$]){re.escape(function)}\s*{arrow}{generics}\(")
    for found in head.finditer(code, start, end):
        outermost = code.count("{", start, found.start()) == code.count("}", start, found.start())
        body = _body(code, _closing(code, found.end() - 1) + 1) if outermost else None
        if body is not None:
            first, last = (
                code.count("\n", 0, at) + 1 for at in (found.start(), _closing(code, body))
            )
            return range(first, last + 1)
    return None


def _python_lines(source: str, path: list[str]) -> range | None:
    """Names match across styles, so that `resolveApproval` finds `resolve_approval`."""

    def plain(name: str) -> str:
        return name[:1] + name[1:].replace("_", "").lower()

    try:
        node: ast.AST = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    for part in path:
        named = {plain(getattr(child, "name", "")): child for child in ast.iter_child_nodes(node)}
        if not part or plain(part) not in named:
            return None
        node = named[plain(part)]
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _closing(code: str, opening: int) -> int:
    depth = 0
    for bracket in re.compile(r"[(){}]").finditer(code, opening):
        depth += 1 if bracket[0] in "({" else -1
        if depth == 0:
            return bracket.start()
    return len(code)


def _body(code: str, at: int) -> int | None:
    """The brace that opens a body after a parameter list, past any braces of a return type."""
    before = ")"
    while at < len(code) and code[at] not in ";})":
        if code[at] == "{" and before not in ":|&<,":
            return at
        if code[at] in "({":
            at = _closing(code, at)
        before = code[at : at + 1].strip() or before
        at += 1
    return None
