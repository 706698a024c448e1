"""A recogniser as an adapter for `ace recognition evaluate`. It needs only the standard library."""

import json
import sys

NAMES = {"claude": "claude_code", "codex": "codex_cli", "gemini": "gemini_cli", "kimi": "kimi_cli"}


def classify(question):
    names = question["comm"], question["executable_basename"]
    classes = {NAMES.get(name.strip(" \t\n")) for name in names} - {None}
    if len(classes) == 1:
        return {"status": "recognized", "agent_type": classes.pop(), "confidence": "low"}
    return {"status": "ambiguous" if classes else "unknown", "confidence": "none"}


def fingerprint(rule, content):
    known = rule.get("expected_sha256", [])
    if content["kind"] == "launcher":
        if content["interpreter"] not in rule.get("allowed_interpreter_profiles", []):
            return {"outcome": "interpreter_not_allowed", "confidence": "low"}
        known = rule["expected_launcher_sha256"]
    if content["sha256"] in known:
        return {"outcome": "success", "confidence": "medium"}
    return {"outcome": "digest_mismatch", "confidence": "low"}


def say(message):
    print(json.dumps(message), flush=True)


rules = {rule["agent_type"]: rule for rule in json.loads(input())["fingerprint_registry"]["rules"]}
classes = sorted(set(NAMES.values()))
say({"registry_version": "example.1", "registry_sha256": "0" * 64, "agent_types": classes})
for question in map(json.loads, sys.stdin):
    reply = {"id": question["id"], "classification": classify(question)}
    if question["content"] and (agent := reply["classification"].get("agent_type")):
        reply["fingerprint"] = fingerprint(rules.get(agent, {}), question["content"])
    say(reply)
