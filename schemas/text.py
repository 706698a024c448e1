"""Users' text stays text: in a terminal, in XML and in Markdown."""

import re

# Controls, line separators, bidirectional overrides, surrogates, and what XML cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# An underscore between two letters or digits starts no emphasis, so reason codes stay readable.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~#!$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")


def printable(text: str) -> str:
    """One line, with every control character spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    """`text` as literal Markdown, in a paragraph or a table cell."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
