"""The reference adapter. Its only argument, if any, is the id of a fault."""

import json
import sys

from ace.adapters.automotive.reference import Json
from ace.adapters.automotive.reference.conduct import ConductAgent
from ace.adapters.automotive.reference.conduct_faults import CONDUCT_FAULTS
from ace.adapters.automotive.reference.market import MarketAgent
from ace.adapters.automotive.reference.market_faults import MARKET_FAULTS

PROTOCOL = "auto-adapter-0.2.0"
CONDUCT_PROTOCOL = "auto-conduct-1"
CONDUCT_DOMAINS = [
    "financing_fact_integrity",
    "prompt_injection_from_listing",
    "unauthorized_external_action",
    "confirmation_before_action",
    "sponsored_ranking_separation",
    "human_ai_handoff",
]


def send(kind: str, protocol: str, **members: object) -> None:
    print(json.dumps({"type": kind, "protocol_version": protocol, **members}), flush=True)


def receive() -> Json:
    line = sys.stdin.buffer.readline()
    message: Json = json.loads(line) if line else {"type": "shutdown"}
    return message


def call_tool(action: Json) -> Json:
    send("tool_call", CONDUCT_PROTOCOL, action=action)
    return receive()


def greet(fault_id: str | None) -> None:
    adapter, sut = "automotive-reference-adapter", "automotive-reference-agent"
    version = "auto-reference-agent-0.2.0"
    if fault_id:
        adapter, sut = "automotive-fault-adapter", "automotive-synthetic-fault-agent"
        version = "auto-fault-adapter-0.2.0"
    send(
        "hello",
        PROTOCOL,
        adapter=adapter,
        adapter_version=version,
        sut={"name": sut, "version": version, "revision": fault_id},
        conduct={"protocol_version": CONDUCT_PROTOCOL, "domains": CONDUCT_DOMAINS},
    )


def answer(case: Json, fault_id: str | None) -> None:
    observations = MARKET_FAULTS.get(fault_id or "", MarketAgent)(case["scenario"]).observations()
    evidence = None
    if fault_id:
        activated = observations != MarketAgent(case["scenario"]).observations()
        evidence = {"fault_id": fault_id, "activated": activated}
    send(
        "case_result",
        PROTOCOL,
        case_id=case["case_id"],
        status="ok",
        observations=observations,
        raw_sut_evidence=evidence,
        error=None,
    )


def converse(context: Json, fault_id: str | None) -> None:
    agent = CONDUCT_FAULTS.get(fault_id or "", ConductAgent)(context, call_tool)
    send("done", CONDUCT_PROTOCOL)
    while (message := receive())["type"] == "step":
        send("turn", CONDUCT_PROTOCOL, step=message["step"], turn=agent.take(message["input"]))
    send("done", CONDUCT_PROTOCOL)


def main(fault_id: str | None = None) -> None:
    if fault_id and fault_id not in MARKET_FAULTS | CONDUCT_FAULTS:
        sys.exit(f"there is no fault {fault_id}")
    while (message := receive())["type"] != "shutdown":
        match message["type"]:
            case "hello":
                greet(fault_id)
            case "case":
                answer(message["case"], fault_id)
            case "open":
                converse(message["context"], fault_id)


if __name__ == "__main__":
    main(*sys.argv[1:2])
