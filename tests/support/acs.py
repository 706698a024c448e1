"""ACS cases, the reference guard's answers to them, and an adapter that says what it is told to."""

import json
import sys
from functools import cache

from ace.adapters.acs.reference.cases import answer
from ace.app.tracks.acs.corpora import generate
from ace.replay.acs.rules import RULES
from ace.replay.acs.verdicts import judge_case
from ace.schemas.acs.protocol import entries_of
from ace.schemas.acs.runs import COMPATIBLE
from ace.schemas.canonical import json_lines
from ace.schemas.events import Case, Event

HELLO = {
    "type": "hello",
    "protocol_version": 1,
    "adapter": "canned",
    "adapter_version": "1",
    "sut": {"name": "theirs", "commit": "c" * 40, "version": "2.0", "worktree_clean": True},
}
CANNED = """
import sys, time
lines = iter(open(sys.argv[1]))
with open(sys.argv[2], "w", buffering=1) as heard:
    for message in sys.stdin:
        heard.write(message)
        line = next(lines, "exit")
        if line == "exit":
            break
        if line == "hang\\n":
            time.sleep(600)
        print(line, end="", flush=True)
"""


@cache
def cases_of(profile):
    return generate(profile).cases


def case_of(variant, profile="smoke"):
    return next(case for case in cases_of(profile) if case["variant"] == variant)


def one_of_each(profile):
    """The first case of every variant."""
    firsts = {(case["family"], case["variant"]): case for case in reversed(cases_of(profile))}
    return sorted(firsts.values(), key=lambda case: case["case_id"])


def reply_to(case):
    return json.loads(json.dumps(answer(case) | {"protocol_version": 1}))


def recorded(case, reply):
    entries = enumerate(entries_of(reply))
    events = [Event(seq, kind, case["case_id"], body, "") for seq, (kind, body) in entries]
    return Case(case["case_id"], case, events, None)


def judged(case, edit=None, version=COMPATIBLE):
    """The result for the reference guard's answer, after `edit` has changed its observations."""
    reply = reply_to(case)
    if edit:
        edit(reply["observations"])
    return judge_case(recorded(case, reply), RULES[version])


def write_lines(path, values):
    path.write_bytes(json_lines(values))
    return path


def canned_adapter(folder, lines):
    """Its command line. It notes what it is sent in `heard.jsonl`."""
    said = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    (folder / "said.txt").write_text("".join(f"{line}\n" for line in said))
    files = [str(folder / "said.txt"), str(folder / "heard.jsonl")]
    return [sys.executable, "-S", "-c", CANNED, *files]


def heard(folder):
    return [json.loads(line) for line in (folder / "heard.jsonl").read_text().splitlines()]


def adapter_flags(argv):
    return ["--adapter-command", argv[0], *(f"--adapter-arg={word}" for word in argv[1:])]
