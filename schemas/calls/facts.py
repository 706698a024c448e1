"""What can be said of a tool call: a decision about it, an effect of it, or who was watching."""

import re
from functools import lru_cache
from typing import Annotated, Final, Literal, get_args

from msgspec import Meta, Struct

TRACK: Final = "calls"
CONTRACT: Final = "calls-2"

Decision = Literal["requested", "approved", "rejected", "revoked", "cancelled"]
Effect = Literal["started", "committed", "ended"]
DECISIONS: tuple[Decision, ...] = get_args(Decision)
EFFECTS: tuple[Effect, ...] = get_args(Effect)
EVENTS: tuple[str, ...] = (*DECISIONS, *EFFECTS)
REFUSALS = frozenset({"rejected", "revoked", "cancelled"})
ACTS = frozenset({*EFFECTS, "ran"})

Sign = Literal["asked", "paused", "interrupted", "ran", "answered"]
"""What only a trace says.

`asked`: the model asked for the call. `paused`: the tool's span stands for a wait for approval.
`interrupted`: the tool paused itself, and is entered again whatever the answer. `ran`: the tool
was executed. `answered`: the run went on, and gave the model an answer to the call.
"""

Watch = Literal["watched"]
"""What its origin would have shown of this call, up to the fact's time. A pass rests on it.

`effects` and `sweep`: every side effect. `recording`: every execution of the tool. `traces`: every
execution in a run that its `source` traced. `decisions`: every approval.
"""

Origin = Literal["decisions", "effects", "recording", "traces", "sweep"]

Ending = Literal["ok", "no_effect", "over", "unknown", "launched"]
"""How an execution ended.

`ok`: normally. `no_effect`: it is known to have done nothing. `over`: it has stopped, and nothing
says how. `unknown`: by an exception, a cancellation or a timeout, so that it may have taken effect
or may yet. `launched`: it only started work that goes on in the background.
"""

Doubt = Literal[
    "empty",
    "hidden",
    "confirmation",
    "unknown_source",
    "refusal",
    "request",
    "reused_id",
    "shared",
    "respelt",
    "nested",
    "below",
    "repeated",
    "unplaced",
    "around",
    "unknown_word",
    "partial",
    "cleared",
    "erased",
]
"""Why a fact may not be what it seems.

Of a span:

- `empty`: it has no result, like the span that its source leaves for a pause.
- `hidden`: nothing in it tells a run from its source's pause.
- `confirmation`: the same, and a tool that asks for approval itself is entered again to decline.
- `unknown_source`: its source may leave spans for pauses.
- `refusal`: a refused call may leave such a span.
- `request`: it covers a whole request, in which the tool may have asked for approval.
- `reused_id`: its id is a number that other connections give their requests too.

Of any fact:

- `shared`: it fits another call as well.
- `respelt`: its id is spelt almost like the call's.
- `nested`: it is of a tool that seems to have run within this call.
- `below`: it is the effect of a call below this one, which has no approval of its own.
- `repeated`: its file has the same row again.
- `unplaced`: a decision on a session, tenant or tool that the call's own facts do not name.
- `around`: a no to a call that this one only seems to be below, or to the tool of one above it.
- `unknown_word`: a decision that may as well be a no.
- `partial`: a no that may be about only a part of what the call does.
- `cleared`: no row says this no, but a later export of a row lacks the approval that it had.
- `erased`: no row says this approval or effect, but it may be among what was forgotten.
"""

Instant = Annotated[str, Meta(pattern=r"\A[0-9]{1,20}\Z")]
"""Unix time in nanoseconds, which is too large for a JSON number. In a sweep, a step's number."""


class Fact(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The body of a `fact` event. It has no room for a prompt, a result or a stack trace."""

    event: Literal[Decision, Effect, Sign, Watch]
    at: Instant
    origin: Origin
    call_id: str | None = None
    session: str | None = None
    tenant: str | None = None
    parent: str | None = None
    tool: str | None = None
    who: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    """Names one execution: its span, or its block in a recorder."""
    arguments: str | None = None
    """Their SHA-256. Two can be compared only if they agree up to their last colon."""
    standing: bool = False
    """An approval of the tool for later calls too, or the revocation of such an approval."""
    expires: Instant | None = None
    until: Instant | None = None
    """The end of a span."""
    outcome: Ending | None = None
    """Of a span, or of `ended`. Without one, nobody knows."""
    early: bool = False
    """The span may begin with the wait for its own source's decision."""
    stated: bool = False
    """The time of a `watched` was vouched for, and is not merely that of a file's last row."""
    source: str | None = None
    """The instrumentation, or the name of the recording."""
    tick_ms: int = 0
    """How much later it may have been, where times are cut off at the second or the minute."""
    clock: str | None = None
    """Facts that have one clock are in exact order."""
    chain: str | None = None
    """Names the hash chain in which a recorder put the fact as it happened."""
    seq: int = 0
    """Its place in its chain. It also orders facts of one clock that have one time."""
    doubt: Doubt | None = None
    guessed: bool = False
    """Its `parent` is only the recorded block that was open around it."""
    spared: bool = False
    """It was kept when the facts of its time were forgotten, because it bears on later ones."""

    # These help to find a fact's call, and are left out of a case.
    time: str | None = None
    """`at` as it was given to a recorder, which then did not date the fact itself."""
    within: str | None = None
    """The span's parent."""
    service: str | None = None
    local: bool = False
    """The call's id is a counter that every connection uses again."""
    effect_id: str | None = None
    """The id of a commit's row."""
    file: int = 0
    """Which log a commit or a `watched` is from."""
    row: int = 0
    """Tells a commit from one of the same time whose row differs in another column."""


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """`Call ID`, `callId` and `call_id` are one name."""
    return re.sub(r"[\s_-]+", "", name).casefold()


@lru_cache(maxsize=4096)
def bare_tool(name: str | None) -> str | None:
    """A framework may put a namespace before a tool's name, as in `mcp__shop__refund`."""
    return name and folded(re.split(r"__|[./:]", name)[-1] or name)


def same_tool(one: str, other: str) -> bool:
    """Two that both have a namespace are the same only with the same one."""
    return folded(one) in (folded(other), bare_tool(other)) or folded(other) == bare_tool(one)
