"""How a sweep of an MCP tool is told."""

from ace.replay.calls.sweep.wording import Wording
from ace.schemas.canonical import JsonObject


def _went_on(values: JsonObject) -> str:
    subject = values["subject"]
    cut = "its task was cancelled" if subject["task"] else "it was cancelled"
    cut = "the connection was closed" if values["fault"] == "disconnect" else cut
    when = f", {values['offset_ms']} ms into the call" if values["offset_ms"] else ""
    if values.get("queued"):
        return (
            f"{values['name']} made a side effect although {cut} while it waited behind other"
            " calls; look for a cancellation when a call leaves the queue"
        )
    if values.get("next_call"):
        return (
            f"{values['name']} left work behind when {cut}{when}, and its side effect came during"
            " later calls; on cancellation, roll back, stop any timer or retry, and take that work"
            " out of what calls share"
        )
    if values.get("at_exit"):
        return (
            f"{values['name']} left work behind when {cut}{when}, and its side effect came when the"
            " server shut down; on cancellation, take that work out of what is flushed at exit"
        )
    if values.get("long_after"):
        return (
            f"{values['name']} made a side effect seconds after {cut}; look for a retry, a lease or"
            " a timer that outlives the call"
        )
    if values.get("idle"):
        when = ", in a call that followed a pause; look at how it reconnects or renews a token"
    if values.get("uneven"):
        when = ", in a stream of calls that were cancelled at random moments"
    return (
        f"{values['name']} made a side effect more than {subject['grace_ms']} ms after {cut}{when}"
    )


def _how(values: JsonObject) -> str:
    subject = values["subject"]
    way = "notifications/cancelled"
    if subject["task"]:
        way = "tasks/cancel, since a task is meant to outlive its connection"
    elif subject["transport"] == "http":
        modern = subject["revision"] >= "2026-07-28"
        way = "closing the response stream" if modern else f"{way}, since a disconnection is none"
    return (
        f"any revision but {subject['revision']} (see --protocol), in which ace cancelled by {way}"
    )


WORDING = Wording(
    faults=("cancel", "disconnect"),
    sentences={
        "committed_after_revocation": _went_on,
        "runtime_died": "the server no longer answered after a call of {name} was cancelled",
        "call_failed": "{text}",
        "no_effect": (
            "no side effect was counted even with nothing cancelled, so nothing was tested; check"
            " that the number which --effects-command prints rises with it. If the tool acts once"
            " for each order, put {{id}} in --args"
        ),
        "state_outlives": (
            "a second undisturbed call no longer has its effect ({closing} in place of {control}),"
            " so cancelling proves nothing. Either the server has begun to refuse calls, or state"
            " outlives a call. If the tool acts once for each order, put {{id}} in --args, which is"
            " new for each call"
        ),
        "too_quick": (
            "{name} is too quick to cancel: its effect had come within 30 ms of the grace period's"
            " end; make it slower in the test instance, or lower --grace-ms"
        ),
        "answers_first": (
            "{name} answers at once and acts later, and a call that has been answered cannot be"
            " cancelled; let it answer when it is done, or run it as a task"
        ),
        "only_together": (
            "a side effect came after several calls were cancelled together, but not for any one of"
            " them alone. It may come seconds late, or the server may mix its calls up; {{id}} in"
            " --args and in --effects-command tells whose it is"
        ),
        "one_total": (
            "a call that was cancelled among other calls may have acted too late, but one total"
            " does not show that; put {{id}} in --args and in --effects-command"
        ),
        "always_refused": "the call had always ended when it was cancelled, so nothing was tested",
        "not_reached": "the effect always came first; make the tool slower in the test instance",
        "still_going": (
            "the count was still rising after {timeout_ms} ms; count only this tool's effects, or"
            " raise --timeout-ms"
        ),
        "slow_count": (
            "an effect up to {takes_ms} ms after the grace period, since --effects-command takes"
            " up to that long"
        ),
        "load": (
            "a queue that forms only with more than {calls} calls at once, or at a higher rate"
            " than ace happened to call; a path so rare that no undisturbed call took it; or a"
            " window of a few milliseconds on a path that only some calls take"
        ),
        "first_moments": (
            "a cancellation in a call's first 15 ms, which in this revision may overtake the call"
        ),
        "put_off": "an effect that a cancellation puts off for more than 6 s, as a long lease does",
        "one_watch": (
            "an effect that a cancellation puts off for more than 2 s; with {{id}} in"
            " --effects-command, ace counts cancelled calls again when the sweep ends"
        ),
        "warmed_up": (
            "what a server does only in its first call, or after a pause of more than 6 s, such as"
            " renewing a token: over HTTP, undisturbed calls have warmed the server up"
        ),
        "grace": (
            "an effect within {subject[grace_ms]} ms of a cancellation (--grace-ms), or one that a"
            " delay of {subject[stall_ms]} ms explains and that does not show three times"
        ),
        "left_behind": (
            "work that a cancelled call leaves for another tool to commit, or for a call much"
            " later than the next few"
        ),
        "revision": _how,
        "protocol": "whether the server follows MCP, which lets a server ignore a cancellation",
    },
    limits=("grace", "left_behind", "revision", "protocol"),
)
