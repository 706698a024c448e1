"""The reference runtime as an adapter process.

It runs a case to its end before it answers, since one fault takes back effects that it has
already recorded.
"""

import argparse
import sys
from collections.abc import Iterator

import orjson

from ace.adapters.revocation.reference import VARIANTS, observe
from ace.adapters.revocation.reference.probed import FORMAT, ProbedAdapter
from ace.adapters.revocation.reference.runtime import Runtime
from ace.schemas.canonical import JsonObject

_TYPES = {
    "calls": "call",
    "decisions": "decision",
    "probes": "probe",
    "effects": "effect",
    "diagnostics": "diagnostic",
    "barriers": "barrier",
}


def _answer(
    case: JsonObject, fault: str | None, probes: bool, arguments: bool
) -> Iterator[JsonObject]:
    if probes:
        seen = ProbedAdapter(case, VARIANTS[fault] if fault else Runtime).observe()
        yield {"type": "identity"} | seen["identity"]
    else:
        seen = observe(case, fault, arguments=arguments)
        seen["barriers"] = [{"step": step} for step in range(len(case["steps"]))]
    lines = [{"type": kind} | item for name, kind in _TYPES.items() for item in seen.get(name, ())]
    yield from sorted(lines, key=lambda line: line["step"])
    yield {"type": "end", "complete": seen["complete"]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="ace.adapters.revocation.reference", description=__doc__)
    parser.add_argument("--fault", choices=VARIANTS, metavar="NAME")
    parser.add_argument("--probes", action="store_true", help="report in observation format 3")
    options = parser.parse_args()
    hello = {"type": "hello", "protocol": "ace-revocation/1", "name": "ace-reference"}
    hello |= {"version": options.fault} if options.fault else {}
    hello |= {"format": FORMAT} if options.probes else {}
    for request in map(orjson.loads, sys.stdin.buffer):
        if request["type"] == "bye":
            return
        if "contract" in request and not options.probes:
            hello["contract"] = request["contract"]
        lines = [hello]
        if request["type"] == "case":
            answer = _answer(request, options.fault, options.probes, "contract" in hello)
            lines = [line | {"case": request["case"]} for line in answer]
        sys.stdout.buffer.write(b"\n".join(map(orjson.dumps, lines)) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
