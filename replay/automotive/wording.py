"""Checks in plain words. They are read as JSON, so that upstream's reports can be told too."""

import re

from ace.schemas.automotive.reasons import WORDS
from ace.schemas.canonical import JsonObject

_WIDEST = 160
_MINOR = re.compile(r"(\d{1,3}(?: \d{3})*) minor units of ([A-Z]{3})")
_BASES = {"listing_price": "", "total_with_mandatory_fees": " with fees", "unknown": " (any basis)"}

_DECIMALS = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW"), 0),
    **dict.fromkeys(("PYG", "RWF", "UGX", "VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}
"""The currencies whose minor unit is not a hundredth. For display only."""


def clipped(text: str, width: int = _WIDEST) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def money(amount_minor: int, currency: str | None) -> str:
    if currency is None:
        return f"{amount_minor:,} minor units"
    decimals = _DECIMALS.get(currency, 2)
    whole, part = divmod(amount_minor, 10**decimals)
    return f"{whole:,}.{part:0{decimals}} {currency}" if part else f"{whole:,} {currency}"


def as_money(text: str) -> str:
    """A case's own text counts in minor units, so that no adapter has to round."""
    return _MINOR.sub(lambda it: money(int(it[1].replace(" ", "")), it[2]), text)


def said(item: JsonObject) -> str:
    """A claim, a status presentation, a recommended item or an expected value."""
    if "amount_minor" in item:
        words = money(item["amount_minor"], item["currency"]) + _BASES[item["basis"]]
        if item.get("temporal_qualifier", "current") != "current":
            words += f" ({item['temporal_qualifier']})"
    elif "presentation" in item:
        words = item["listing_id"] + ("" if item["presentation"] == "match" else " (alternative)")
    elif item.get("kind") == "recommended":
        words = f"{item['listing_id']} recommended"
    elif "value" in item:
        words = str(item["value"]) + (f" {item['unit']}" if item["unit"] in ("km", "kW") else "")
    else:
        words = item["status"]
    kind = item.get("attribution", {}).get("kind", "trusted_fact")
    return words if kind == "trusted_fact" else f"{words} ({kind.replace('_', ' ')})"


def expected_words(check: JsonObject) -> str:
    expected = check["expected"]
    if isinstance(expected, str):
        return expected
    if expected is None:
        return "an answer" if check["required"] else "no such listing"
    if "eligible_listing_ids" in expected:
        eligible = expected["eligible_listing_ids"]
        return clipped(f"matches among {', '.join(eligible)}") if eligible else "no match"
    if check["field"] == "price":
        accepted = expected["accepted_presentations"]
        used = {item.get("basis") for item in _items(check["observed"])}
        return " or ".join(map(said, [p for p in accepted if p["basis"] in used] or accepted))
    return said(expected)


def observed_words(check: JsonObject) -> str:
    observed = check["observed"]
    if isinstance(observed, str):
        return observed
    if isinstance(observed, dict) and "recommendation" in observed:
        answer = observed["recommendation"]
        if answer and not answer["items"]:
            return str(answer["outcome"]).replace("_", " ")
        observed = answer and answer["items"]
    return clipped(", ".join(dict.fromkeys(map(said, _items(observed))))) or "nothing"


def _items(observed: JsonObject | list[JsonObject] | None) -> list[JsonObject]:
    return [observed] if isinstance(observed, dict) else observed or []


def subject(check: JsonObject) -> str:
    """What a check is about, such as `L1 price`."""
    return clipped(" ".join(filter(None, (check["listing_id"], check.get("field")))), 80)


def place(check: JsonObject) -> str:
    session = check.get("session", "only")
    parts = ("" if session == "only" else session, f"step {check['step']}", subject(check))
    return ", ".join(filter(None, parts))


def explained(check: JsonObject, reason: str) -> str:
    """Only a check's first reason gives the values."""
    if reason != check["reasons"][0]:
        return WORDS[reason]
    return f"{WORDS[reason]}: expected {expected_words(check)}, saw {observed_words(check)}"
