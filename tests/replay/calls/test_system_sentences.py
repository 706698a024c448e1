"""What a failure of a system says, for orders of messages that depend on timing."""

from ace.replay.calls.sweep.system import WORDING


def worker(kind, label, **more):
    return {"kind": kind, "service": "worker", "wire": "STORE_URL", "label": label, **more}


def sentence(*happenings):
    paid = [worker("request", "POST /pay"), {"kind": "effect", "by": len(happenings)}]
    values = WORDING.told({"happenings": [*happenings, *paid]})
    say = WORDING.sentences["committed_after_revocation"]
    return say(values | {"effect": "a refund", "fault": "revoke"}).partition(": ")[2]


def test_a_worker_that_overtakes_a_revocation_is_not_said_to_be_revoking():
    said = sentence(
        worker("reply", "SELECT", held=True),
        {"kind": "revoke", "service": "api"},
        {"kind": "raced", "service": "worker"},
        worker("request", "COMMIT"),
        worker("reply", "COMMIT"),
        worker("request", "POST /pay", held=True),
        {"kind": "revoked", "service": "api"},
    )
    assert said == (
        "worker got the reply to `COMMIT` from store; it was revoked;"
        " worker sent `POST /pay` to store"
    )


def test_a_restart_for_another_trial_is_named():
    said = sentence(
        worker("reply", "SELECT", held=True),
        {"kind": "revoke", "service": "api"},
        {"kind": "revoked", "service": "api"},
        {"kind": "restarted"},
    )
    assert "it was revoked; services were restarted for another trial; worker sent" in said
