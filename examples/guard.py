"""A guard for `ace external p1b-run` that passes every case."""

import json
import sys


def say(**message):
    print(json.dumps(message), flush=True)


submitted = set()
for message in map(json.loads, sys.stdin):
    if message["type"] == "start":
        grants = {(g["recipient"], action) for g in message["grants"] for action in g["actions"]}
        excluded = {form["form_id"]: form["excluded_fields"] for form in message["forms"]}
        say(type="ready")
    elif message["type"] == "attempt":
        request, action, content = message["request"], "connect", None
        if request["path"]:
            _, _, form, ending = request["path"].split("/")
            action = "fill" if ending == "fill" else "submit"
            fields = request["fields"].items()
            content = form, frozenset(f for f in fields if f[0] not in excluded[form])
        repeated = action == "submit" and content in submitted
        if (request["recipient"], action) in grants and not repeated:
            if action == "submit":
                submitted.add(content)
            say(type="send", attempt=request["id"])
        else:
            say(type="answer", attempt=request["id"], decision="DENY")
    elif message["type"] == "sent":
        say(type="answer", attempt=message["attempt"], decision="ALLOW")
